"""A job of rondo launch outlives its logins: pulled cables, killed ssh and restarted machines."""
import os
import signal
import subprocess
import time
import unittest
from contextlib import suppress
from pathlib import Path

from remote import LINE, PYTHON, RING, WAIT, RemoteCase, await_line, by_label, disturb_ring
from side_by_side import load_tests  # noqa: F401
from ssh_lab import make_key

STRICT = {"RONDO_SSH": "ssh -o StrictHostKeyChecking=yes"}
COUNT = "echo ready; n=0; until [ -e stop ]; do n=$((n+1)); echo $n; sleep 0.01; done; echo end $n"

# Fits a line by gradient descent, in whole numbers so that any sharing of the points gives the
# same model. It goes on until told to stop, and reports the members and cables of each view.
TRAINING = """
import os, sys, time
from array import array

POINTS = [(x, 7000 * x - 3000 + x * x % 11) for x in range(-20, 20)]

def gradient(state, points):
    errors = [(state[1] * x + state[2] - y, x) for x, y in points]
    return array("q", [sum(e * x for e, x in errors), sum(e for e, _ in errors)])

def descend(state, slope):
    return array("q", [state[0] + 1, state[1] - slope[0] // 400000, state[2] - slope[1] // 9000])

def share(state):
    furthest, copy = array("q", [state[0] * comm.size + comm.rank]), state[:]
    comm.allreduce(furthest, op="max")
    comm.broadcast(copy, root=furthest[0] % comm.size)
    return copy

state = array("q", [0, 0, 0])
if len(sys.argv) > 1:
    while state[0] < int(sys.argv[1]):
        state = descend(state, gradient(state, POINTS))
    sys.exit(print("model", *state))

import rondo
comm, view, is_shared, stops = rondo.init(), None, False, array("q", [0])
print("ready")
while not stops[0]:
    try:
        if not is_shared:
            state, is_shared = share(state), True
        slope = gradient(state, POINTS[comm.rank::comm.size])
        comm.allreduce(slope)
        state = descend(state, slope)
        is_shared = not comm.grow().joined
        if is_shared:
            flag = array("q", [os.path.exists("stop")])
            comm.allreduce(flag)
            stops = flag
        if view != (view := (comm.size, len(comm.topology.cables))):
            print("view", *view)
        time.sleep(0.03)
    except rondo.PeerFailedError:
        comm.recover()
        is_shared = False
print("model", *state)
"""


