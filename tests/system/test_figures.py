"""`make figures` puts one whole run of the benchmarks into the manual, and nothing less."""
import sys
import unittest

from support import SOURCE

sys.path.append(str(SOURCE / "bench"))
import figures  # noqa: E402
from tables import markdown, tables_in  # noqa: E402

PAGES = {name: (SOURCE / name).read_text() for name in figures.PAGES}


def output_of(run):
    return "\n".join(markdown(title, rows) for title, rows in run.items())


class Figures(unittest.TestCase):
    def setUp(self):
        self.run_tables = tables_in("\n".join(PAGES.values()))
        del self.run_tables[figures.HEADLINES]

    def updated(self):
        return figures.updated(PAGES, output_of(self.run_tables))

    def test_the_headlines_and_the_picture_are_from_the_manuals_tables(self):
        for name, text in self.updated().items():
            self.assertEqual(text, (SOURCE / name).read_text(), name)

    def test_a_new_figure_reaches_its_page_the_headlines_and_the_picture(self):
        heading, ring, *_ = self.run_tables[figures.PEERS]
        ring[heading.index("rondo")], ring[-1] = "98765", "43.21"
        files = self.updated()
        self.assertIn("98765", files["docs/reference/figures.md"])
        self.assertIn("43.21", files["README.md"])
        self.assertIn("98,765 ms", files[figures.PICTURE])

    def test_a_part_of_a_run_is_refused(self):
        del self.run_tables["The cost of encryption"]
        self.assertRaisesRegex(ValueError, "lacks .*: The cost of encryption$", self.updated)

    def test_a_table_with_no_place_is_refused(self):
        self.run_tables["A new table"] = [["Size"], ["1"]]
        self.assertRaisesRegex(ValueError, "no page .*: A new table$", self.updated)

    def test_two_runs_in_one_output_are_refused(self):
        twice = "\n".join([output_of(self.run_tables)] * 2)
        self.assertRaisesRegex(ValueError, "two tables", figures.updated, PAGES, twice)


if __name__ == "__main__":
    unittest.main()
