"""rondo launch refuses a program that differs between the machines, and says what mends it."""
import json
import re
import shlex
import subprocess
import unittest
from pathlib import Path

from remote import LINE, RemoteCase, by_label
from side_by_side import load_tests  # noqa: F401
from ssh_lab import Account
from support import SANITIZED

PAIR = [(0, 1)]
PYTHON = "/usr/bin/python3"  # which the lab's user may run
VERSION = Path(PYTHON).resolve().name.removeprefix("python")


class ChecksCase(RemoteCase):
    folder = "."  # where the user types, in the home

    def put(self, hosts, files):
        """A text that starts with "#!" can be run, and one that starts with "->" is a link."""
        for host in hosts:
            for name, text in files.items():
                path = self.lab.home(host) / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if text.startswith("->"):
                    path.symlink_to(text[2:])
                else:
                    path.write_bytes(text.encode())
                    path.chmod(0o755 if text.startswith("#!") else 0o644)
            self.lab.give(self.lab.home(host))

    def type(self, line, status=0):
        script = f"cd {shlex.quote(self.folder)} && {line}"
        return self.finish(self.lab.type_in(["sh", "-ec", script]), status)

    def launch(self, words, before="", status=0):
        return self.type(f"{before} rondo launch -t {self.file[1]} {words}", status)

    def refusal(self, words, before=""):
        done = self.launch(words, before, status=1)
        self.assertEqual(done.stdout, "")
        return done.stderr

    def differences(self, errors):
        """With the hosts' numbers for their names."""
        for host, name in enumerate(self.names):
            errors = errors.replace(name, str(host))
        return re.findall(r"^  (\S.*)", errors, re.M)

    def commands(self, errors):
        return re.findall(r"^    (.*)", errors, re.M)

    def assertMends(self, errors, words, output, before=""):
        self.type("\n".join(self.commands(errors)))
        self.assertAllSay(self.launch(words, before), output)

    def assertAllSay(self, done, output):
        self.assertEqual((list(by_label(done.stdout).values()), done.stderr),
                         ([[output]] * self.lab.hosts, ""))


