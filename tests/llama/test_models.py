"""A real model on several servers computes what one process does."""
import re
import shutil
import struct
from array import array

from llamas import MODELS, ONE_THREAD, STOCK, VULKAN, Rehearsal, lavapipe

SMOLLM2, NINE_HEADS, OLMO2 = (MODELS / f"{name}.gguf"
                              for name in ("smollm2", "smollm2-9-heads", "olmo2"))
PROMPT = "The capital of France is"
# For the worst token's mean squared error of the logits, over their variance. Adding up in another
# order gives about 4e-7.
TOLERANCE = 1e-5


def read_logits(path):
    """For each token, from llama-results' file, whose last tensor they are."""
    content = path.read_bytes()
    tokens, width = struct.unpack_from("<QQ", content, content.index(b"logits\2\0\0\0") + 10)
    values = array("f", content[-4 * tokens * width:])
    return [values[token * width:][:width] for token in range(tokens)]


def error(logits, expected):
    def of_token(got, right):
        mean = sum(right) / len(right)
        return sum((a - b) ** 2 for a, b in zip(got, right)) / sum((b - mean) ** 2 for b in right)
    return max(of_token(*pair) for pair in zip(logits, expected, strict=True))


class Models(Rehearsal):
    programs = STOCK

    def run_program(self, shape, name, model, *arguments, **options):
        """With no shape, in one process and without rondo."""
        arguments = "-m", model, "-c", 256, "-fa", "on", *arguments
        if shape:
            return self.llama(shape, self.programs / name, *arguments, **options)
        return self.call(STOCK / name, *ONE_THREAD, *arguments, **options)

    def complete(self, shape, model, *arguments, tokens=24, **options):
        return self.run_program(shape, "llama-completion", model, "-p", PROMPT, "-n", tokens,
                                "--temp", 0, "-no-cnv", *arguments, **options)

    def logits(self, shape, model, *arguments, **options):
        path = self.folder / "logits.gguf"
        self.run_program(shape, "llama-results", model, "-p", f"{PROMPT} Paris, which lies on the",
                         "-o", path, *arguments, **options)
        logits = read_logits(path)
        path.unlink()
        return logits

    def assertAsInOneProcess(self, shape, model, *arguments):
        text = self.complete(None, model).stdout
        self.assertGreater(len(text), 2 * len(PROMPT))
        self.assertEqual(self.complete(shape, model, *arguments).stdout, text)
        self.assertLess(error(self.logits(shape, model, *arguments), self.logits(None, model)),
                        TOLERANCE)


class TensorSplit(Models):
    def test_a_ring_of_two(self):
        self.assertAsInOneProcess("ring:2", SMOLLM2)

    def test_a_ring_of_three(self):
        self.assertAsInOneProcess("ring:3", SMOLLM2)

    def test_a_ring_of_four_where_one_server_has_no_head(self):
        self.assertAsInOneProcess("ring:4", SMOLLM2)

    def test_a_torus_of_six_that_all_have_heads(self):
        self.assertAsInOneProcess("torus:2x3", NINE_HEADS)

    def test_the_comparison_rejects_a_wrong_result(self):
        """With 16 KiB of the weights lost, which is too little to change the text."""
        content = bytearray(SMOLLM2.read_bytes())
        middle = len(content) // 2
        content[middle:middle + 16384] = bytes(16384)
        damaged = self.write("damaged.gguf", bytes(content))
        self.assertGreater(error(self.logits(None, damaged), self.logits(None, SMOLLM2)),
                           100 * TOLERANCE)

    def test_every_allreduce_is_in_the_stats(self):
        for servers in 3, 4:
            errors = self.complete(f"ring:{servers}", SMOLLM2, tokens=8, options=["--stats"]).stderr
            self.assertNotIn("through the client", errors)
            rows = re.findall(r" (\d+) generated +(\S+) .* [\d.]+ [mµu]?s$", errors, re.M)
            self.assertEqual(rows, [("7", "60")] * servers, errors)

    def test_a_spoilt_cache_gives_the_same_logits(self):
        options = "--cache", "1GiB"
        first = self.logits("ring:3", SMOLLM2, options=options)
        blocks = [path for path in self.folder.glob(".cache/rondo/llama/**/*") if path.is_file()]
        self.assertGreater(len(blocks), 20)
        for path in blocks[0::5]:
            path.write_bytes(bytes(path.stat().st_size))
        for path in blocks[1::5]:
            path.write_bytes(path.read_bytes()[:100])
        self.assertEqual(error(self.logits("ring:3", SMOLLM2, options=options), first), 0)


class LayerSplit(Models):
    def test_a_ring_of_three(self):
        self.assertAsInOneProcess("ring:3", SMOLLM2, "-sm", "layer")

    def test_it_is_offered_where_llama_cpp_refuses_the_tensor_split(self):
        errors = self.complete("ring:3", OLMO2, status=1).stderr
        self.assertRegex(errors, r"(?s)rondo llama: .*olmo2.*-sm layer")
        self.assertAsInOneProcess("ring:3", OLMO2, "-sm", "layer")


class Refusals(Models):
    def test_an_assertion_of_the_split_is_one(self):
        done = self.complete("ring:3", SMOLLM2, "-nkvo", status=134)
        self.assertRegex(done.stderr, r"(?s)refuses to split.*over 3 servers.*-sm layer")


class VulkanModel(Models):
    def setUp(self):
        """The stock programs, beside a server that has Vulkan."""
        super().setUp()
        self.programs = self.folder / "bin"
        self.programs.mkdir()
        (self.programs / "ggml-rpc-server").symlink_to(VULKAN / "ggml-rpc-server")
        for path in (*STOCK.glob("lib*"), STOCK / "llama-results", STOCK / "llama-completion"):
            shutil.copy(path, self.programs, follow_symlinks=False)
        # Products in f16 would put even one process's logits far from the CPU's.
        self.settings.update(lavapipe(), GGML_VK_DISABLE_F16=1)

    def test_a_ring_of_three(self):
        done = self.complete("ring:3", SMOLLM2, tokens=4)
        self.assertEqual(done.stdout, self.complete(None, SMOLLM2, tokens=4).stdout)
        self.assertIn("Vulkan0", done.stderr)
        self.assertLess(error(self.logits("ring:3", SMOLLM2), self.logits(None, SMOLLM2)),
                        TOLERANCE)
