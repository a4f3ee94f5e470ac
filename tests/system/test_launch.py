"""rondo launch starts a job on hosts that have no addresses, through real ssh."""
import json
import signal
import unittest
from pathlib import Path

from remote import LINE, RemoteCase, by_label
from side_by_side import load_tests  # noqa: F401


class Starting(RemoteCase):
    def test_arguments_variables_and_streams(self):
        self.build(LINE, lan=False)
        for host in range(3):
            (self.lab.home(host) / "a folder").mkdir()
        (self.lab.home(1) / ".ssh/rc").write_text("echo Welcome; printf 'no newline'")
        words = ["two words", "it's", '"$HOME" `id` $(id) ; * \\', "", "%h", "-x", "é"]
        script = ('printf "<%s>\\n" "$@" "$PWD" "$A" "$B" "$C" "$RONDO_LATENCY" "$RONDO_HOSTFILE" '
                  '"$RONDO_RANK $RANK $WORLD_SIZE $(hostname)" "$(wc -c)"; '
                  'head -c 200000 /dev/zero | tr "\\0" x >&2; echo >&2; printf end >&2')
        process = self.lab.type_in(
            ["env", "--chdir=a folder", "rondo", "launch", *self.file, "-x", "A", "-x", "B=b c",
             "--", "sh", "-c", script, "sh", *words],
            {"A": "a'", "C": "c", "RONDO_LATENCY": "5us", "RONDO_HOSTFILE": "old"}, stdin=-1)
        done = self.finish(process, text="y" * 300000)
        self.assertEqual(by_label(done.stdout), {str(rank): [f"<{text}>" for text in [
            *words, "/run/home/a folder", "a'", "b c", "c", "5us", "",
            f"{rank} {rank} 3 {self.names[rank]}", 0 if rank else 300000]] for rank in range(3)})
        for lines in by_label(done.stderr).values():
            self.assertEqual("".join(lines), "x" * 200000 + "end")
        self.assertNothingIsLeft()

    def test_ranks_get_the_launchers_variables_but_for_each_machines_own(self):
        self.build(LINE[:1], lan=False,
                   sshd_settings=["SetEnv HF_HOME=old CUDA_VISIBLE_DEVICES=7 ONLY_THERE=1"])
        self.as_root(0, "mkdir -m 777 /run/scratch")
        here = {"HF_HOME": "/models", "HF_TOKEN": "secret", "HIP_VISIBLE_DEVICES": "1",
                "CUDA_VISIBLE_DEVICES": "0", "TMPDIR": "/run/scratch", "USER": "ann",
                "SSH_AUTH_SOCK": "/gone", "DISPLAY": ":0", "SLURM_PROCID": "0"}
        lines = by_label(self.rondo("launch", *self.file, "-x", "DISPLAY", "env", **here).stdout)
        first, second = (dict(line.split("=", 1) for line in lines[rank]) for rank in "01")
        self.assertEqual({name: first[name] for name in here}, here)
        self.assertEqual({name: second.get(name) for name in [*here, "ONLY_THERE"]},
                         {**here, "CUDA_VISIBLE_DEVICES": "7", "TMPDIR": None, "USER": "user",
                          "SSH_AUTH_SOCK": None, "SLURM_PROCID": None, "ONLY_THERE": "1"})

    def test_the_secret_is_fresh_and_on_no_command_line(self):
        self.build(LINE[:1], lan=False)
        secrets = set()
        for _ in range(2):
            job = self.lab.type_in(["rondo", "launch", *self.file, "--no-label", "sh", "-c",
                                    "echo $RONDO_SECRET; exec sleep 600"], {"RONDO_SECRET": "old"})
            secret = job.stdout.readline().strip()
            self.assertEqual(job.stdout.readline().strip(), secret)
            self.assertRegex(secret, "^[0-9a-f]{64}$")
            lines = [Path(f"/proc/{pid}/cmdline").read_text()
                     for host in (0, 1) for pid in self.lab.processes(host)]
            self.assertIn("sleep\0" "600\0", lines)
            self.assertNotIn(secret, "".join(lines))
            secrets.add(secret)
            job.terminate()
            self.finish(job, 128 + signal.SIGTERM)
        self.assertEqual(len(secrets), 2)

    def test_a_file_with_routed_addresses_from_a_machine_outside_it(self):
        self.build([], hosts=3)
        (self.lab.home(0) / "lan.json").write_text(json.dumps({"cables": [
            {"ranks": [0, 1], "addresses": [self.lab.lan_address(host) for host in (2, 1)]}]}))
        done = self.rondo("launch", "-t", "lan.json", "hostname")
        self.assertEqual(by_label(done.stdout), {"0": [self.names[2]], "1": [self.names[1]]})
        self.assertIn("this machine is not in the cluster file",
                      self.rondo("cp", "-t", "lan.json", "lan.json", "copy", status=1).stderr)

    def test_bad_options(self):
        self.build([])
        for words, cause in ((["true"], "say how many ranks"),
                             (["-n", 2], "usage"),
                             (["-n", 1025, "true"], "from 1 to 1024"),
                             (["-n", 3, "--per-host", 2, "true"], "a multiple"),
                             (["-t", "ring:4", "true"], "-t takes a cluster file"),
                             (["-t", "none.json", "true"], "none.json"),
                             ([*self.file, "-n", 2, "true"], "-n asks for 2"),
                             (["-n", 2, "--hosts", "-oProxyCommand=id", "true"],
                              "not a valid host name"),
                             (["-n", 2, "--replace", "nccl,none", "true"], "not 'nccl,none'"),
                             (["-n", 2, "-x", "RONDO_REPLACE=all", "true"], "nccl or none"),
                             (["-n", 2, "-x", "UNSET", "true"], "not set here")):
            self.assertIn(cause, self.rondo("launch", *words, status=2).stderr)


if __name__ == "__main__":
    unittest.main()