class Following(ChecksCase):
    """Each case has a folder, in which host 1 has another version of every file."""

    def check(self, cases):
        """A case is a command, the files that count, and those that do not. One job runs all."""
        self.build(PAIR, lan=False)
        expected = []
        for number, (_, counted, others) in enumerate(cases):
            files = {f"{number}/{name}": text for name, text in {**counted, **others}.items()}
            self.put([0], files)
            self.put([1], {name: text if text.startswith("->") else f"{text}\n# old\n"
                           for name, text in files.items()})
            expected.append(sorted(f"{number}/{name}" for name in counted))
        job = "".join(f"(cd {number}; {case[0]}\n)\n" for number, case in enumerate(cases))
        self.put([0, 1], {"job.sh": f"touch has-run\n{job}"})
        copied = [shlex.split(line)[-1] for line in self.commands(self.refusal("sh job.sh"))]
        for number, files in enumerate(expected):
            named = [path for path in copied if path.startswith(f"{number}/")]
            covered = [str(file.relative_to(self.lab.home(0))) for path in named
                       for top in [self.lab.home(0) / path]
                       for file in [top, *top.rglob("*")] if file.is_file()]
            self.assertEqual(sorted(set(covered)), files, cases[number][0])
        self.assertEqual(list(self.lab.folder.glob("home*/**/has-run")), [])

    def test_commands(self):
        train, data = {"train.py": "import util", "util.py": ""}, {"data.csv": "", "unused.py": ""}
        package = {"pkg/train.py": "from . import util", "pkg/util.py": ""}
        self.check([
            *((command, train, data) for command in [
                "python3 train.py data.csv --out=data.csv", "python3 -u -X dev -Wignore train.py",
                "python3 -m train", "python3 -um train", "python3 -c 'import train'",
                "python3 - <<END\nimport train\nsh unused.py\nEND",
                "bash -euo pipefail -c 'A=1 exec python3 train.py >data.csv 2>&1'",
                "env -u B A=1 timeout -s INT 60 nice -n 5 python3 train.py",
                "uv run --no-sync train.py", "uv run python -m train", "conda run -n test train.py",
                "torchrun --nproc-per-node 2 train.py", "torchrun -m --standalone train",
                "accelerate launch train.py", "python3 -m torch.distributed.run train.py",
                'S=train; ${PY:-python3} $FLAGS "$S.py" # python3 unused.py',
                "if ! command python3 train.py; then :; fi",
                "if false; then x=$(python3 train.py | wc); fi",
                "sh -c 'shift; \"$@\"' sh unused.py python3 train.py"]),
            ("cat train.py; ls -l ./tool; echo python3 train.py", {},
             {**train, "tool": "#!/bin/sh"}),
            ("python3 -m pkg.train", package, {"pkg/unused.py": ""}),
            ("python3 -m pkg", {"pkg/__main__.py": ""}, {}),
            ("python3 app", {"app/__main__.py": "import util", "app/util.py": ""}, {}),
            ("./tool", {"tool": "#!/usr/bin/env -S python3 -u\nimport util", "util.py": ""}, data),
            ("PATH=bin:$PATH tool", {"bin/tool": "#!/bin/sh\ntool; tool"}, {}),
            ("perl -w tool.pl data.csv", {"tool.pl": ""}, data),
            ("env -C sub python3 train.py", {"sub/train.py": ""}, train),
            ("bin/run.sh", {"bin/run.sh": '#!/bin/bash\r\ncd "$(dirname "$0")"\r\n. ./env.sh\r\n'
                                          "python3 \\\r\n  train.py",
                            "bin/env.sh": "export PYTHONPATH=$PWD/lib${PYTHONPATH:+:$PYTHONPATH}",
                            "bin/train.py": "import util", "bin/lib/util.py": ""}, train),
        ])

    def test_imports(self):
        def case(source, counted, others=()):
            return ("python3 main.py", {"main.py": source, **counted}, dict.fromkeys(others, ""))
        self.check([
            case("import a as x, b; from c import (d,  # e\n f as e)",
                 {"a.py": "", "b.py": "", "c/d.py": "", "c/f.py": ""}, ["c/e.py", "x.py"]),
            case("def f():\n    try: import a\n    except E: raise E from b",
                 {"a.py": ""}, ["b.py"]),
            case("import p.q.a", {"p/q/a.py": "from .. import b\nfrom .c import x", "p/b.py": "",
                                  "p/q/c.py": ""}, ["p/q/b.py", "b.py"]),
            case("'''\nimport a\n'''\n# import a\nx = 'it\\'s import a'", {}, ["a.py"]),
            case("\ufeffimport a\r\nfrom b \\\r\n import c\r\n", {"a.py": "", "b/c.py": ""}),
            case("import a", {"a.py": "import b", "b.py": "import a"}),
            case("def (:\n'open\nimport a", {"a.py": ""}),
            case("from p import *", {"p/__init__.py": "__all__ = ['a']", "p/a.py": ""}),
            case("importlib.import_module('a')", {"a.py": ""}),
            case("sys.path.insert(0, str(HERE / 'lib'))\nimport a", {"lib/a.py": ""}),
            case("subprocess.run([sys.executable, 'a.py']); os.system('sh b.sh'); open('c.py')",
                 {"a.py": "import d", "b.sh": "", "d.py": ""}, ["c.py"]),
            case("import wandb, données", {"données.py": ""}, ["wandb/log.py"]),
            ("PYTHONPATH=x:y python3 -c 'import n.a, n.b'", {"x/n/a.py": "", "y/n/b.py": ""}, {}),
            ("PYTHONPATH=x python3 -I main.py", {"main.py": "import a"}, {"x/a.py": ""}),
        ])


