"""The other machines keep their weights, and never trust what they have kept."""
from llamas import STOCK, Cluster, Rehearsal, ring

MIB = 1 << 20
WEIGHTS = 4026 * 1024 * 4  # that the client sends to each server
CACHE = ".cache/rondo/llama"


def blocks(home):
    return sorted(path for path in (home / CACHE).rglob("*")
                  if path.is_file() and path.stat().st_size > 1024)


def size(home):
    return sum(path.stat().st_size for path in blocks(home))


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
        self.llama("ring:2", STOCK / "rpc-client", "upload", "verify", options=("--cache", "1GiB"))
        self.assertGreater(size(self.folder), 0.99 * WEIGHTS)

    def test_the_servers_of_one_machine_share_its_limit(self):
        self.llama("ring:4", STOCK / "rpc-client", "upload", options=("--cache", "20MiB"))
        self.assertTrue(0 < size(self.folder) <= 20 * MIB, size(self.folder))
