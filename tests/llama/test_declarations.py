"""The compiler compares src/llama/ggml.h with llama.cpp's real headers."""
import re
import subprocess
import unittest

from llamas import LLAMA, SOURCE

OURS = SOURCE / "src/llama/ggml.h"
REAL = ["ggml.h", "ggml-backend.h", "ggml-rpc.h", "llama.h", "stddef.h"]


def assertion(condition):
    return f'_Static_assert({condition}, "{condition}");'


def enum_checks(tag, body):
    yield assertion(f"sizeof(enum {tag}) == sizeof(int)")
    for constant in filter(str.strip, body.split(",")):
        name, value = constant.split("=")
        yield assertion(f"{name.strip()} == {value.strip()}")


def struct_checks(tag, body):
    both = tag, f"our_{tag}"
    yield f"struct our_{tag} {{{body}}};"
    for field in re.findall(r"(\w+)(?:\[\d*\])?;", body):
        if not field.startswith("unused"):
            yield assertion(" == ".join(f"offsetof(struct {name}, {field})" for name in both))
            # The comma makes a pointer of an array, whose length we leave out.
            types = (f"__typeof__(0, ((struct {name} *)0)->{field})" for name in both)
            yield assertion(f"__builtin_types_compatible_p({', '.join(types)})")


def checks(statement):
    if match := re.fullmatch(r"(enum|struct) (\w+) {(.*)}", statement):
        kind, tag, body = match.groups()
        return (enum_checks if kind == "enum" else struct_checks)(tag, body)
    if re.fullmatch(r"struct \w+", statement):
        return []  # The prototypes that use it show whether it is the real one.
    # The name must be known already. C lets it be declared again, but only with the same type.
    name = re.search(r"(\w+)\)?\(", statement)[1]
    return [f"typedef __typeof__({name}) real_{name};", f"{statement};"]


def complaints(header):
    code = re.sub(r"(?s:/\*.*?\*/)|^#.*|\b(IMPORTED|INTERPOSED)\b", "", header, flags=re.M)
    statements = re.findall(r" ?((?:[^;{]|{[^}]*})+);", " ".join(code.split()))
    program = [*(f"#include <{name}>" for name in REAL),
               *(line for statement in statements for line in checks(statement))]
    return subprocess.run(["cc", "-std=c11", "-Werror", "-fsyntax-only", "-Iinclude",
                           "-Iggml/include", "-xc", "-"], cwd=LLAMA / "source",
                          input="\n".join(program), text=True, capture_output=True).stderr


class GgmlDeclarations(unittest.TestCase):
    def test_ours_agree_with_the_real_ones(self):
        self.assertEqual(complaints(OURS.read_text()), "")

    def test_broken_ones_are_rejected(self):
        for right, wrong, named in (
                ("size_t ggml_nbytes(", "int ggml_nbytes(", "ggml_nbytes"),
                ("ggml_nbytes(", "ggml_byte_count(", "ggml_byte_count"),
                ("int rank, int ranks", "int rank, size_t ranks", "ggml_backend_comm_init_rank_t"),
                ("GGML_TYPE_BF16 = 30", "GGML_TYPE_BF16 = 31", "GGML_TYPE_BF16"),
                ("int32_t flags;", "int32_t unused_0; int32_t flags;", "flags"),
                ("int32_t flags;", "float flags;", "flags")):
            with self.subTest(wrong):
                self.assertIn(named, complaints(OURS.read_text().replace(right, wrong)))
