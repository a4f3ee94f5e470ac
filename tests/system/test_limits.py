"""Input past each limit of docs/reference/limits.md is refused, in little time and memory."""
import json
import unittest

from support import BIN, RONDO, SANITIZED, Case

# The cap on processor time only catches a refusal that waits for the work; bench/planning.py times
# the slowest ones. Sanitizers need room and time.
CAPS = "" if SANITIZED else "ulimit -v 1048576; ulimit -t 5;"


class Limits(Case):
    def capped(self, command, **options):
        return self.call("sh", "-c", f'{CAPS} exec "$0" "$@"', RONDO, *command.split(), **options)

    def refused(self, command, cause, **settings):
        with self.subTest(command[:80], **settings):
            self.assertIn(cause, self.capped(command, status=2, **settings).stderr)

    def test_topologies(self):
        for shape in ("ring:2097153", "hypercube:22", "torus:99999999999x99999999999"):
            self.refused(f"topology -t {shape}", "2097152")
        self.refused("topology -t full:8193", "33554432")
        self.refused("topology -t ring:4097 --write -", "4096")
        self.refused("paths -t ring:1025 0 1 --svg -", "1024")
        self.refused("paths -t hyperring:4611686018427387905 0 1", str(1 << 62))
        self.refused("paths -t full:2897 0 1", "4194304")

    def test_files(self):
        def sparse(name, size):
            with open(self.folder / name, "wb") as file:
                file.truncate(size + 1)
            return name

        big = sparse("big.json", 16 << 20)
        for command in (f"topology -t {big}", f"set {big}",
                        f"plan barrier -t ring:3 --profile {big}"):
            self.refused(command, "16777216 bytes")
        self.refused(f"verify barrier {sparse('big.csv', 512 << 20)} -t ring:3", "536870912 bytes")
        self.write("long.csv", "step,from,to,offset,bytes,action\n" + "0\n" * ((1 << 23) + 1))
        self.refused("verify barrier long.csv -t ring:3", "8388608 transfers")
        cable = {"ranks": [0, 4096], "addresses": ["a"] * 2}
        self.write("far.json", json.dumps({"cables": [cable]}))
        self.refused("topology -t far.json", "4095")
        self.write("many.json", json.dumps({"cables": [0] * 65537}))
        self.refused("topology -t many.json", "65536")
        self.write("slots", "localhost slots=4096\nlocalhost\n")
        for cause, settings in (("1048576 bytes", {"RONDO_HOSTFILE": sparse("hosts", 1 << 20)}),
                                ("4096 slots", {"RONDO_HOSTFILE": "slots"}),
                                ("65536 bytes", {"RONDO_SECRET_FILE": sparse("secret", 1 << 16)})):
            self.refused("bench barrier", cause, RONDO_RANK=0, **settings)

    def test_files_of_many_small_values(self):
        for item, count, limits in (("{}", 5 << 20, (1 << 20, 3 << 20, 1 << 20)),
                                    ("0", 7 << 20, (1 << 20, 3 << 20, 6 << 20))):
            self.write("many.json", '{"cables":[' + ",".join([item] * count) + "]}")
            for command, limit in zip(("topology -t", "plan barrier -t ring:3 --profile", "set"),
                                      limits):
                self.refused(f"{command} many.json", f"the limit of {limit} JSON")

    def test_the_largest_cluster_file_opens_or_says_that_memory_ran_out(self):
        self.write("full.json", json.dumps({"hosts": ["a,[{"] * 4096, "cables": [
            {"ranks": [n % 4096, (n + 1 + n // 4096) % 4096], "addresses": ["a", "b"],
             "rate": "1Gbit", "comment": '"{[\\'} for n in range(65536)]}))
        self.assertIn("65536", self.capped("topology -t full.json").stdout[:200])
        if not SANITIZED:
            done = self.call("sh", "-c", 'ulimit -v 50000; exec "$0" topology full.json', RONDO,
                             status=1)
            self.assertIn("out of memory while reading full.json", done.stderr)

    def test_jobs(self):
        self.refused("run -n 1025 -- true", "1024")
        self.refused("run -t torus:33x33 -- true", "1024")
        self.refused("bench barrier", "10ms", RONDO_RANK=0, RONDO_FAILURE_TIMEOUT="9ms")

    def test_a_trace_that_is_cut_short_is_an_error(self):
        self.rondo("run", "-n", 1, BIN / "rank-long_trace")

    def test_plans(self):
        for options, cause in (("--bytes 17TiB", "17592186044416"), ("--bytes 8193TiB", "8192TiB"),
                               ("--latency 2e9s", "1e9"), ("--bandwidth 2e18", "1e18"),
                               ("--bytes " + ",".join(map(str, range(1, 258))), "256")):
            self.refused(f"plan broadcast -t ring:4 --bytes 8 {options}", cause)
        for command, cause in (("alltoall -t ring:4097", "4096"),
                               ("allgather -t line:2000000", "limits"),
                               ("allreduce -t mesh:50x50 -a breadth-first", "8388608"),
                               ("allgather -t mesh:53x53 -a breadth-first", "8388608"),
                               ("broadcast -t ring:4097 -a knomial:2", "4096"),
                               ("broadcast -t ring:4097 -a trees", "4096"),
                               ("allreduce -t line:1025 -a trees", "1024"),
                               ("allgather -t line:129 -a trees", "128"),
                               ("broadcast -t full:258 -a tree --goal out", "256"),
                               ("broadcast -t " + ",".join(["ring:3"] * 33), "32")):
            self.refused(f"plan {command} --bytes 8", cause)
        self.write("uneven.json", json.dumps({"cables": [
            {"ranks": [n, n + 1], "addresses": ["a", "b"], "rate": f"{1 + n % 2}Gbit"}
            for n in range(2048)]}))
        self.refused("plan broadcast -t uneven.json -a trees --bytes 8", "4194304")
        self.refused("plan barrier -t ring:1025 -a flood", "1024")
        self.refused("plan barrier -n 4097 -a dissemination", "4096")
        self.refused("simulate allgather -t torus:64x64 --bytes 1MiB", "8388608")

    def test_a_refusal_leaves_the_output_file_alone(self):
        self.write("kept", "old")
        for command in ("plan broadcast -t ring:1025 --bytes 8 --svg",
                        "plan allgather -t torus:64x64 --transfers",
                        "simulate allgather -t torus:64x64 --trace", "paths -t ring:1025 0 1 --svg",
                        "elect peterson -n 129 --svg", "survey -n 4097 --svg"):
            self.refused(f"{command} kept", "")
            self.refused(f"{command} new", "")
        self.assertEqual([(path.name, path.read_text()) for path in self.folder.iterdir()],
                         [("kept", "old")])

    def test_a_line_splits_no_blocks_and_is_not_charged_for_it(self):
        self.assertRefused("plan allreduce -t line:1200 -a breadth-first --bytes 8 --svg -".split(),
                           "a picture")

    def test_the_largest_buffer_costs_no_more_to_prove(self):
        for options in ("broadcast -t ring:8 -a ring", "allgather -t ring:8 -a ring",
                        "allreduce -t ring:1"):
            self.assertIn("yes", self.capped(f"plan {options} --bytes 16TiB").stdout)

    @unittest.skipIf(SANITIZED, "it would take a minute")
    def test_a_plan_that_is_cut_too_finely_to_prove_at_once(self):
        plan = self.rondo_json("plan", "allgather", "-t", "mesh:13x13x13", "-a", "breadth-first")
        self.assertTrue(plan["verified"])

    def test_elections(self):
        for command, cause in (("peterson -n 16777217", "16777216"),
                               ("peterson --ring pieces:9999x9999", "16777216"),
                               ("chang-roberts -n 100000 --ring descending", "random ring"),
                               ("franklin -n 16777216 --runs 65", "1073741824"),
                               ("le-lann --ring pieces:99x99 --runs 200000", "1073741824"),
                               ("le-lann -n 2000 --runs 500000", "2^37"),
                               ("le-lann -n 32769", "32768"),
                               ("peterson -n 513 --time-n --goal D", "512"),
                               ("peterson -n 12 --every-ring", "16777216"),
                               ("peterson -n 33 --every-order", "32"),
                               ("franklin -n 11 --every-order", "10 nodes"),
                               ("franklin -n 8 --every-ring --every-order", "2^25"),
                               ("pure-attrition -n 9 --every-order", "2^25"),
                               ("peterson -n 129 --svg -", "128")):
            self.refused(f"elect {command}", cause)
        self.refused("survey -n 4097", "4096")
        self.refused("survey -n 4096 --runs 262145", "1073741824")
        self.refused("set peterson -n 9", "8")
        self.refused("bound known-size 10", "9")


if __name__ == "__main__":
    unittest.main()
