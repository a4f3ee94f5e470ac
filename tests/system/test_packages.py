"""scripts/packages.sh on systems that are not Debian, with a mock of their installer."""
import re
import shutil
import subprocess
import unittest

from support import SOURCE, Case
from remote import lab

TOOLS = ["cc", "c++", "cmake", "ninja", "pkg-config", "python3", "uname", "id", "env"]


@unittest.skipUnless(lab.is_possible(), "mount namespaces need root")
class Packages(Case):
    def setUp(self):
        super().setUp()
        self.bin = self.folder / "bin"
        self.bin.mkdir()
        for tool in TOOLS:
            (self.bin / tool).symlink_to(shutil.which(tool, path="/usr/bin") or shutil.which(tool))
        self.hidden = ["/usr/share/doc", "/usr/sbin"]
        self.mounts = ""

    def mock(self, name, status=0):
        (self.bin / name).write_text(f'#!/bin/sh\necho "$@" >>{name}.log; exit {status}\n')
        (self.bin / name).chmod(0o755)

    def packages(self, purpose, **options):
        """In mounts of its own, where the hidden folders are empty."""
        hide = "".join(f"mount -t tmpfs empty {folder}; " for folder in self.hidden)
        return self.call("unshare", "--mount", "sh", "-ec",
                         f'{self.mounts}{hide}PATH=$0 exec /bin/sh "$@"', self.bin,
                         SOURCE / "scripts/packages.sh", purpose, **options)

    def asked_of_dnf(self):
        [line] = (self.folder / "dnf.log").read_text().splitlines()
        self.assertRegex(line, "^install .*-y ")
        return [word for word in line.split()[1:] if not word.startswith("-")]

    def test_nothing_is_missing_where_only_debians_files_are(self):
        self.mock("dnf")
        self.assertEqual(self.packages("python").stdout, "")
        self.assertFalse((self.folder / "dnf.log").exists())

    def test_a_bare_fedora_gets_its_own_names(self):
        self.mock("dnf")
        for tool in ("cc", "c++", "cmake", "ninja", "pkg-config"):
            (self.bin / tool).unlink()
        self.hidden += ["/usr/include", "/usr/local/include"]
        self.packages("mlx")
        self.assertEqual(self.asked_of_dnf(), (
            "gcc glibc-devel cmake ninja-build pkgconf-pkg-config jansson-devel libsodium-devel "
            "popt-devel isa-l-devel libcmocka-devel gcc-c++ cadical-devel rdma-core-devel "
            "xxhash-devel python3-devel openmpi openmpi-devel").split())

    def test_a_failure_gives_the_command(self):
        (self.bin / "ninja").unlink()
        self.assertRegex(self.packages("build", status=1).stderr, "Debian's names.*: ninja-build\n")
        self.mock("dnf", status=1)
        self.assertIn("run: dnf install ninja-build\n", self.packages("build", status=1).stderr)
        self.assertIn("needs Debian or Ubuntu", self.packages("test", status=1).stderr)

    def test_debian_with_dnf_installed_is_still_debian(self):
        (self.bin / "ninja").unlink()
        self.mock("dnf")
        self.mock("apt-get")
        self.packages("build")
        self.assertRegex((self.folder / "apt-get.log").read_text(), "install .* ninja-build\n")
        self.assertFalse((self.folder / "dnf.log").exists())

    def test_fedoras_open_mpi_is_found_off_the_path(self):
        """By the script, which adds its headers, and then by the build."""
        self.mock("dnf")
        mpi, modules = self.folder / "usr/lib64/openmpi", self.folder / "modules"
        for folder in (mpi / "bin", mpi / "lib/pkgconfig", modules):
            folder.mkdir(parents=True)
        (mpi / "bin/mpirun").touch(0o755)
        self.mounts = f"mount -t overlay fedora -o ro,lowerdir={self.folder}/usr:/usr /usr; "
        self.settings = {"PKG_CONFIG_LIBDIR": modules}

        for name in ("jansson", "libsodium", "popt", "libisal", "cmocka", "libibverbs"):
            (modules / f"{name}.pc").write_text(f"Name: {name}\nDescription: a mock\nVersion: 1\n")
        self.packages("python")
        self.assertEqual(self.asked_of_dnf(), ["openmpi-devel"])
        real = subprocess.check_output(["pkg-config", "--variable=pcfiledir", "ompi-c"], text=True)
        shutil.copy(f"{real.strip()}/ompi-c.pc", mpi / "lib/pkgconfig")
        self.assertEqual(self.packages("mlx").stdout, "")
        self.call("unshare", "--mount", "sh", "-ec", f'{self.mounts}exec "$@"', "sh", "cmake", "-G",
                  "Ninja", "-S", SOURCE, "-B", "out", "-DRONDO_TESTS=OFF", "-DRONDO_COMMAND=OFF")
        rules = (self.folder / "out/build.ninja").read_text()
        self.assertEqual(set(re.findall(r"rondo-pmpi-(\w+)[.]so", rules)), {"openmpi"})


if __name__ == "__main__":
    unittest.main()
