"""vLLM's and SGLang's wrappers, and nccl4py, as their makers' wheels have them."""
import unittest

from clients import ClientCase, OnEachShape


class EngineWrappers(OnEachShape, ClientCase):
    def check(self, shape, size, furthest):
        self.assertPasses(size, shape, "engines.py")

    def test_in_spawned_workers(self):
        self.assertPasses(6, "ring:3", "spawning.py")

    def test_none_serves_the_result_of_a_failed_replay(self):
        for client in "vllm", "sglang", "stateless_vllm":
            with self.subTest(client):
                self.assertServesNoFailedResult("ring:3", 3, client)


class EngineNccl4py(OnEachShape, ClientCase):
    def check(self, shape, size, furthest):
        self.assertPasses(size, shape, "nccl4py_calls.py")


if __name__ == "__main__":
    unittest.main()
