"""Compares the front's declarations with NVIDIA's headers, and its symbols with its clients'."""
import ctypes
import re
import subprocess
import unittest

from clients import FRONT, PACKAGES
from support import SOURCE

OURS = {name: (SOURCE / "src/nccl" / name).read_text()
        for name in ("cuda_types.h", "nccl.h", "driver.def")}
CUDA, NCCL = PACKAGES / "nvidia/cu13", PACKAGES / "nvidia/nccl"
# rondo reads none of their fields, and their real tags change from release to release.
OPAQUE = [f"typedef struct {name} {name}_t" for name in ("ncclConfig", "ncclSimInfo")]
# cuda.h now gives these names a later suffix. Drivers keep the old ones for old programs.
SUPERSEDED = ["cuStreamGetCaptureInfo_v2"]
PRELUDE = """#include <cuda.h>
#include <nccl.h>
#define QUOTED(name) #name
#define SYMBOL(name) QUOTED(name)"""
INVALID_USAGE = 5


def assertion(condition, subject):
    return f'_Static_assert({condition}, "{subject}");'


def declared_again(name, statement):
    """The name must be known already. C lets it be declared again, but only with the same type."""
    return [f"typedef __typeof__({name}) real_{name};", f"{statement};"]


def enum_checks(body, name):
    if name:
        yield assertion(f"sizeof({name}) == sizeof(int)", name)
    for constant, value in re.findall(r"(\w+) = ([^,]+)", body):
        yield assertion(f"{constant} == {value}", constant)


def struct_checks(body, name):
    yield f"typedef struct {{{body}}} our_{name};"
    for measure in "sizeof", "_Alignof":
        yield assertion(f"{measure}({name}) == {measure}(our_{name})", name)


def statement_checks(statement):
    if match := re.fullmatch(r"(?:typedef )?(enum|struct) {(.*)} ?(\w*)", statement):
        kind, body, name = match.groups()
        return (enum_checks if kind == "enum" else struct_checks)(body, name)
    if statement in OPAQUE:
        return []
    return declared_again(re.search(r"(\w+)(\)?\(|$)", statement)[1], statement)


def driver_checks(name, suffix, parameters):
    symbol = name + suffix
    if symbol in SUPERSEDED:
        yield re.search(rf"CUresult CUDAAPI {symbol}\(.*", (CUDA / "include/cuda.h").read_text())[0]
    else:
        yield assertion(f'!__builtin_strcmp(SYMBOL({name}), "{symbol}")', name)
    yield from declared_again(symbol, f"CUresult {symbol}{parameters}")


def code_of(text):
    return " ".join(re.sub(r"(?s:/\*.*?\*/)|^#.*|\bEXPORTED\b", "", text, flags=re.M).split())


def complaints(files):
    program = [PRELUDE]
    for statement in re.findall(r" ?((?:[^;{]|{[^}]*})+);",
                                code_of(files["cuda_types.h"] + files["nccl.h"])):
        program += statement_checks(statement)
    for function in code_of(files["driver.def"]).split("FUNCTION(")[1:]:
        program += driver_checks(*re.match(r"(\w+), (\w*), (.*)\)", function).groups())
    return subprocess.run(["cc", "-std=c11", "-Werror", "-fsyntax-only", "-isystem",
                           CUDA / "include", "-isystem", NCCL / "include", "-xc", "-"],
                          input="\n".join(program), text=True, capture_output=True).stderr


def symbols(kind, *libraries):
    listing = subprocess.check_output(["nm", "-D", f"--{kind}-only", *libraries], text=True)
    return set(re.findall(r" [A-Za-z] (\S+)$", listing, flags=re.M))


