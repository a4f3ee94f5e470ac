"""Whatever worked with an earlier release still does. See tests/released/README.md."""
import json
import re
import shutil
import signal
import sys
import unittest

from support import BIN, BUILD, SANITIZED, SOURCE, Case
from test_structure import all_declarations, declarations

RELEASED = SOURCE / "tests/released"

WRITERS = {"cluster.json": "topology -t ring:4 --bandwidth 1Gbit --write",
           "profile.json": "calibrate -t line:2 -o",
           "transfers.csv": "plan allreduce -t ring:4 --bytes 1KiB -a ring --transfers",
           "lanes.csv": "plan reduce -t line:4 --bytes 8 -a knomial --transfers",
           "set.json": "set peterson -n 4 --write",
           "trace.json": "simulate allreduce -t ring:3 --bytes 8 --trace"}
REPORTS = ["bench allreduce -t ring:3 --bytes 8 -i 2 --bandwidth 1Gbit",
           "doctor -t line:2",
           "calibrate -t line:2",
           "topology -t torus:3x3",
           "topology -t cluster.json",
           "plan allreduce -t ring:4 --bytes 1MiB --all",
           "plan allgather -t torus:3x3 --bytes 9MiB --whole-blocks",
           "plan broadcast -t line:2 --bytes 1MiB --profile profile.json",
           "plan allreduce -t ring:4,torus:2x2 --bytes 8,1MiB",
           "simulate allreduce -t ring:4 --bytes 1MiB --slow-link 0-1:4",
           "verify allreduce transfers.csv -t ring:4 --bytes 1KiB",
           "verify reduce lanes.csv -t line:4 --bytes 8",
           "shells 5 2 --value 1",
           "paths -t hyperring:11 0 5 --failed 4",
           "paths -t torus:3x3 0 4",
           "elect --list",
           "elect franklin -n 6",
           "elect franklin -n 6 --runs 3",
           "elect franklin -n 3 --every-ring --every-order",
           "elect franklin -n 3 --processes",
           "elect set.json --ids 3,1,4,2",
           "evaluate or --inputs 1,0,1",
           "survey -n 8 --runs 2",
           "bound -n 8",
           "bound known-size 4",
           "set set.json --ids 3,1,4,2"]


def key_paths(value, path=""):
    """Each place in a JSON value that is not null, with the kind of thing that is there."""
    if isinstance(value, dict):
        return {p for key, inner in value.items() for p in key_paths(inner, f"{path}.{key}")}
    if isinstance(value, list):
        return {p for inner in value for p in key_paths(inner, f"{path}[]")}
    kind = {bool: "flag", str: "text", int: "number", float: "number"}.get(type(value))
    return {f"{path}: {kind}"} if kind else set()


def layout(path):
    text = path.read_text()
    return key_paths(json.loads(text)) if path.suffix == ".json" else {text.splitlines()[0]}


def is_kept(old, new):
    """A declaration may gain constants, or fields at the end of a struct that states its size."""
    if "{" not in old or "{" not in new:
        return old == new
    (head, members, tail), (new_head, new_members, new_tail) = (
        re.fullmatch(r"(.*?){(.*)}(.*)", text).groups() for text in (old, new))
    if (head, tail) != (new_head, new_tail):
        return False
    may_grow = "enum" in head or members.startswith(" size_t size;")
    if "enum" in head and all("=" in constant for constant in members.strip(", ").split(",")):
        return set(members.strip(", ").split(", ")) <= set(new_members.strip(", ").split(", "))
    return new_members.startswith(members.rstrip()) if may_grow else members == new_members


class Programs(Case):
    def run_job(self, topology, name, *arguments, **options):
        return self.rondo("run", "-t", topology, "--keep-going", "--", BIN / f"released-{name}",
                          *arguments, **options).stdout

    def test_collectives(self):
        self.assertEqual(self.run_job("ring:3", "allreduce"),
                         "3 ranks, whose numbers add up to 3\n")
        self.assertEqual(self.run_job("ring:4", "conformance", 1, 3000), "4 ranks conform\n")

    def test_structs_of_the_old_size(self):
        self.assertEqual(self.run_job("ring:3", "sized"), "3 ranks in epoch 1\n")

    def test_recovery(self):
        self.assertIn("which is right",
                      self.run_job("ring:5", "survive", status=128 + signal.SIGKILL))

    def test_planning_and_elections(self):
        self.assertEqual(re.findall(r"(\d+) cables", self.call(BIN / "released-shapes").stdout),
                         ["16", "32", "56"])
        self.assertIn("correct, at worst 21", self.call(BIN / "released-ring_algorithm").stdout)

    def test_requests_and_rejoining(self):
        self.assertEqual(self.run_job("ring:4", "overlap"), "the last sum is 32\n")
        done = self.rondo("run", "-t", "ring:5", "--restarts", 1, "--", BIN / "released-heal")
        self.assertIn("5 ranks agree", done.stdout)