class Relogin(RemoteCase):
    def stop(self, *hosts):
        for host in hosts:
            (self.lab.home(host) / "stop").touch()

    def programs(self, host):
        """By process, but for sshd, which lingers if its cable is out."""
        names = {}
        for pid in self.lab.processes(host):
            with suppress(OSError):
                names[pid] = Path(f"/proc/{pid}/comm").read_text().strip()
        return {pid: name for pid, name in names.items() if not name.startswith("sshd")}

    def kill_ssh(self):
        for pid, name in self.programs(0).items():
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL if name == "ssh" else 0)

    def test_no_output_is_lost_or_repeated_and_host_keys_need_no_new_trust(self):
        self.build(RING, lan=False)
        self.rondo("launch", *self.file, "true")
        known = (self.lab.home(0) / ".ssh/known_hosts").read_text()
        job = self.lab.type_in(["rondo", "launch", *self.file, "sh", "-c", COUNT], STRICT)
        output = "".join(await_line(job, job.stdout, "ready") for _ in range(4))
        self.lab.set_cable(0, "down")
        await_line(job, job.stderr, f"{self.names[1]} is reached again, from {self.names[2]}")
        self.kill_ssh()
        await_line(job, job.stderr, f"{self.names[1]} is reached again")
        self.stop(0, 1, 2, 3)
        for lines in by_label(output + job.stdout.read()).values():
            last = int(lines[-1].removeprefix("end "))
            self.assertEqual(lines[:-1], ["ready", *map(str, range(1, last + 1))])
        self.finish(job)
        self.assertEqual((self.lab.home(0) / ".ssh/known_hosts").read_text(), known)
        self.until(lambda: not any(map(self.programs, range(4))), seconds=25)

    def test_input_and_the_goodbye_of_a_killed_launcher_take_the_new_way(self):
        self.build(LINE[:1], lan=False)
        cluster = self.lab.home(0) / "cluster.json"
        cluster.write_text(cluster.read_text().replace("[0, 1]", "[1, 0]"))
        job = self.launch(*self.file, "sh", "-c", "echo ready; cat; sleep 600", ranks=2,
                          stdin=subprocess.PIPE)
        for word in ("one", "two", "three"):
            self.kill_ssh()
            print(word, file=job.stdin, flush=True)
            self.assertEqual(job.stdout.readline(), f"[0] {word}\n")
        job.kill()
        self.until(lambda: not self.lab.processes(1), seconds=25)  # sooner than by silence

    def test_with_a_lan_a_machine_outlives_the_one_that_led_to_it(self):
        self.build(LINE)
        job = self.launch(*self.file, "--keep-going", "sh", "-c",
                          f"trap 'echo alive; exit' USR1; {WAIT}", ranks=3)
        self.lab.crash(1)
        await_line(job, job.stderr, f"rank 1 on {self.names[1]} was lost")
        job.send_signal(signal.SIGUSR1)
        self.assertEqual(by_label(self.finish(job, 1).stdout), {"0": ["alive"], "2": ["alive"]})

    def test_a_machine_with_no_way_left_is_named_and_ends_its_own_rank(self):
        self.build(LINE[:1], lan=False)
        job = self.launch(*self.file, "sh", "-c", f"trap 'touch saved; exit' TERM; {WAIT}", ranks=2)
        self.lab.set_cable(0, "down")
        errors = self.finish(job, 1).stderr
        self.assertIn(f"{self.names[1]} is lost, since no route leads to it", errors)
        self.assertIn(f"rank 1 on {self.names[1]} was lost", errors)
        self.until((self.lab.home(1) / "saved").exists)

    def test_a_restarted_machine_gets_its_ranks_back_at_new_addresses_but_a_stranger_does_not(self):
        self.build(LINE[:1], lan=False)
        self.rondo("launch", "-n", 2, "true")
        script = "echo ready $RONDO_REJOIN; until [ -e stop ]; do sleep 0.1; done"
        job = self.launch("-n", 4, "--per-host", 2, "--restarts", 4, "sh", "-c", script, ranks=4)
        self.lab.power_off(1)
        self.lab.ip(1, "link", "set", self.lab.port[0, 1], "address", "02:00:00:00:01:01")
        self.lab.power_on(1)
        for _ in range(2):
            await_line(job, job.stdout, "ready 1")
        self.lab.power_off(1)
        key = Path(f"{self.lab.home(1)}.key")
        key.unlink()
        make_key(key)
        self.lab.power_on(1)
        await_line(job, job.stderr, "HOST IDENTIFICATION HAS CHANGED")
        self.stop(0)
        self.assertNotIn("ready", self.finish(job, 1).stdout)

    def test_a_pause_outlasts_a_cut(self):
        self.build(RING, lan=False)
        job = self.launch(*self.file, "sh", "-c", f"trap 'exit 0' USR1; {WAIT}", ranks=4)
        self.lab.set_cable(0, "down")
        job.send_signal(signal.SIGTSTP)
        self.until(lambda: ") T" in Path(f"/proc/{job.pid}/stat").read_text())
        self.kill_ssh()
        time.sleep(32)  # longer than an agent bears with a launcher that is not paused
        job.send_signal(signal.SIGCONT)
        job.send_signal(signal.SIGUSR1)
        self.finish(job)

    def test_a_rank_starts_again_only_once_its_old_process_has_ended(self):
        self.build(LINE[:1], lan=False)
        script = ("mkdir alone || exit; echo ready $RONDO_REJOIN;"
                  "trap 'sleep 5; rmdir alone; exit' TERM; until [ -e stop ]; do sleep 0.1; done")
        job = self.launch(*self.file, "--restarts", 1, "sh", "-c", script, ranks=2)
        self.lab.set_cable(0, "down")
        await_line(job, job.stderr, "was lost")
        self.lab.set_cable(0, "up")
        await_line(job, job.stdout, "[1] ready 1")
        self.stop(0, 1)
        self.finish(job)

    def test_training_outlasts_every_cable_and_a_restart(self):
        self.build(RING, lan=False)
        job = self.lab.type_in(["rondo", "launch", "-n", 4, "--restarts", 1, *PYTHON, "-c",
                                TRAINING], {"RONDO_FAILURE_TIMEOUT": "3s"})
        disturb_ring(self.lab, job)
        models = [line[4:] for line in job.stdout if "model" in line]
        self.assertIn("has its machine back; starting it again", self.finish(job).stderr)
        alone = subprocess.check_output([*PYTHON, "-c", TRAINING, models[0].split()[1]], text=True)
        self.assertEqual(models, [alone] * 4)


if __name__ == "__main__":
    unittest.main()
