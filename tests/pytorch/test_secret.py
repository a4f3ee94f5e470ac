"""What PyTorch's store learns of a job's secret."""
import base64
import os
import unittest
from unittest import mock

import torch
import torch.distributed as dist

import rondo
from rondo import _core

from forking import run_ranks

SIZE = 3


class WatchedStore(dist.Store):
    def __init__(self, change=lambda key, value: value):
        super().__init__()
        self.store = dist.FileStore(os.environ["TEST_FOLDER"] + "/store", SIZE)
        self.change = change
        self.written = []

    def set(self, key, value):
        self.written += [key.encode(), value]
        self.store.set(key, self.change(key, value))

    def get(self, key):
        return self.store.get(key)

    def deleteKey(self, key):
        return self.store.delete_key(key)

    delete_key = deleteKey


def start_a_job(rank):
    """The secret that rondo was given, this rank's private key, and all that it has stored."""
    store, keys = WatchedStore(), []
    make_keys = getattr(_core, "key_pair", None)
    with mock.patch("rondo.init", wraps=rondo.init) as init, mock.patch.object(
            _core, "key_pair", lambda: keys.extend(make_keys()) or tuple(keys), create=True):
        dist.init_process_group("rondo", store=store, rank=rank, world_size=SIZE)
    dist.all_reduce(ones := torch.ones(1))
    dist.destroy_process_group()
    assert ones.item() == SIZE
    return init.call_args.kwargs.get("secret"), keys[1:], b"\n".join(store.written)


def spellings(secret):
    return [secret, secret.hex().encode(), base64.b64encode(secret)]


class Secret(unittest.TestCase):
    def test_the_store_never_holds_it_nor_a_private_key(self):
        secrets, keys, written = zip(*run_ranks(start_a_job, SIZE))
        (secret,) = set(secrets)
        self.assertRegex(secret, "^[0-9a-f]{64}$")
        self.assertTrue(all(written))
        for hidden in (bytes.fromhex(secret), *sum(keys, [])):
            for spelling in spellings(hidden):
                self.assertNotIn(spelling, b"".join(written))
        self.assertEqual(len(set(sum(keys, []))), SIZE)
        self.assertNotEqual(run_ranks(start_a_job, SIZE)[0][0], secret)

    def test_a_secret_of_the_users_own_prevails(self):
        for secret, _, written in run_ranks(start_a_job, SIZE, RONDO_SECRET="open sesame"):
            self.assertIsNone(secret)
            self.assertNotIn(b"sesame", written)

    def test_a_damaged_box_is_an_error(self):
        def body(rank):
            store = WatchedStore(lambda key, value: value[::-1] if "box" in key else value)
            with self.assertRaisesRegex(rondo.MismatchError, "not sealed for this process"):
                dist.init_process_group("rondo", store=store, rank=rank, world_size=SIZE)
        run_ranks(body, SIZE)

    def test_a_box_opens_only_with_its_own_private_key(self):
        (public, private), (_, other) = _core.key_pair(), _core.key_pair()
        box = _core.seal(b"secret", public)
        self.assertEqual(_core.unseal(box, public, private), b"secret")
        for wrong in (other, public):
            self.assertIsNone(_core.unseal(box, public, wrong))
        self.assertIsNone(_core.unseal(box[:9], public, private))
        for unusable in (public[1:], bytes(32)):
            self.assertRaises(rondo.InvalidError, _core.seal, b"secret", unusable)


if __name__ == "__main__":
    unittest.main()