class Declarations(unittest.TestCase):
    def test_ours_agree_with_the_real_ones(self):
        self.assertEqual(complaints(OURS), "")

    def test_broken_ones_are_rejected(self):
        for right, wrong, named in (
                ("ncclBfloat16 = 9", "ncclBfloat16 = 10", "ncclBfloat16"),
                ("NCCL_UNIQUE_ID_BYTES = 128", "NCCL_UNIQUE_ID_BYTES = 64", "NCCL_UNIQUE_ID_BYTES"),
                ("char internal[", "short internal[", "ncclUniqueId"),
                ("ncclUniqueId id, int rank)", "int rank, ncclUniqueId id)", "ncclCommInitRank"),
                ("ncclAlltoAll(", "ncclAllToAll(", "ncclAllToAll"),
                ("unsigned long long CUdeviceptr", "unsigned CUdeviceptr", "CUdeviceptr"),
                ("WAIT_VALUE_EQ = 1", "WAIT_VALUE_EQ = 0", "CU_STREAM_WAIT_VALUE_EQ"),
                ("(CUdeviceptr memory)", "(void *memory)", "cuMemFree"),
                ("cuStreamWaitValue32, _v2", "cuStreamWaitValue32, ", "cuStreamWaitValue32"),
                ("cuCtxGetDevice, ", "cuCtxGetDevice, _v2", "cuCtxGetDevice"),
                ("GetCaptureInfo, _v2", "GetCaptureInfo, _v3", "cuStreamGetCaptureInfo"),
                (", size_t *dependency_count", "", "cuStreamGetCaptureInfo")):
            with self.subTest(wrong):
                broken = {name: text.replace(right, wrong) for name, text in OURS.items()}
                self.assertIn(named, complaints(broken))


class Team(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("size", "rank", "stride")]


def declared_result(name, headers):
    """The type that a function returns. NVIDIA exports a few that it does not declare."""
    declaration = re.search(rf"\b(nccl\w+_t|int|void) +{name}\(", headers)
    return declaration[1] if declaration else None


class Symbols(unittest.TestCase):
    def test_we_export_just_what_the_real_library_does(self):
        ours = {name for name in symbols("defined", FRONT) if not name.startswith("rondo_nccl_")}
        real = symbols("defined", NCCL / "lib/libnccl.so.2")
        self.assertEqual(ours, real | {f"p{name}" for name in real if name.startswith("nccl")})

    def test_pytorch_lacks_none(self):
        wanted = {name for name in symbols("undefined", *PACKAGES.glob("torch/lib/*.so"))
                  if re.match("p?nccl", name)}
        self.assertIn("ncclAllReduce", wanted)
        self.assertLessEqual(wanted, symbols("defined", FRONT))

    def test_the_rest_refuse_by_name(self):
        headers = "".join(path.read_text() for path in [NCCL / "include/nccl.h",
                                                        *NCCL.glob("include/nccl_device/*.h")])
        refused = {name for name in symbols("defined", FRONT)
                   if name.startswith("nccl") and f"{name}(" not in OURS["nccl.h"]}
        self.assertIn("ncclCommShrink", refused)
        front = ctypes.CDLL(FRONT)
        front.ncclGetLastError.restype = ctypes.c_char_p
        for name in sorted(refused):
            with self.subTest(name):
                self.check_result(front[name], declared_result(name, headers))
                self.assertRegex(front.ncclGetLastError(None).decode(), rf"\b{name}\b")

    def check_result(self, function, kind):
        """An error's number must not pass for a rank, or for a team's size."""
        if kind == "ncclTeam_t":
            function.restype = Team
            self.assertEqual(bytes(function()), bytes(Team()))
        elif expected := {"ncclResult_t": INVALID_USAGE, "int": -1}.get(kind):
            self.assertEqual(function(), expected)
        else:
            self.assertIn(kind, ("void", None))
            function()


class EngineSymbols(unittest.TestCase):
    def test_the_wrappers_lack_none(self):
        for engine in "vllm", "sglang/srt":
            wrapper = PACKAGES / engine / "distributed/device_communicators/pynccl_wrapper.py"
            wanted = set(re.findall(r'Function\(\s*"(\w+)"', wrapper.read_text()))
            self.assertIn("ncclAllReduce", wanted)
            self.assertLessEqual(wanted, symbols("defined", FRONT))


if __name__ == "__main__":
    unittest.main()
