"""Tables in Markdown, as the benchmarks print them and the manual holds them.

A table follows its title, which is in bold and names it: no two tables have the same title.
"""
import re
from typing import Sequence

Rows = Sequence[Sequence[str]]  # the first is the heading

TABLE = re.compile(r"^\*\*(?P<title>.+)\*\*\n\n(?P<lines>(?:\|.*\|\n)+)", re.M)


def markdown(title: str, rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [" | ".join(map(str.ljust, row, widths)) for row in rows]
    lines.insert(1, " | ".join("-" * width for width in widths))
    return f"**{title}**\n\n" + "".join(f"| {line} |\n" for line in lines)


def tables_in(text: str) -> dict[str, Rows]:
    tables: dict[str, Rows] = {}
    for title, lines in TABLE.findall(text):
        if title in tables:
            raise ValueError(f"two tables have the title '{title}'")
        heading, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")]
                             for line in lines.splitlines())
        tables[title] = [heading, *rows]
    return tables
