"""Programs whose launched ranks start further ranks, on cables with no addresses."""
import unittest

from test_frameworks import ScriptLab


class Spawning(unittest.TestCase):
    def launch(self, *arguments):
        with ScriptLab(3) as lab:
            return lab.run(["rondo", "launch", "-n", 3, "--", "python", "spawning.py", *arguments])

    def test_one_world_across_the_machines(self):
        places = [(machine, local) for machine in range(3) for local in range(2)]
        self.assertIn(f"places: {places}", self.launch("env://", "spawn"))

    def test_a_world_on_each_machine(self):
        output = self.launch("tcp://localhost:29500", "fork")
        for machine in range(3):
            self.assertIn(f"places: [({machine}, 0), ({machine}, 1)]", output)


if __name__ == "__main__":
    unittest.main()