class Mending(ChecksCase):
    def test_files_that_differ_are_missing_or_are_left_over(self):
        self.build(LINE, lan=False)
        script, words = "it's $(a).py", "python3 \"it's \\$(a).py\""
        source = "import util\ntry: import old\nexcept ImportError: print(util.WORD)"
        self.put([0, 1], {script: source, "util.py": "->store/util.py", "store/word.py": "",
                          "word.py": "WORD = 'new'"})
        self.put([0], {"store/util.py": "from word import WORD"})
        self.put([1], {"store/util.py": "from word import *", "old.py": "",
                       "word/__init__.py": "WORD = 'old'"})
        errors = self.refusal(words)
        self.assertEqual(self.differences(errors), [
            "util.py differs on 1", "old.py is not on 0, but would be used on 1",
            "word/__init__.py is not on 0, but would be used on 1", f"{script} is missing on 2"])
        self.assertMends(errors, words, "new")
        self.assertTrue((self.lab.home(0) / "util.py").is_symlink())

    def test_the_command_reaches_the_same_machines(self):
        self.build([], hosts=2)
        self.put([0], {"go": "#!/bin/sh\necho new"})
        self.put([1], {"go": "echo old"})
        ssh, hosts = "RONDO_SSH='ssh -o Compression=no'", f"--hosts {self.lab.lan_address(1)}"
        errors = self.type(f"{ssh} rondo launch -n 4 --per-host 2 {hosts} ./go", 1).stderr
        self.assertEqual(self.differences(errors), ["go cannot be used (Permission denied) on 1"])
        self.assertEqual(self.commands(errors), [f"{ssh} rondo cp -n 2 {hosts} go go"])

    def test_a_project_and_what_may_differ_in_it(self):
        self.build(PAIR, lan=False)
        self.folder = "my project"
        self.put([0], {"my project/.gitignore": "build/",
                       "my project/build/run": "#!/bin/sh\necho 1",
                       "my project/train.py": "import data; print(1)", "my project/data/rows": "",
                       "my project/out.json": "", "my project/a.yaml": "rate: 1"})
        self.type("git init -q; truncate -s 1T model.bin")
        errors = self.refusal("hostname")
        self.assertEqual(self.differences(errors), ["the folder ~/my project is missing on 1"])
        self.assertIn("so this rank starts in", self.type(self.commands(errors)[0]).stderr)

        errors = self.refusal("sh -c 'build/run || python3 train.py'")
        self.assertEqual(self.commands(errors), [f"rondo launch -t {self.file[1]} --sync true",
                                                 f"rondo cp -t {self.file[1]} build/run build/run"])
        self.put([1], {"my project/train.py": "import data; print(1)", "my project/a.yaml": "",
                       "my project/data/other rows": ""})
        done = self.launch("python3 train.py model.bin ./model.bin --out out.json --config=a.yaml")
        self.assertEqual(done.stderr, f"rondo launch: a.yaml differs on {self.names[1]}; it is not "
                                      "code, so the job starts anyway\n")
        self.put([1], {"my project/train.py": "print(1)"})
        self.assertAllSay(self.launch("--no-check python3 train.py"), "1")

    def test_sync_mends_a_project(self):
        self.build(PAIR, lan=False)
        self.folder = "project"
        self.put([0], {"project/train.py": "import util", "project/util.py": "import far",
                       "lib/far.py": "print('new')"})
        before, words = "PYTHONPATH=~/lib", "python3 train.py"
        self.assertMends(self.refusal(words, before), words, "new", before)

    def test_sync_sends_changes_but_not_what_git_ignores(self):
        self.build(LINE, lan=False, accounts={2: Account("bob", Path("/run/bob"))})
        for folder, cause in ((".", "is your home"), ("/", "root"), ("/run", "holds your home")):
            self.folder = folder
            self.assertIn(cause, self.launch("--sync true", status=2).stderr)
        self.folder = "project"
        self.put([0], {".ssh/config": f"Host {self.names[2]}\nUser bob\nHost *\n"
                                      "StrictHostKeyChecking accept-new\n",
                       "project/own.log": "0",
                       "project/built/fast.py": "x = 'built'"})
        self.put([1], {"project/own.log": "1", "project/old.py": ""})
        for host in (0, 1):
            self.put([host], {"project/env/pyvenv.cfg": "", "project/env/own.log.txt": str(host),
                              "project/.env": f"A={host}"})
        self.put([0], {"project/.gitignore": "*.log\nbuilt/\n.env\n"})
        for version in ("one", "two"):
            self.put([0], {"project/train.py": f"print('{version}')"})
            done = self.type("rondo launch -n 6 --per-host 2 --sync python3 train.py")
            self.assertEqual(list(by_label(done.stdout).values()), [[version]] * 6)
        self.assertEqual([path.read_text() for path in sorted(self.lab.folder.glob("*/*/own.log"))],
                         ["0", "1"])
        self.assertEqual((self.lab.home(1) / "project/env/own.log.txt").read_text(), "1")
        self.assertRegex(self.type("rondo launch -n 2 --sync sh -c '. ./.env'").stderr,
                         r"\.env differs .* starts anyway")
        self.assertIn("old.py is not on",
                      self.type("rondo launch -n 2 --sync python3 old.py", status=1).stderr)
        words = "rondo launch -n 3 --sync python3 -Bc 'from built.fast import x; print(x)'"
        self.type("\n".join(self.commands(self.type(words, status=1).stderr)))
        self.assertAllSay(self.type(words), "built")

    def test_interpreters(self):
        self.build(PAIR, lan=False)
        active, words = ". venv/bin/activate;", "python3 -c 'import mine'"
        self.type(f"{PYTHON} -m venv --without-pip venv")
        self.put([0], {f"venv/lib/python{VERSION}/site-packages/mine.pth": "/run/home/src",
                       "src/mine.py": "import sys; print(sys.prefix)"})
        errors = self.refusal(words, active)
        self.assertEqual(self.differences(errors), [
            f"python3 is Python {VERSION} in venv on 0, but the system's Python {VERSION} on 1",
            "src/mine.py is missing on 1"])
        self.assertMends(errors, words, "/run/home/venv", active)

        (self.lab.home(0) / f"venv/lib/python{VERSION}/site-packages/mine.pth").unlink()
        self.assertEqual(self.differences(self.refusal(words, active)),
                         ["src/mine.py is not used on 0, but would be on 1"])

        (self.lab.home(1) / "venv/bin/python3").unlink()
        self.put([1], {"python3.5": "#!/bin/sh", "venv/bin/python3": "->../../python3.5"})
        self.put([0], {"venv/bin/tool": "#!/bin/sh"})
        self.assertEqual(self.differences(self.refusal(f"sh -c '{active} python3 -V; tool'")), [
            f"python3 is Python {VERSION} in venv on 0, but Python 3.5 in venv on 1",
            "venv/bin/tool is missing on 1"])

    def test_the_systems_own_programs_may_differ(self):
        self.build(PAIR, lan=False)
        self.as_root(1, f"""for program in /usr/bin/hostname /bin/sh {PYTHON}; do
                              real=$(realpath $program); cp $real /run; echo >>/run/${{real##*/}}
                              mount --bind /run/${{real##*/}} $real
                            done""")
        self.assertAllSay(self.launch("sh -c 'hostname >/dev/null; python3 -c \"print(1)\"'"), "1")

    @unittest.skipIf(SANITIZED, "it does not depend on the build")
    def test_a_compiled_program_and_its_libraries(self):
        self.build(PAIR, lan=False)
        self.put([0, 1], {"main.c": "int a(void); int main(void) { return a(); }",
                          "lib/a.c": "int b(void); int a(void) { return b(); }"})
        for host, word in enumerate(["new", "old"]):
            self.put([host], {"far/b.c": f'int puts(const char *);\n'
                                         f'int b(void) {{ return !puts("{word}"); }}'})
            subprocess.run(self.lab.as_user(host, ["sh", "-ec", """
                cc -shared far/b.c -o far/libb.so.1.0 -Wl,-soname,libb.so.1
                ln -s libb.so.1.0 far/libb.so.1
                cc -shared lib/a.c -o lib/liba.so far/libb.so.1
                cc main.c -o main -Llib -la -Wl,-rpath,'$ORIGIN/lib',-rpath-link,far
                truncate -s 1T main"""]), check=True)
        before = "LD_LIBRARY_PATH=~/far"
        errors = self.refusal("./main", before)
        self.assertEqual(self.differences(errors), ["far/libb.so.1 differs on 1"])
        self.assertMends(errors, "./main", "new", before)

    def test_from_a_machine_outside_the_job(self):
        self.build([], hosts=3)
        self.file = "-t", "lan.json"
        self.put([0], {"a.py": "import b # new", "lan.json": json.dumps({"cables": [
            {"ranks": [0, 1], "addresses": [self.lab.lan_address(host) for host in (2, 1)]}]})})
        self.put([1, 2], {"a.py": "import b", "c.py": ""})
        self.put([2], {"c.py": "# rank 0's"})
        errors = self.refusal("python3 a.py c.py")
        self.assertEqual(self.differences(errors), ["a.py differs on 2, 1", "c.py differs on 1"])
        self.assertIn("not in the cluster file", errors)


