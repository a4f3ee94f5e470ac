"""rondo launch --sync spares the files that jobs have written on each machine, and no others."""
import struct
import subprocess
import time
import unittest

from copying import CopyCase
from remote import LINE, RemoteCase, await_line, by_label
from side_by_side import load_tests  # noqa: F401

PAIR = [(0, 1)]
JOBS = ".local/state/rondo/jobs-1"
ROW = struct.Struct("4Q")  # start, end, boot and uptime
MOST_ROWS = 4096
SAVE = "echo rank $RANK >state"


class Sparing(RemoteCase):
    def begin(self, ends=PAIR):
        self.build(ends, lan=False)
        self.rondo_launch = f"rondo launch -t {self.file[1]}"
        for host in range(self.lab.hosts):
            self.by_hand(host, "mkdir project", folder=".")

    def by_hand(self, host, script, folder="project"):
        time.sleep(0.03)  # a tick of the clock that stamps files
        subprocess.run(self.lab.as_user(host, ["sh", "-ec", f"cd {folder}; {script}"]), check=True)

    def start(self, line):
        return self.lab.type_in(["sh", "-ec", f"cd project; {line}"], stdin=subprocess.PIPE)

    def type(self, line, status=0):
        return self.finish(self.start(line), status)

    def job(self, script):
        self.type(f"{self.rondo_launch} --no-check sh -ec '{script}'")

    def long_job(self, script):
        job = self.start(f"exec {self.rondo_launch} sh -ec '{script}; echo ready; sleep 600'")
        for _ in range(self.lab.hosts):
            await_line(job, job.stdout, "ready")
        return job

    def sync(self, options=""):
        return self.type(f"{self.rondo_launch} {options} --sync true").stderr

    def read(self, host, name):
        return (self.lab.home(host) / "project" / name).read_text().strip()

    def rows(self):
        return list(ROW.iter_unpack((self.lab.home(1) / JOBS).read_bytes()))

    def write_rows(self, rows):
        (self.lab.home(1) / JOBS).write_bytes(b"".join(ROW.pack(*row) for row in rows))

    def test_each_rank_resumes_from_its_own_files(self):
        self.begin(LINE)
        self.job(f"{SAVE}; echo same >equal; ln -s rank$RANK latest; seq $RANK 99999 >log;"
                 "echo $RANK >old; touch -d 2001-01-01 old; [ $RANK != 0 ] || echo 0 >only")
        self.by_hand(1, "chmod 600 state")
        for version in ("one", "two"):
            self.by_hand(0, f"echo 'echo {version} $(cat state old only) $(readlink latest)' >go")
            done = self.type(f"{self.rondo_launch} --sync sh go")
            self.assertEqual(by_label(done.stdout),
                             {str(r): [f"{version} rank {r} {r} 0 rank{r}"] for r in range(3)})
            self.assertRegex(done.stderr, r"sent \d\d B of changes")
            self.assertIn(f"on {self.names[1]}, {self.names[2]}: latest, log, old and 1 more\n",
                          done.stderr)
        self.by_hand(0, "echo other >equal")
        self.sync()
        self.assertEqual(self.read(1, "equal"), "same")

        self.type(done.stderr.split("all the same: ")[1].replace("PATH", "state"))
        self.assertEqual(self.read(2, "state"), "rank 0")
        self.by_hand(0, "echo edited >state")
        self.sync()
        self.assertEqual(self.read(2, "state"), "edited")

    def test_what_changed_outside_a_job_is_replaced(self):
        self.begin()
        for version in ("with no record", "between jobs"):
            self.by_hand(0, f"echo {version} >script")
            self.by_hand(1, "echo cloned >script")
            self.assertNotIn("left alone", self.sync())
            self.assertEqual(self.read(1, "script"), version)

    def test_edits_arrive_while_a_job_runs(self):
        self.begin()
        self.long_job(SAVE)
        self.by_hand(0, "echo 0 >copied")
        self.type(f"rondo cp -t {self.file[1]} copied copied")
        for version in "123":
            self.by_hand(0, f"echo {version} | tee copied >synced; ln -sfn {version} link")
            self.assertIn(f"on {self.names[1]}: state\n", self.sync())
            self.assertEqual([self.read(1, name) for name in ("copied", "synced", "state")],
                             [version, version, "rank 1"])
        self.job("echo $RANK >synced")
        self.assertIn(": state, synced\n", self.sync())

    def test_the_checks_advise_cp_for_a_script_that_a_job_wrote(self):
        self.begin()
        self.job("echo echo made >made.sh")
        for options in ("", "--sync"):
            self.by_hand(0, f"echo 'echo edited{options}' >made.sh")
            line = f"{self.rondo_launch} {options} sh made.sh"
            errors = self.type(line, status=1).stderr
            mend = f"rondo cp -t {self.file[1]} made.sh made.sh"
            self.assertIn(f"To mend that, run:\n    {mend}\n--sync leaves alone", errors)
            self.type(mend)
            self.assertEqual(self.type(line).stdout.count(f"edited{options}\n"), 2)
            self.job("echo >>made.sh")

    def test_a_link_stays_where_the_source_has_a_folder(self):
        self.begin()
        self.job("if [ $RANK = 0 ]; then mkdir out; echo 0 >out/a; else ln -s gone out; fi")
        self.assertIn(": out\n", self.sync())
        self.assertTrue((self.lab.home(1) / "project/out").is_symlink())

    def test_machines_that_share_a_home(self):
        self.begin(LINE)
        self.as_root(2, f"mount --bind {self.lab.home(1)} /run/home")
        self.long_job("[ $RANK = 1 ] || echo $RANK >state")
        for version in "123":
            self.by_hand(0, f"echo {version} >script")
            self.assertIn(": state\n", self.sync())
            self.assertEqual([self.read(1, "script"), self.read(1, "state")], [version, "2"])

    def test_a_crash_and_a_clock_that_was_set_back(self):
        self.begin()
        job = self.long_job(SAVE)
        self.lab.crash(1)
        self.lab.crash(0)
        job.wait()
        (start, end, *rest), = self.rows()
        self.assertEqual(end, 0)
        self.write_rows([(start + 10**9, end, *rest)])  # as if the clock had then been ahead
        self.sync()
        self.assertEqual(self.read(1, "state"), "rank 1")
        time.sleep(1)
        self.by_hand(1, "echo by hand >state")
        self.sync()
        self.assertEqual(self.read(1, "state"), "rank 0")

    def test_a_full_record_forgets_no_job(self):
        self.begin()
        self.job(SAVE)
        (first,) = self.rows()
        self.write_rows([first, *((first[1] + i, first[1] + i, 0, 0) for i in range(1, MOST_ROWS))])
        for _ in range(2):
            self.assertIn(": state\n", self.sync())
        self.assertEqual(len(self.rows()), MOST_ROWS)

    def test_the_launchers_variables_do_not_hide_the_record(self):
        self.begin()
        self.job(SAVE)
        self.by_hand(1, "mkdir other; ln -s ../project other/project", folder=".")
        self.assertIn(": state\n", self.sync("--no-check -x HOME=/run/home/other"))

    def test_without_a_place_for_the_record_only_sync_is_refused(self):
        self.begin()
        self.by_hand(1, "touch .local", folder=".")
        self.job(SAVE)
        self.assertIn("--sync cannot tell which files a job wrote",
                      self.type(f"{self.rondo_launch} --sync true", status=1).stderr)
        self.assertEqual(self.read(1, "state"), "rank 1")
        self.type(f"rondo cp -t {self.file[1]} --gitignore . .")
        self.assertEqual(self.read(1, "state"), "rank 0")


class Racing(CopyCase):
    def test_a_file_that_is_written_during_the_copy_is_not_replaced(self):
        self.build(PAIR)
        self.put(0, "project/state", b"rank 0")
        self.put(1, "project/state", b"old")
        self.set_fault(1, "pwrite", 0, "pause")
        line = f"cd project; rondo launch -t {self.file[1]} --sync true"
        sync = self.lab.type_in(["sh", "-ec", line], self.preload)
        self.assertTrue(self.is_paused(1, sync))
        self.at(1, "project/state").write_bytes(b"rank 1")
        self.clear_faults()
        self.assertIn("state changed on this machine during", self.finish(sync, 1).stderr)
        self.assertEqual(self.at(1, "project/state").read_bytes(), b"rank 1")


if __name__ == "__main__":
    unittest.main()
