"""The sums are right, and have the same bits on every server. The C programs do the checking."""
import tempfile
from collections import Counter

from llamas import STOCK, VULKAN, Cluster, Rehearsal, lavapipe, ring
from support import BUILD


class Direct(Rehearsal):
    def check_every_type(self, shape, ranks, folder, device, memory, **settings):
        done = self.rondo("run", "-t", shape, "--", "env",
                          f"LD_PRELOAD={BUILD}/lib/librondo-llama.so", folder / "hook-rank", device,
                          tempfile.mkdtemp(dir=self.folder), **settings)
        lines = Counter(done.stdout.splitlines())
        self.assertEqual(set(lines.values()), {ranks}, lines)
        self.assertEqual({tuple(line.split()[:2]) for line in lines},
                         {(memory, "f32"), (memory, "f16"), (memory, "bf16")})


class GgmlSums(Direct):
    def test_every_type(self):
        for shape, ranks in ("ring:2", 2), ("ring:3", 3), ("torus:2x3", 6):
            with self.subTest(shape):
                self.check_every_type(shape, ranks, STOCK, "CPU", "host")

    def test_through_the_servers(self):
        for shape in "ring:2", "ring:3", "torus:2x3":
            with self.subTest(shape):
                self.llama(shape, STOCK / "rpc-client", "upload", "sums", "verify")

    def test_on_some_of_the_servers_and_on_all_again(self):
        self.llama("ring:4", STOCK / "rpc-client", "sums", "subsets", "sums")


class GgmlSumsOnCables(Cluster):
    def test_with_no_addresses(self):
        self.build(ring(4))
        self.finish(self.start("upload", "sums", "subsets", "verify"))
        self.assertNothingIsLeft()

    def test_two_servers_on_each_machine(self):
        self.build(ring(2))
        job = self.start("upload", "wait", "sums", "verify", until="waiting",
                         options=("-n", 4, "--per-host", 2, "--hosts", ",".join(self.names)))
        self.assertEqual([len(self.pids(host, "ggml-rpc-server")) for host in (0, 1)], [2, 2])
        self.finish(job)


class VulkanSums(Direct):
    def test_every_type(self):
        self.check_every_type("ring:3", 3, VULKAN, "Vulkan0", "device", **lavapipe())

    def test_through_the_servers(self):
        done = self.llama("ring:3", VULKAN / "rpc-client", "upload", "sums", "verify",
                          **lavapipe())
        self.assertIn("Vulkan0", done.stderr)
