"""The guides work as they are written, on freshly cabled hosts."""
import json
import re
import shutil
import unittest

import manual
from remote import RING, RemoteCase
from support import SANITIZED, SOURCE


@unittest.skipIf(SANITIZED, "the other tests run these commands under the sanitizers")
class Guides(RemoteCase):
    def setUp(self):
        self.build(RING)
        self.project = self.lab.home(0) / "project"
        self.project.mkdir()
        self.lab.give(self.project)

    def put(self, host, name, text=""):
        path = self.lab.home(host) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        self.lab.give(self.lab.home(host))

    def follow(self, step, status=0):
        done = self.finish(self.lab.type_in(["sh", "-c", f"cd project; exec 2>&1; {step.command}"],
                                            {"PKG_CONFIG_PATH": "."}), status)
        self.assertEqual(step.missing_from(done.stdout), [], f"{step.command}\n{done.stdout}")
        return done.stdout

    def test_every_page(self):
        shutil.copytree(SOURCE / "include", self.project / "include")
        self.put(0, "project/rondo.pc",
                 "Name: rondo\nDescription: the build\nVersion: 0\nCflags: -Iinclude\n"
                 "Libs: -L/run/rondo/lib -Wl,-rpath,/run/rondo/lib -lrondo\n")
        self.put(0, "project/sum.c", *manual.programs("docs/guides/c.md", "c"))
        self.put(0, "project/model/weights")
        for host in range(4):
            self.put(host, "project/train.log")
        for steps in manual.steps("cluster").values():
            for step in steps:
                self.follow(step)
        self.assertNothingIsLeft()
        with self.assertRaises(AssertionError):
            self.follow(manual.Step("./sum", ["rank 0: 6"]))

    def test_mending_a_cable(self):
        """It is this machine's own port that loses its address."""
        look, record, find, check = manual.steps("cables")["cables"]
        self.follow(record)
        self.lab.set_cable(0, "down")
        self.follow(look)
        port = f"{self.names[0]}'s {self.lab.port[0, 0]}"
        self.assertRegex(self.follow(find, status=1), f"(?s)rank 0 .* failed first.*fault: {port}")
        renumbered = manual.Step("rondo launch -n 4 --sync -- rondo doctor -t cluster.json", [])
        self.assertIn(find.command, self.follow(renumbered, status=2))
        nameless = json.loads((self.project / "cluster.json").read_text())
        self.put(0, "project/nameless.json", json.dumps({"cables": nameless["cables"]}))
        self.follow(manual.Step("rondo launch -t nameless.json true", []))
        self.lab.set_cable(0, "up")
        self.until(lambda: self.lab.port[0, 0] in self.lab.link_local(0))
        self.follow(check)

    def test_the_table_of_copies(self):
        """Each row's second cell starts with the copy's place, which is on another machine
        unless the cell says "here"."""
        page = (SOURCE / "docs/reference/cp.md").read_text()
        page = re.sub(r"node(\d)", lambda name: self.names[int(name[1])], page)
        for name in "model/weights", "a.py", "b.py", "train.py":
            self.put(0, f"project/{name}")
        self.put(2, "out/result/weights")
        for host in range(4):
            self.put(host, "run/logs/first")
        rows = re.findall(r"^\| `(rondo cp .*?)` \| (.*?`(.*?)`.*) \|$", page, re.M)
        self.assertEqual(len(rows), page.count("| `rondo cp"))
        for command, cell, place in rows:
            with self.subTest(command):
                home = self.lab.home(0 if " here" in cell else 2)
                copy = home / (place[2:] if place.startswith("~/") else f"project/{place}")
                self.assertFalse(copy.exists())
                self.follow(manual.Step(command, []))
                self.assertTrue(copy.exists())


if __name__ == "__main__":
    unittest.main()