class Homes(ChecksCase):
    def test_paths_in_the_home_mean_each_machines_own(self):
        self.build(PAIR, lan=False, accounts={1: Account(home=Path("/run/other"))})
        self.folder = "project"
        self.put([0, 1], {"project/.keep": "", "bin/tool": '#!/bin/sh\necho "$PWD" "$0" "$@" $A',
                          "spelt.sh": "/run/home/bin/tool"})
        lines = by_label(self.launch("tool ~/new --to=$HOME/new /run/homeless a:$HOME",
                                     "PATH=~/bin:$PATH A=/x::~/a").stdout)
        self.assertEqual(lines, {
            str(rank): [f"{home}/project {home}/bin/tool {home}/new --to={home}/new /run/homeless "
                        f"a:/run/home /x::{home}/a"]
            for rank, home in enumerate(["/run/home", "/run/other"])})
        self.assertIn("A script spells out /run/home/bin/tool", self.refusal("sh ~/spelt.sh"))

        self.as_root(1, "mkdir /run/home; mv /run/other/project /run/home")  # as on a shared disk
        self.assertAllSay(self.launch("sh -c 'echo $PWD $0' ~/project/new"),
                          "/run/home/project /run/home/project/new")
        self.put([1], {"bin/tool": "#!/bin/sh"})
        self.assertEqual(self.differences(self.refusal("~/bin/tool")), ["~/bin/tool differs on 1"])


if __name__ == "__main__":
    unittest.main()