class Interface:
    """A subclass names a release, and the numbers of its functions and its variables."""
    writers, reports = WRITERS, REPORTS

    def setUp(self):
        super().setUp()
        self.files, self.record_file = self.release / "files", self.release / "command.json"
        self.headers = {header.name: header.read_text()
                        for header in self.release.glob("include/**/*.h")}

    def flags(self):
        commands = re.findall(r"^  (\w+) ", self.rondo("--help").stdout, re.M)
        helps = {command: self.rondo(command, "--help").stdout for command in commands}
        return {f"{command} {flag}" for command, text in helps.items()
                for flags in re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", text, re.M)
                for flag in flags if flag}

    def first_report(self, command):
        """The doctor prints one for each rank."""
        return json.JSONDecoder().raw_decode(self.rondo(*command.split(), "--json").stdout)[0]

    def keys(self):
        shutil.copytree(self.files, self.folder, dirs_exist_ok=True)
        return {f"{command} {path}" for command in self.reports
                for path in key_paths(self.first_report(command))}

    def recorded(self, part):
        return set(json.loads(self.record_file.read_text())[part])

    def record(self):
        self.setUp()
        for name, command in self.writers.items():
            self.rondo(*command.split(), name)
            shutil.copy(self.folder / name, self.files)
        parts = {"flags": self.flags(), "keys": self.keys()}
        text = json.dumps({key: sorted(values) for key, values in parts.items()}, indent=0)
        self.record_file.write_text(f"{text}\n")
        self.doCleanups()

    def test_declarations(self):
        old = [line for text in self.headers.values() for line in declarations(text)]
        self.assertGreater(len(old), 150)
        # The doctor's type had the name of the elections', so no file could include both headers.
        old = [line.replace("rondo_verdict", "rondo_diagnosis")
               if re.search("RONDO_CLUSTER_|rondo_check_cluster", line) else line for line in old]
        new = all_declarations()
        self.assertEqual([line for line in old if not any(is_kept(line, n) for n in new)], [])

    def test_that_check_can_fail(self):
        sized = "struct a { size_t size; int b; };"
        self.assertTrue(is_kept(sized, "struct a { size_t size; int b; int c; };"))
        for old, new in ((sized, "struct a { size_t size; int c; int b; };"),
                         ("struct a { int b; };", "struct a { int b; int c; };"),
                         ("enum a { B = 0, C = 1 };", "enum a { B = 0, C = 10 };"),
                         ("enum a { B, C };", "enum a { B, D, C };"),
                         ("int f(int a);", "int f(long a);")):
            self.assertFalse(is_kept(old, new), new)

    def test_symbols(self):
        text = "".join(text for name, text in self.headers.items() if name != "mpi.h")
        names = set(re.findall(r"^RONDO_API [^(]*?(\w+)\(", text, re.M))
        self.assertEqual(len(names), self.functions)
        listed = self.call("nm", "-D", "--defined-only", BUILD / "lib/librondo.so.0").stdout
        self.assertEqual(names - set(listed.split()), set())

    def test_flags(self):
        self.assertEqual(self.recorded("flags") - self.flags(), set())

    def test_variables(self):
        names = re.findall(r"; +/\* (RONDO_[A-Z_]+)", self.headers["rondo.h"])
        self.assertEqual(len(names), self.variables)
        library = (BUILD / "lib/librondo.so").read_bytes()
        self.assertEqual([name for name in names if f"{name}\0".encode() not in library], [])

    def test_json_keys_and_the_reading_of_files(self):
        # That bound holds for powers of 5 alone, so its figure for 8 was a wrong result.
        corrected = {"bound -n 8 .bounds.known-size-asymptotic.messages: number"}
        self.assertEqual(self.recorded("keys") - self.keys() - corrected, set())

    def test_the_writing_of_files(self):
        for name, command in self.writers.items():
            self.rondo(*command.split(), name)
            self.assertEqual(layout(self.files / name) - layout(self.folder / name), set(), name)

    def test_a_cluster_file_opens_whole(self):
        for name in self.cluster_files:
            self.rondo("topology", self.files / name, "--write", name)
            stored, written = (json.loads((folder / name).read_text())
                               for folder in (self.files, self.folder))
            self.assertEqual(written.get("hosts"), stored.get("hosts"), name)
            for old, new in zip(stored["cables"], written["cables"], strict=True):
                self.assertEqual({key: new[key] for key in old}, old, name)


unsanitized = unittest.skipIf(SANITIZED, "other tests run these commands under the sanitizers")


@unsanitized
class First(Interface, Case):
    release, functions, variables = RELEASED / "a439fec", 138, 19
    cluster_files = ["cluster.json"]


@unsanitized
class Second(Interface, Case):
    release, functions, variables = RELEASED / "8282b1b", 178, 26
    cluster_files = ["cluster.json", "discovered.json", "design.json"]
    reports = [*REPORTS, "advise -n 5 --ports 3", "deliver -t hyperring:6 0 3 --failed 1",
               "topology -t discovered.json", "plan allreduce -t design.json"]

    def test_statistics(self):
        self.rondo(*"bench allreduce -t ring:3 --bytes 8 -i 2".split(), RONDO_STATS="stats.json")
        stored, written = self.files / "stats.json", self.folder / "stats.json"
        self.assertLessEqual(set(json.loads(stored.read_text())),
                             set(json.loads(written.read_text())))
        # That is null unless a rank happens to be late.
        self.assertLessEqual(layout(stored) - layout(written), {".waited_for: number"})


if __name__ == "__main__":
    if sys.argv[1:2] == ["--record"]:
        globals()[sys.argv[2]]().record()
    else:
        unittest.main()
