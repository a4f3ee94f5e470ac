"""The layers include only downwards, and the libraries export just what is on record."""
import ctypes
import graphlib
import re
import sys
import unittest
from os.path import dirname

from jobs import INVALID
from support import BUILD, SANITIZED, SOURCE, Case

LAYERS = ["base", "os", "topology", "schedule", "protocol", "link", "join", "engine", "node",
          "comm", "study"]
RECORD = SOURCE / "packaging/declarations.txt"
HEADERS = sorted(SOURCE.glob("include/**/*.h"))
# Beyond their own files, the fronts see only the public headers; and each other's, as listed.
FRONTS = {"cli": ["base", "os", "llama", "nccl"], "llama": ["os"], "mpi": [],
          "nccl": ["base", "os"], "pmpi": ["mpi"], "rdma": ["base", "link"]}
# Nor may a layer use everything that lies below it.
STRANGERS = {"topology": ["os"], "schedule": ["os"], "protocol": ["os", "schedule"],
             "link": ["schedule", "protocol"]}
# Within these, a folder includes only those before it. "" is the files at the top.
SUBFOLDERS = {"join": ["settings", "connect", "discover", "job", "doctor"],
              "cli": ["", "storage", "bypass", "local", "channel", "inventory", "console", "login",
                      "remote", "setup", "copy", "checks", "jobs", "llama", "cables", "measure",
                      "planning", "rings"]}
EXCEPTIONS = [("protocol", "os/port_state.h"), ("mpi", "link/cursor.h")]  # which need no linking


def wrong_includes(path, text):
    """The includes that a file at this path under src/ must not have."""
    layer = path.split("/")[0]
    allowed = ([layer, *FRONTS[layer]] if layer in FRONTS else LAYERS[:LAYERS.index(layer) + 1])
    allowed = set(allowed) - set(STRANGERS.get(layer, []))
    return [name for name in re.findall(r'#include "([^"]*/[^"]*)"', text)
            if name.split("/")[0] not in allowed and (layer, name) not in EXCEPTIONS]


def folder_includes(files):
    """For each folder, the others that it includes. `files` has the text of each path."""
    graph = {}
    for path, text in files.items():
        folders = set(re.findall(r'#include "([^"]*)/[^"]*"', text))
        graph.setdefault(dirname(path), set()).update(folders - {dirname(path)})
    return graph


def out_of_order(graph):
    def place(folder):
        layer, _, below = folder.partition("/")
        return SUBFOLDERS[layer].index(below)
    return [(folder, used) for folder in graph for used in graph[folder]
            if folder.split("/")[0] == used.split("/")[0] in SUBFOLDERS
            and place(used) > place(folder)]


def cycle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def sources():
    return {str(path.relative_to(SOURCE / "src")): path.read_text()
            for path in SOURCE.glob("src/*/**/*") if path.suffix in (".c", ".h")}


def defined_twice(files):
    """The names of structs, unions and enums that have several definitions, and where."""
    places = {}
    for name, text in files.items():
        code = re.sub(r"/\*.*?\*/", " ", text, flags=re.S)
        for tag in re.findall(r"\b(?:struct|union|enum)\s+(?:__attribute__\S+\s+)?(\w+)\s*{", code):
            places.setdefault(tag, []).append(name)
    return {tag: names for tag, names in places.items() if len(names) > 1}


def declarations(header):
    """A header's functions, types and constants, a line each, without comments or layout."""
    text = re.sub(r"/\*.*?\*/|\\\n", " ", header, flags=re.S)
    constants = re.findall(r"^#define RONDO_(?!API)\S+ .*", text, flags=re.M)
    code = re.sub(r"^(#.*|static inline .*\n.*\n})", "", text, flags=re.M)
    return [" ".join(item.split()) for item in constants + re.findall(r"[^;{]+(?:{.*?})?.*?;", code,
                                                                      flags=re.S)]


def all_declarations():
    return [line for header in HEADERS for line in declarations(header.read_text())]


def undocumented(header):
    """The functions that neither have a comment, nor share one with those just above them."""
    names, section = [], ""
    for block in header.split("\n\n"):
        section = block if block.startswith("/* ----") else section
        if "/*" not in block.split("RONDO_API")[0] and "Each of these" not in section:
            names += re.findall(r"^RONDO_API .*?(\w+)\(", block, flags=re.M)
    return names


