"""The manual's blocks of commands, for the tests that run them.

The word after a block's language names its runner, which is the test that runs it. A `console`
block has commands after `$ `, each followed by the starts of some lines that it prints. In those
lines, "…" stands for any text.
"""
import re
from typing import NamedTuple

from support import SOURCE

MANUAL = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/**/*.md"))]
PAGES = [*MANUAL, SOURCE / "CONTRIBUTING.md"]

DEFAULT_RUNNERS = {"sh": "local", "console": "cluster"}
RUNNERS = {"local": "system/test_docs.py",
           "cluster": "system/test_guides.py",
           "cables": "system/test_guides.py",
           "mpi": "system/test_mpi.py",
           "pytorch": "frameworks/test_guide.py",
           "trainer": "frameworks/test_guide.py",
           "llama": "llama/test_programs.py",
           "setup": "setup/test_setup.py",
           "ray": "setup/test_programs.py",
           "install": "install/test_fresh_system.py",
           "checkout": "install/test_fresh_system.py"}
NEEDS_HARDWARE = "# This needs "


class Block(NamedTuple):
    language: str
    runner: str  # empty if it is not of commands, or needs hardware
    text: str


class Step(NamedTuple):
    command: str
    prints: list[str]

    def missing_from(self, output):
        patterns = {line: ".*".join(map(re.escape, line.split("…"))) for line in self.prints}
        return [line for line, start in patterns.items() if not re.search(f"(?m)^{start}", output)]


def blocks(page):
    return [Block(language, "" if text.startswith(NEEDS_HARDWARE)
                  else runner or DEFAULT_RUNNERS.get(language, ""), text) for language, runner, text
            in re.findall(r"^```(\w*) ?(.*)\n((?s:.*?))^```", page.read_text(), re.M)]


def steps_in(block):
    if block.language == "sh":
        return [Step(line, []) for line in block.text.splitlines()]
    parts = map(str.splitlines, re.split(r"^\$ ", block.text, flags=re.M)[1:])
    return [Step(command, prints) for command, *prints in parts]


def steps(runner):
    """By page, for each page that has some."""
    found = {page.stem: [step for block in blocks(page) if block.runner == runner
                         for step in steps_in(block)] for page in PAGES}
    assert any(found.values()), f"the manual has no commands for {runner}"
    return {name: listed for name, listed in found.items() if listed}


def programs(page, language):
    return [block.text for block in blocks(SOURCE / page) if block.language == language]
