"""The examples do what they say, and so do the manual's commands."""
import os
import re
import unittest

import manual
from support import BIN, SANITIZED, SOURCE, Case

NOTES = [page for folder in ("bench", "python", "src", "tests")
         for page in SOURCE.glob(f"{folder}/**/*.md")]
PAGES = [*manual.PAGES, SOURCE / "CHANGELOG.md", *NOTES]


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
        for steps in manual.steps("local").values():
            for step in steps:
                # These look for other machines, so they belong in a `console` block.
                self.assertNotRegex(step.command, r"rondo (launch|cp|discover|ssh|setup|install)\b")
                self.call("sh", "-ec", step.command, PATH=f"{BIN}:{os.environ['PATH']}")

    def test_each_block_of_commands_is_run_or_needs_hardware(self):
        for runner, test in manual.RUNNERS.items():
            self.assertIn(f'steps("{runner}")', (SOURCE / "tests" / test).read_text())
        for page in manual.PAGES:
            for block in manual.blocks(page):
                is_no_command = block.language in ("c", "json", "python")
                self.assertTrue(is_no_command or block.runner in manual.RUNNERS
                                or block.text.startswith(manual.NEEDS_HARDWARE), (page.name, block))

    def test_the_commands_and_options_that_the_manual_names_exist(self):
        for page in manual.PAGES:
            named = re.findall(r"(?:`|\$ )rondo (\w+)(.*?)(?: -- |`|\n)", page.read_text())
            for command, rest in set(named):
                text = self.rondo(command, "--help").stdout
                for option in re.findall(r" (--[\w-]+)", rest):
                    self.assertRegex(text, rf"{option}\b", page.name)

    def test_the_reference_has_each_option_of_a_job(self):
        names = re.findall(r"; +/\* (RONDO_[A-Z_]+)", (SOURCE / "include/rondo.h").read_text())
        self.assertGreater(len(names), 25)
        page = (SOURCE / "docs/reference/settings.md").read_text()
        rows = "".join(re.findall(r"^\|.*?\|", page, re.M))
        self.assertEqual([name for name in names if not re.search(rf"`{name}\b", rows)], [])

    def test_the_symptoms_quote_real_messages(self):
        files = [*SOURCE.glob("src/**/*.c"), *SOURCE.glob("python/**/*.py")]
        code = re.sub(r'"\s+"', "", "".join(path.read_text() for path in files))
        page = (SOURCE / "docs/guides/symptoms.md").read_text()
        quotes = re.findall(r"`(.*?)`", "".join(re.findall(r"^\|.*?\|", page, re.M)))
        self.assertGreater(len(quotes), 25)
        self.assertEqual([quote for quote in quotes if quote not in code], [])

    def test_the_manual_stays_short(self):
        self.assertLess(sum(len(page.read_text().split()) for page in manual.MANUAL), 24_000)

    def test_the_readme_leads_to_every_page(self):
        readme, *others = manual.MANUAL
        for page in others:
            self.assertIn(f"]({page.relative_to(SOURCE)})", readme.read_text())

    def test_the_changelog_starts_with_this_version(self):
        newest = re.search(r"^## (.*)", (SOURCE / "CHANGELOG.md").read_text(), re.M)[1]
        self.assertEqual(self.rondo("--version").stdout, f"rondo {newest}\n")

    @unittest.skipIf(SANITIZED, "likewise")
    def test_the_papers_commands(self):
        page = (SOURCE / "src/study/papers.md").read_text()
        rows = re.findall(r"\| `rondo ([^`]*)` \| `([^`]*)` \|", page)
        self.assertEqual(len(rows), page.count("| `rondo "))
        self.assertGreater(len(rows), 40)
        for command, promised in rows:
            with self.subTest(command):
                printed = self.rondo(*command.split()).stdout.splitlines()
                self.assertRegex("\n".join(" ".join(line.split()) for line in printed),
                                 rf"(?<![\w.]){re.escape(promised)}(?![\w.])")

    def test_the_tests_that_the_page_on_faults_names(self):
        page = (SOURCE / "tests/checks.md").read_text()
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
                self.assertTrue(path.exists(), f"{page} links to {target}")
                if anchor:
                    titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
                    self.assertIn(anchor, list(map(anchor_of, titles)), page)

    def test_the_pages_that_comments_name(self):
        for folder in "bench", "include", "python", "src":
            for path in SOURCE.glob(f"{folder}/**/*.[chp]*"):
                if path.suffix in (".c", ".h", ".py"):
                    for name in re.findall(r"docs/[\w/-]+\.md", path.read_text()):
                        self.assertTrue((SOURCE / name).exists(), f"{path} names {name}")


if __name__ == "__main__":
    unittest.main()