class Structure(Case):
    def test_no_include_goes_the_wrong_way(self):
        self.assertGreater(len(sources()), 100)
        for name, text in sources().items():
            self.assertEqual(wrong_includes(name, text), [], name)

    def test_folders_are_in_order_and_form_no_cycle(self):
        graph = folder_includes(sources())
        self.assertEqual((out_of_order(graph), cycle_in(graph)), ([], []))

    def test_those_checks_can_fail(self):
        graph = folder_includes({"join/connect/a.c": '#include "join/job/b.h"',
                                 "join/job/b.c": '#include "join/connect/a.h"'})
        self.assertEqual(out_of_order(graph), [("join/connect", "join/job")])
        self.assertEqual(set(cycle_in(graph)), {"join/connect", "join/job"})

    def test_only_its_own_folder_sees_inside_a_node(self):
        users = [path.parent.name for path in SOURCE.glob("src/**/*.[ch]")
                 if re.search(r'"node/(state|progress|shared_relay)\.h"', path.read_text())]
        self.assertEqual(set(users), {"node"})

    def test_that_check_can_fail(self):
        for path, name in (("schedule/a.c", "comm/comm.h"), ("cli/a.c", "link/tcp.h"),
                           ("cli/a.c", "../base/pool.h"), ("link/a.c", "schedule/call.h"),
                           ("comm/a.c", "study/ring/ring.h")):
            self.assertEqual(wrong_includes(path, f'#include "{name}"'), [name])

    def test_no_struct_name_is_defined_twice(self):
        self.assertEqual(defined_twice(sources()), {})

    def test_a_second_definition_is_found(self):
        for twin in ("struct link {", "static const struct link\n{", "union link {",
                     "enum __attribute__((packed)) link {"):
            self.assertEqual(defined_twice({**sources(), "twin.c": twin}),
                             {"link": ["link/link.h", "twin.c"]})
        uses = "struct link *a, b = (struct link){0}; /* struct link { */"
        self.assertEqual(defined_twice({**sources(), "uses.c": uses}), {})

    @unittest.skipIf(SANITIZED, "the sanitizers export symbols of their own")
    def test_exported_symbols(self):
        """A symbol may be added to the record, but one that was released is never taken out."""
        listed = self.call("nm", "-D", "--defined-only", BUILD / "lib/librondo.so").stdout
        exported = sorted(line.split()[-1] for line in listed.splitlines())
        self.assertEqual(exported, (SOURCE / "packaging/symbols.txt").read_text().split())

    @unittest.skipUnless(SANITIZED, "a release may leave them out")
    def test_invariants_are_asserted(self):
        self.assertIn("__assert_fail", self.call("nm", "-Du", BUILD / "lib/librondo.so").stdout)

    def test_declarations(self):
        """A released line may change only by growing at the end of a struct or an enum."""
        self.assertEqual(all_declarations(), RECORD.read_text().splitlines(),
                         f"to record an addition: python3 {__file__} --record")

    def test_every_function_is_documented(self):
        self.assertEqual([name for h in HEADERS for name in undocumented(h.read_text())], [])
        self.assertEqual(undocumented("/* A. */\nRONDO_API int a();\n\nRONDO_API int b();"), ["b"])

    @unittest.skipIf(SANITIZED, "Python cannot load a sanitized library")
    def test_null_arguments_are_refused(self):
        library = ctypes.CDLL(str(BUILD / "lib/librondo.so"))
        names = set(re.findall(r"RONDO_API rondo_status (\w+)", RECORD.read_text()))
        self.assertGreater(len(names), 80)
        for name in names - {"rondo_finalize", "rondo_set_error", "rondo_mpi_init"}:
            self.assertEqual(getattr(library, name)(*[None] * 9), INVALID, name)

    @unittest.skipIf(SANITIZED, "it does not depend on the build")
    def test_the_public_headers_compile_alone_and_together_in_c_and_cpp(self):
        headers = [h for h in HEADERS if "<mpi.h>" not in h.read_text()]
        headers.append(self.write("all.h", "".join(f'#include "{h}"\n' for h in headers)))
        for language, standard in (("c", "c99"), ("c++", "c++11")):
            self.call("cc", "-x", language, f"-std={standard}", "-Wall", "-Wextra", "-pedantic",
                      "-Werror", "-fsyntax-only", "-I", SOURCE / "include", *headers)


if __name__ == "__main__":
    if sys.argv[1:] == ["--record"]:
        RECORD.write_text("\n".join(all_declarations()) + "\n")
    else:
        unittest.main()
