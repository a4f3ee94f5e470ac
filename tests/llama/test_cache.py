"""The other machines keep their weights, and never trust what they have kept."""
import fcntl
import random
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from llamas import STOCK, Cluster, Rehearsal, ring

MIB = 1 << 20
WEIGHTS = 4026 * 1024 * 4  # that the client sends to each server
CACHE = ".cache/rondo/llama"
KEY = ".cache/rondo/llama-key"


def blocks(home):
    return sorted(path for path in (home / CACHE).rglob("*")
                  if path.is_file() and path.stat().st_size > 1024)


def size(home):
    return sum(path.stat().st_size for path in blocks(home))


def colliding_pair(content, block_start):
    """Two contents whose blocks have the same XXH3 hash. That multiplies the halves of each word,
    after an XOR with its published secret, and also adds the words up. So where two words' low
    halves match the secret, their high halves can change places."""
    for high_halves in (b"AAAA", b"BBBB"), (b"BBBB", b"AAAA"):
        changed = bytearray(content)
        for offset, secret, high in zip((0, 64), ("b8fe6c39", "7c01812c"), high_halves):
            changed[block_start + offset:block_start + offset + 8] = bytes.fromhex(secret) + high
        yield changed


class GgmlCache(Cluster):
    def load(self, *steps, options=()):
        """The share of the other machines' weights that was sent. All must be in place."""
        before = sum(self.lab.bytes_sent())
        job = self.start(*steps, "upload", "wait", "verify", options=(*self.file, *options),
                         until="waiting")
        sent = sum(self.lab.bytes_sent()) - before
        self.finish(job)
        others = self.lab.hosts - 1
        return sent / (WEIGHTS * others) / others  # since they go by broadcast

    def test_a_second_start_sends_almost_nothing(self):
        self.build(ring(3))
        self.assertAlmostEqual(self.load(), 1, delta=0.1)
        self.assertEqual(blocks(self.lab.home(0)), [])
        self.assertEqual([host for host in range(3) if (self.lab.home(host) / KEY).exists()], [0])
        self.assertLess(self.load(), 0.03)
        self.assertGreater(self.load("reseed"), 0.99)  # under the same names

    def test_spoilt_blocks_are_sent_again(self):
        self.build(ring(2))
        self.load()
        flipped, truncated, removed = blocks(self.lab.home(1))[:3]
        lost = sum(path.stat().st_size for path in (flipped, truncated, removed))
        content = bytearray(flipped.read_bytes())
        content[len(content) // 2] ^= 1
        flipped.write_bytes(content)
        truncated.write_bytes(truncated.read_bytes()[:-1])
        removed.unlink()
        self.assertAlmostEqual(self.load(), lost / WEIGHTS, delta=0.05)
        self.assertLess(self.load(), 0.03)

    def test_it_is_bounded(self):
        self.build(ring(2))
        self.load(options=("--cache", 0))
        self.assertEqual(blocks(self.lab.home(1)), [])
        for steps in (), ("reseed",):
            self.load(*steps, options=("--cache", "10MiB"))
            self.assertTrue(0 < size(self.lab.home(1)) <= 10 * MIB, size(self.lab.home(1)))

    def test_a_full_disk_costs_only_the_cache(self):
        self.build(ring(2))
        image = self.lab.folder / "small"
        self.as_root(1, f"truncate -s 12M {image}; mkfs.ext4 -q {image}; cd /run/home; "
                        f"mount --mkdir -o loop {image} .cache; chmod 777 .cache")
        self.load()
        self.assertTrue(0.3 < self.load() < 0.9)


class GgmlCacheInARehearsal(Rehearsal):
    def test_there_is_none_unless_it_is_asked_for(self):
        self.llama("ring:2", STOCK / "rpc-client", "upload")
        self.assertEqual(blocks(self.folder), [])
        self.assertFalse((self.folder / KEY).exists())
        self.llama("ring:2", STOCK / "rpc-client", "upload", "verify", options=("--cache", "1GiB"))
        self.assertGreater(size(self.folder), 0.99 * WEIGHTS)

    def test_the_servers_of_one_machine_share_its_limit(self):
        self.llama("ring:4", STOCK / "rpc-client", "upload", options=("--cache", "20MiB"))
        self.assertTrue(0 < size(self.folder) <= 20 * MIB, size(self.folder))


class GgmlCacheKey(Rehearsal):
    def setUp(self):
        super().setUp()
        self.key = self.folder / KEY

    def load(self, *steps, cache="1GiB"):
        return self.llama("ring:2", STOCK / "rpc-client", *steps, "upload", "verify",
                          options=("--cache", cache), timeout=60).stderr

    def new_blocks(self, **options):
        before = set(blocks(self.folder))
        self.load(**options)
        return set(blocks(self.folder)) - before

    def test_a_model_that_was_built_to_collide_spoils_no_other(self):
        model = self.folder / "model"
        content = random.Random(1).randbytes(MIB)
        model.write_bytes(content)
        self.load(f"from={model}")
        start = max(content.find(path.read_bytes()[:64]) for path in blocks(self.folder))
        self.assertGreaterEqual(start, 0)
        for changed in colliding_pair(content, start):
            model.write_bytes(changed)
            self.load(f"from={model}")

    def test_a_spoilt_key_is_replaced_and_its_blocks_make_room(self):
        count = len(self.new_blocks())
        spoilers = {"deleted": self.key.unlink,
                    "truncated": lambda: self.key.write_bytes(self.key.read_bytes()[:-1]),
                    "zeroed": lambda: self.key.write_bytes(bytes(self.key.stat().st_size)),
                    "readable": lambda: self.key.chmod(0o644)}
        for name, spoil in spoilers.items():
            with self.subTest(name):
                spoil()
                self.assertEqual(len(self.new_blocks(cache="64MiB")), count)
                self.assertEqual(self.key.stat().st_mode & 0o777, 0o600)
                self.assertTrue(any(self.key.read_bytes()))
                self.assertEqual(self.new_blocks(cache="64MiB"), set())
                self.assertLessEqual(size(self.folder), 64 * MIB)

    def test_a_key_that_cannot_be_kept_lasts_one_run(self):
        self.key.mkdir(parents=True)
        self.assertIn(f"will send all the weights again: cannot write {self.key}", self.load())
        count = len(blocks(self.folder))
        self.assertEqual(len(self.new_blocks()), count)

    def test_a_command_waits_for_the_key_that_another_is_making(self):
        self.load()
        key, names = self.key.read_bytes(), blocks(self.folder)
        shutil.rmtree(self.folder / CACHE)
        with ThreadPoolExecutor() as pool, self.key.open("wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            load = pool.submit(self.load)
            waiter = rf"-> FLOCK .*:{self.key.stat().st_ino} "
            while not load.done() and not re.search(waiter, Path("/proc/locks").read_text()):
                time.sleep(0.01)
            file.write(key)
        load.result()
        self.assertEqual(blocks(self.folder), names)
