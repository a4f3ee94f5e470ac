"""The examples do what they say, and so do the manual's commands."""
import os
import re
import unittest

from support import BIN, SANITIZED, SOURCE, Case

PAGES = sorted([SOURCE / "README.md", SOURCE / "CHANGELOG.md", *SOURCE.glob("docs/*.md")])


def is_a_test(name):
    """Whether FILE.NAME is a system test, or a unit test that its file runs."""
    file, _, case = name.partition(".")
    places = ((SOURCE / f"tests/system/test_{file}.py", f"def test_{case}("),
              (SOURCE / f"tests/unit/test_{file}.c", f"cmocka_unit_test({case})"))
    return any(path.exists() and text in path.read_text() for path, text in places)


def anchor_of(title):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


class Docs(Case):
    def test_examples(self):
        self.assertEqual(self.rondo("run", "-t", "ring:4", BIN / "example-overlap").stdout,
                         "the last sum is 32\n")
        times = re.findall(r"(\d+) cables, (\d+) ms", self.call(BIN / "example-shapes").stdout)
        for (cables, milliseconds), expected in zip(times, (16, 32, 56), strict=True):
            self.assertEqual(int(cables), expected)
            self.assertAlmostEqual(int(milliseconds) / (4800 / expected), 1, delta=0.1)

    @unittest.skipIf(SANITIZED, "the other tests run these commands under the sanitizers")
    def test_commands(self):
        """Runs each `sh` block that calls nothing but rondo."""
        ran = 0
        for page in PAGES:
            for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S):
                commands = block.replace("\\\n", "").splitlines()
                if all(c.startswith("rondo ") and "./" not in c for c in commands):
                    # These look for other machines, so they belong in a `console` block.
                    self.assertNotRegex(block, r"rondo (launch|cp|discover)\b")
                    with self.subTest(page=page.name, block=block):
                        self.call("sh", "-ec", block, PATH=f"{BIN}:{os.environ['PATH']}")
                    ran += 1
        self.assertGreater(ran, 8)

    @unittest.skipIf(SANITIZED, "likewise")
    def test_the_papers_commands(self):
        page = (SOURCE / "docs/papers.md").read_text()
        rows = re.findall(r"\| `rondo ([^`]*)` \| `([^`]*)` \|", page)
        self.assertEqual(len(rows), page.count("| `rondo "))
        self.assertGreater(len(rows), 40)
        for command, promised in rows:
            with self.subTest(command):
                printed = self.rondo(*command.split()).stdout.splitlines()
                self.assertRegex("\n".join(" ".join(line.split()) for line in printed),
                                 rf"(?<![\w.]){re.escape(promised)}(?![\w.])")

    def test_the_tests_that_the_page_on_faults_names(self):
        page = (SOURCE / "docs/trust.md").read_text()
        rows = [line for table in re.findall(r"\| Test \|\n.*\n((?:\|.*\n)+)", page)
                for line in table.splitlines()]
        self.assertGreater(len(rows), 40)
        for row in rows:
            named = re.findall(r"`([^`]*)`", row.split("|")[-2])
            self.assertTrue(named, row)
            self.assertEqual([name for name in named if not is_a_test(name)], [])
        self.assertFalse(is_a_test("docs.link") or is_a_test("shm.absent") or is_a_test("no.links"))

    def test_links(self):
        for page in PAGES:
            for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
                path = page.parent / target if target else page
                self.assertTrue(path.exists(), f"{page.name} links to {target}")
                if anchor:
                    titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
                    self.assertIn(anchor, list(map(anchor_of, titles)))


if __name__ == "__main__":
    unittest.main()
