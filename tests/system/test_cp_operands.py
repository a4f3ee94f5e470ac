"""rondo cp reads machines and homes as scp does, and can leave out what git ignores."""
import json
import os
import unittest
from pathlib import Path

from copying import PAIR, CopyCase, contents
from remote import LINE
from side_by_side import load_tests  # noqa: F401
from ssh_lab import Account


def files_in(top):
    return sorted(str(path.relative_to(top)) for path in top.rglob("*") if not path.is_dir())


class Machines(CopyCase):
    def test_to_one_machine(self):
        self.build(LINE)
        far = self.names[2]
        self.put(0, "project/a.py", b"a")
        self.put(0, "project/a:b", b"colon")
        self.put(2, "folder/kept", b"")
        file = " ".join(map(str, self.file))
        said = self.shell(0, f"cd project; rondo cp a.py {far}:b.py; rondo cp {file} a.py {far}:; "
                          f"rondo cp {file} ./a:b {far}:folder; rondo cp {file} . {far}:~/x")
        self.assertIn(f"/run/home/b.py is on {far}: 1 file", said)
        self.assertEqual([name for name in files_in(self.at(2)) if name[0] != "."],
                         ["a.py", "b.py", "folder/a:b", "folder/kept", "x/a.py", "x/a:b"])
        self.assertEqual([name for name in files_in(self.at(1)) if name[0] != "."], [])
        self.assertEqual(files_in(self.at(0, "project")), ["a.py", "a:b"])
        self.assertIn("no machine is called nowhere; there are",
                      self.cp("project", "nowhere:", status=1).stderr)

    def test_from_one_machine(self):
        self.build(LINE)
        near, far = self.names[1:]
        model = self.put(2, "out/model/weights", b"weights").parent
        self.rondo("cp", f"{far}:out/model", ".")
        self.assertEqual(contents(self.at(0, "model")), contents(model))
        self.assertEqual(self.sent(f"{far}:out/model", "model"), 0)
        self.assertFalse(self.at(1, "model").exists())
        self.cp(f"{far}:out/model", f"{near}:x")
        self.assertEqual([contents(self.at(host, "x")) for host in (0, 1)], [{}, contents(model)])
        self.cp(f"{far}:/run/home/out/model/weights", "all:w")
        self.assertCopied("w")
        self.assertIn(f"on {far}, cannot read /run/home/absent: No such file",
                      self.cp(f"{far}:absent", ".", status=2).stderr)

    def test_a_folder_goes_inside_another_unless_that_is_its_copy(self):
        self.build(PAIR)
        far = self.names[1]
        self.put(0, "model/README", b"model")
        self.put(0, "model/weights", b"weights")
        for name in ("README", "work/README"):
            os.utime(self.put(1, name, b"own"), (0, 0))
        for _ in range(2):
            for destination in ("work", "work/.", "work/..", "/run/home", "llama", "model"):
                self.cp("-r", "model", f"{far}:{destination}")
        self.cp("model/.", f"{far}:flat/")
        self.cp("model/README", "model/weights", f"{far}:both")
        copies = [f"{folder}/{name}" for folder in ("both", "flat", "llama", "model", "work/model")
                  for name in ("README", "weights")]
        self.assertCountEqual([name for name in files_in(self.at(1)) if name[0] != "."],
                              ["README", "work/README", *copies])
        self.assertEqual({self.at(1, name).read_text() for name in ("README", "work/README")},
                         {"own"})
        self.cp("model/weights", "all:work")
        self.assertCopied("model/weights", "work/weights")
        self.assertIn("only for your own home", self.cp("model", f"{far}:~bob", status=2).stderr)

    def test_no_spelling_gives_a_home_another_ones_keys(self):
        self.build(PAIR)
        self.put(0, "work/a", b"")
        for source, destination in (("work/..", "work/.."), ("~/.", "~/."), ("~/.", "all:"),
                                    ("~/.", f"{self.names[1]}:"), (f"{self.names[1]}:~/.", ".")):
            before = [contents(self.at(host, ".ssh/authorized_keys")) for host in self.hosts]
            copy = self.start(source, destination)
            self.assertIn("keys and settings", copy.communicate(timeout=120)[1])
            self.assertEqual([contents(self.at(host, ".ssh/authorized_keys"))
                              for host in self.hosts], before)
        self.assertFalse(self.at(1, ".ssh/id_ed25519").exists())

    def test_from_all_machines(self):
        self.build(LINE)
        for host in self.hosts:
            self.put(host, "logs/train.log", self.names[host].encode())
        self.assertIn("this machine's own files stay", self.cp("all:logs", "logs").stderr)
        self.assertCountEqual(files_in(self.at(0, "logs")),
                              ["train.log", *(f"{name}/train.log" for name in self.names[1:])])
        self.at(1, "logs/train.log").unlink()
        done = self.cp("--json", "all:logs/train.log", "got", status=1)
        self.assertIn(f"on {self.names[1]}, cannot read", done.stderr)
        self.assertEqual([copy["from"] for copy in json.loads(done.stdout)["copies"]],
                         self.names[::2])
        for name in self.names[::2]:
            self.assertEqual(self.at(0, f"got/{name}/train.log").read_text(), name)

    def test_a_place_in_the_home_is_in_each_machines_own(self):
        self.build(PAIR, accounts={1: Account(home=Path("/run/elsewhere"))})
        self.put(0, "project/src/a", b"a")
        file = " ".join(map(str, self.file))
        self.shell(0, f"cd project; rondo cp {file} . .; rondo cp {file} '~/project/src/a' '~/b'; "
                   f"rondo cp {file} src/a ~/c; rondo cp {file} src ~")
        self.at(0, "cluster.json").unlink()
        for host in self.hosts:
            self.assertEqual([name for name in files_in(self.lab.home(host)) if name[0] != "."],
                             ["b", "c", "project/src/a", "src/a"])

    def test_a_cluster_file_with_two_ranks_on_a_machine(self):
        self.build(PAIR)
        cluster = json.loads(self.at(0, "cluster.json").read_text())
        cluster["cables"].append({"ranks": [0, 2], "addresses": ["::1", "::1"]})
        self.put(0, "cluster.json", json.dumps(cluster).encode())
        self.put(0, "file", b"new")
        self.assertIn("is on 2 machines", self.cp("file", "copy").stdout)
        self.assertCopied("file", "copy")


