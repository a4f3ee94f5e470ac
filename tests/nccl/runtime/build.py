"""Builds the stand-ins for NVIDIA's libraries that the clients in this virtual environment link.

libcudart.so.13 has the functions of this folder, and a stub for each other that is imported from
it. cuBLAS, cuDNN and the like have nothing but stubs.
"""
import collections
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGES = Path(sysconfig.get_path("platlib"))
OUTPUT = Path(sys.prefix, "stand-in")
CLIENTS = [*PACKAGES.glob("torch/lib/*.so"), *PACKAGES.glob("vllm/_C_*.so")]
SOURCES = {"libcudart.so.13": ["devices.c", "graphs.c", "kernels.c", "memory.c", "streams.c"],
           "libnvidia-ml.so.1": ["nvml.c"]}

# It aborts, since a client might pass over an error and take another path than on a real GPU.
STUB = """__attribute__((weak)) void {0}(void) {{
  fputs("CUDA's stand-in lacks {0}\\n", stderr);
  abort();
}}
"""


def imports():
    """For each of NVIDIA's libraries but the driver: its symbol version, and the names wanted."""
    versions, names = {}, collections.defaultdict(set)
    for client in CLIENTS:
        text = subprocess.check_output(["objdump", "-pT", client], text=True)
        for library, stem in re.findall(r"NEEDED +(lib(?!cuda\.)((?:cu|nv)\w+)\S+)", text):
            version = re.search(rf"required from {library}:\n.* (\S+)", text)
            versions[library] = version[1] if version else versions.get(library, "")
            symbol = rf"\({version[1]}\) +(\w+)" if version else rf"Base +((?i:{stem})\w+)"
            names[library].update(re.findall(rf"\*UND\*.*{symbol}", text))
    return [(library, version, names[library]) for library, version in versions.items()]


def link(library, version, stubs, *inputs):
    script = OUTPUT / "versions.map"
    script.write_text(f"{version} {{ global: cu*; __cuda*; nv*; local: *; }};")
    code = "#include <stdio.h>\n#include <stdlib.h>\n" + "".join(map(STUB.format, sorted(stubs)))
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o", OUTPUT / library,
                    "-isystem", PACKAGES / "nvidia/cu13/include", f"-Wl,-soname,{library}",
                    f"-Wl,--version-script,{script},--no-undefined", *inputs, "-xc", "-"],
                   input=code, text=True, check=True)


def main(driver):
    OUTPUT.mkdir(exist_ok=True)
    for library, version, names in [*imports(), ("libnvidia-ml.so.1", "", [])]:
        link(library, version, names, *(HERE / name for name in SOURCES.get(library, [])), driver)


if __name__ == "__main__":
    main(*sys.argv[1:])