class Ignoring(CopyCase):
    def copied(self, source):
        self.shell(1, "rm -rf copy")
        done = self.cp("--gitignore", source, f"{self.names[1]}:copy")
        self.assertEqual(done.stderr, "")
        return files_in(self.at(1, "copy"))

    def test_repositories(self):
        self.build(PAIR)
        self.shell(0, """git init -q repo; cd repo; mkdir -p src logs out/deep; git init -q inner
            printf '*.log\nout/\n' >.gitignore; echo '*.tmp' >inner/.gitignore
            echo private >>.git/info/exclude; ln -s out/deep latest
            touch src/new.py src/a.log src/tracked.log logs/1.log private out/deep/model
            touch inner/a.log inner/a.tmp; git add -f src/tracked.log
            git init -q --separate-git-dir .git/module module; touch module/b.log""")
        self.assertEqual(self.copied("repo"), [".gitignore", "inner/.gitignore", "inner/a.log",
                                               "latest", "module/b.log", "src/new.py",
                                               "src/tracked.log"])
        self.assertEqual(os.listdir(self.at(1, "copy/logs")), [])
        self.put(1, "copy/logs/written-by-the-job", b"")
        self.assertEqual(self.cp("--gitignore", "repo", f"{self.names[1]}:copy").stderr, "")
        self.assertEqual(self.copied("repo/src"), ["new.py", "tracked.log"])
        self.assertEqual(self.copied("repo/out/deep"), ["model"])
        self.as_root(0, "chown -R root /run/home/repo/.git")
        self.assertIn("dubious ownership", self.cp("--gitignore", "repo", "copy", status=2).stderr)

    def test_folders_that_are_no_repositories_and_a_machine_without_git(self):
        self.build(PAIR)
        self.shell(0, "mkdir -p top/a top/b; cd top; echo '*.log' >a/.gitignore; "
                   "touch a/1.log a/code b/1.log")
        self.assertEqual(self.copied("top"), ["a/.gitignore", "a/code", "b/1.log"])
        self.assertNothingIsLeft()
        self.as_root(0, "for git in /usr/bin/git /bin/git; do mount --bind /dev/null $git; done")
        self.assertEqual(self.copied("top/b"), ["1.log"])
        self.assertIn("cannot ask git what it ignores in top/a: git is not installed",
                      self.cp("--gitignore", "top", "copy", status=2).stderr)


if __name__ == "__main__":
    unittest.main()
