"""Launchers inside each other, and ranks that they put on the wrong machine.

Open MPI and Hydra are the real ones. torchrun and Slurm are scripts that set the variables, and
leave the ancestors, that torch 2.13 and Slurm 22.05 do.
"""
import itertools
import json
import re
import sys
import unittest

from jobs import INVALID, MISMATCH, OK, SCENARIO, JobCase, free_ports
from support import BIN, RONDO, SOURCE

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402

SUM = BIN / "example-allreduce"
ONE, THREE = "1 ranks, whose numbers add up to 0\n", "3 ranks, whose numbers add up to 3\n"
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]

# Each takes the number of ranks, and then the program.
TORCHRUN = """n=$1; shift
for ((r = 0; r < n; r++)); do
  RANK=$r WORLD_SIZE=$n LOCAL_WORLD_SIZE=$n MASTER_PORT=29500 TORCHELASTIC_RUN_ID=$$ "$@" &
done; wait"""
RANK_ONLY = """n=$1; shift
for ((r = 0; r < n; r++)); do RANK=$r WORLD_SIZE=$n "$@" & done; wait"""
# Slurm's daemon is no descendant of srun, and has none of its variables, but hands them all on.
DAEMON = """daemon() {
  export -p > saved$$
  tasks='for ((r = 0; r < $1; r++)); do (. ./$0; SLURM_PROCID=$r exec "${@:2}") & done; wait'
  orphaned='until [ -e go$1 ]; do sleep 0.01; done; exec -a "slurmstepd: [$0]" bash -c "${@:2}"'
  { (env -i PATH="$PATH" bash -c "$orphaned" "$1" $$ "$tasks" saved$$ "${@:2}" &); : > go$$; } | cat
}
"""
SRUN = DAEMON + """export SLURM_JOB_ID=${SLURM_JOB_ID:-$$} SLURM_STEP_ID=$$ SLURM_NTASKS=$1
export SLURM_STEP_NUM_TASKS=$1 SLURM_STEP_NUM_NODES=${NODES:-1}
daemon 7.0 "$@" """
SBATCH = DAEMON + """export SLURM_JOB_ID=$$ ENVIRONMENT=BATCH
daemon 8.batch 1 "$@" """
FIRST_ONLY = ["sh", "-c", 'mkdir first 2>/dev/null || exit 0; "$@"', "sh"]


def script(text, *words):
    return ["bash", "-c", text, "bash", *words]


LAUNCHERS = {"mpirun": lambda n: [*MPIRUN, "-n", n],
             "hydra": lambda n: ["mpiexec.hydra", "-launcher", "fork", "-rmk", "user", "-n", n],
             "torchrun": lambda n: script(TORCHRUN, n),
             "srun": lambda n: script(SRUN, n),
             "run": lambda n: [RONDO, "run", "-n", n, "--"]}
mpirun, hydra, torchrun, srun, run = LAUNCHERS.values()


class Nesting(JobCase):
    # Open MPI is kept from asking a Slurm that is not there.
    settings = {"RONDO_CONNECT_TIMEOUT": "20s", "OMPI_MCA_ras": "^slurm", "OMPI_MCA_plm": "^slurm"}

    def assertPrints(self, words, output, **settings):
        done = self.call(*words, **settings)
        self.assertEqual(done.stdout, output, done.stderr)

    def test_the_innermost_counts(self):
        for outer, inner in itertools.product(LAUNCHERS, repeat=2):
            if (outer, inner) != ("mpirun", "mpirun"):  # which Open MPI refuses
                with self.subTest(f"{inner} inside {outer}"):
                    self.assertPrints([*LAUNCHERS[outer](1), *LAUNCHERS[inner](3), SUM], THREE)

    def test_a_script_that_sets_only_rank_and_size(self):
        self.assertPrints([*run(1), *script(RANK_ONLY, 3), SUM], THREE)
        self.assertPrints([*run(2), *FIRST_ONLY, *script(RANK_ONLY, 3), SUM], THREE)
        self.assertPrints([*script(RANK_ONLY, 2), *run(3), SUM], 2 * THREE)
        self.assertPrints([*run(3), "env", "RANK=0", "WORLD_SIZE=1", SUM], THREE)

    def test_three_deep_and_through_a_shell(self):
        self.assertPrints([*torchrun(1), *hydra(1), *torchrun(3), "sh", "-c", f"{SUM}; :"], THREE)
        self.assertPrints([*srun(1), *torchrun(1), *srun(3), "sh", "-c", f"{SUM}; :"], THREE)

    def test_each_outer_rank_starts_a_job_of_its_own(self):
        self.assertPrints([*srun(2), *torchrun(3), SUM], 2 * THREE, NODES=2)
        self.assertPrints([*run(2), *hydra(3), SUM], 2 * THREE)
        self.assertPrints([*hydra(2), *torchrun(1), SUM], 2 * ONE)

    def test_a_batch_job_forgets_the_rank_that_submitted_it(self):
        for outer in (srun, hydra, torchrun):
            self.assertPrints([*outer(2), *FIRST_ONLY, *script(SBATCH), SUM], ONE)
            (self.folder / "first").rmdir()
        self.assertPrints([*srun(2), *FIRST_ONLY, *script(SBATCH), *srun(3), SUM], THREE)

    def test_the_same_where_ancestors_show_nothing(self):
        step = {"SLURM_JOB_ID": 3, "SLURM_STEP_ID": 0, "SLURM_PROCID": 0, "SLURM_NTASKS": 2,
                "SLURM_STEP_NUM_TASKS": 2, "SLURM_GTIDS": 0, "SLURM_NNODES": 1}
        for nodes in (1, 2):
            self.assertPrints([SUM], ONE, **step, SLURM_STEP_NUM_NODES=nodes, ENVIRONMENT="BATCH")
        torch = {"RANK": 0, "WORLD_SIZE": 1, "TORCHELASTIC_RUN_ID": "none"}
        self.assertReports([self.start("plain", **torch, PMI_RANK=0, PMI_SIZE=3)], INVALID,
                           "nothing shows which")

    def test_variables_set_by_hand(self):
        reverse = ["sh", "-c", 'RONDO_RANK=$((2 - PMI_RANK)) exec "$0"', SUM]
        self.assertPrints([*hydra(3), *reverse], THREE)
        self.assertPrints([*hydra(3), SUM], THREE, RONDO_RANK=0)
        self.assertPrints([*srun(3), SUM], THREE, RANK=0, WORLD_SIZE=1)
        self.assertPrints([*hydra(3), "env", "RANK=0", "WORLD_SIZE=1", SUM], THREE)

    def test_a_launcher_of_one_only_carries_a_rank_to_its_machine(self):
        self.assertPrints([*run(3), *srun(1), SUM], THREE)

    def test_launchers_that_cannot_be_read(self):
        for outer in ([], hydra(1), torchrun(1)):
            refusals = self.call(*outer, *hydra(3), "-pmi-port", SCENARIO, "plain").stdout
            self.assertEqual(refusals.count("RONDO_RANK=$PMI_ID"), 3, refusals)
        by_hand = ["sh", "-c", 'RONDO_RANK=$PMI_ID RONDO_SIZE=3 exec "$0"', SUM]
        self.assertPrints([*hydra(3), "-pmi-port", *by_hand], THREE)
        for name in ("PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK",
                     "FLUX_TASK_RANK", "JSM_NAMESPACE_RANK", "PALS_RANKID", "MLX_RANK"):
            self.assertReports([self.start("plain", **{name: 0})], INVALID, f"RONDO_RANK=${name}")
            self.assertRefused(["bench", "barrier", "-n", 2], name, **{name: 0})
        inside = self.call(*hydra(1), *script('PMIX_RANK=0 "$@"; :'), SCENARIO, "plain")
        self.assertIn("a PMIx launcher", inside.stdout)

    def test_an_mpi_program_started_alone_has_no_launcher(self):
        self.assertPrints([SUM], ONE, PMIX_RANK=0, OMPI_MCA_ess="singleton")

    def test_a_size_that_contradicts_the_launcher(self):
        bench = [RONDO, "bench", "barrier", "--iterations", 1, "-n"]
        for launcher, ranks in ((srun, 1), (torchrun, 2)):
            done = self.call(*launcher(ranks), *bench, 4)
            self.assertEqual((done.stdout, done.stderr.count("asks for 4 ranks")), ("", ranks))
        self.assertRefused([*bench[1:], 4], "rank 0 of 1", RONDO_RANK=0, RONDO_SIZE=1)
        self.assertIn("srun started 1", self.call(*srun(1), SUM, RONDO_SIZE=4).stderr)
        self.assertIn("2 ranks", self.call(*srun(2), *bench, 2).stdout)

    def test_a_rank_of_an_earlier_job_is_turned_away(self):
        shared = {"RONDO_HOSTFILE": self.write("hosts", "127.0.0.[1-2]"), "RONDO_JOB": "",
                  "RONDO_SECRET": "open sesame", "RONDO_PORT": free_ports(2),
                  "RONDO_CONNECT_TIMEOUT": "0.5s"}

        def meet(first, second):
            job = [self.start("plain", **{**shared, **variables(rank, name)})
                   for rank, (variables, name) in enumerate((first, second))]
            return {self.report(process).status for process in job}

        def step(rank, name):
            return {"SLURM_PROCID": rank, "SLURM_NTASKS": 2, "SLURM_JOB_ID": 7,
                    "SLURM_STEP_ID": name}

        def torch(rank, name):
            return {"RANK": rank, "WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": name}

        for variables in (step, torch):
            self.assertNotIn(OK, meet((variables, 1), (variables, 2)))
        shared.update(RONDO_JOB="one", RONDO_CONNECT_TIMEOUT="20s")
        self.assertEqual(meet((step, 1), (torch, 2)), {OK})

    def test_threads(self):
        self.assertPrints([*run(3), BIN / "rank-threads", "named"], "")
        alone = self.call(BIN / "rank-threads", RONDO_RANK=0, RONDO_SIZE=2, RONDO_JOB=self.folder,
                          RONDO_CONNECT_TIMEOUT="1s")
        self.assertIn("each thread's rondo_init its own rondo_options.job", alone.stdout)


class Files(JobCase):
    def test_a_host_file_given_as_a_cluster_file_and_the_reverse(self):
        hosts = self.write("hosts", "127.0.0.1 slots=2\n")
        self.assertRefused(["topology", "-t", hosts], "give it as RONDO_HOSTFILE")
        mlx = self.write("mlx.json", json.dumps([{"ssh": "a", "ips": ["127.0.0.1"]}]))
        self.assertRefused(["topology", "-t", mlx], "looks like MLX")
        self.rondo("topology", "-t", "ring:3", "--write", "c.json")
        self.assertReports([self.start("plain", RONDO_RANK=0, RONDO_HOSTFILE="c.json")], INVALID,
                           "give it as RONDO_CLUSTER")

    def test_a_mistyped_cluster_file_is_not_taken_for_another_kind(self):
        for text in ('{"cables": [}', '{\n"cable": []\n}'):
            refusal = self.rondo("topology", "-t", self.write("c.json", text), status=2).stderr
            self.assertNotIn("looks like", refusal)


@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class Machines(JobCase):
    A, B, C = map(lab.Lab.address, range(3))

    def setUp(self):
        super().setUp()
        self.lab = lab.Lab(lab.cables_of(RONDO, "ring:3", 0)).__enter__()
        self.addCleanup(self.lab.__exit__)

    def place(self, text, hosts, **settings):
        """Starts rank r on hosts[r], with `text` for a host file."""
        job = {"RONDO_HOSTFILE": self.write("hosts", text), "RONDO_SECRET": "open sesame",
               "RONDO_SIZE": len(hosts), "RONDO_CONNECT_TIMEOUT": "20s", **settings}
        return [self.lab.start(host, [SCENARIO, "plain"], {**job, "RONDO_RANK": rank})
                for rank, host in enumerate(hosts)]

    def test_hosts_in_turn_as_hydra_places_them(self):
        job = self.place(f"{self.A}\n{self.B}\n" * 2, [0, 1, 0, 1])
        self.assertReports([job[1]], INVALID, f"rank 1 was started on {self.B}", "write host:1")
        self.assertReports([job[2]], INVALID, f"puts it on {self.B}")
        self.assertReports([job[0], job[3]], MISMATCH, "but it was started on")
        self.assertReports(self.place(f"{self.A}:1\n{self.B}:1\n" * 2, [0, 1, 0, 1]), OK)

    def test_slots_filled_where_rondo_gives_each_host_one(self):
        job = self.place("10.99.0.[1-3] slots=2", [0, 0, 1], RONDO_CONNECT_TIMEOUT="0.3s")
        self.assertReports(job[1:], INVALID, "--map-by node")

    def test_rank_0_on_the_host_of_mpirun(self):
        job = self.place(f"{self.A}\n{self.B}\n", [1, 0], RONDO_CONNECT_TIMEOUT="0.3s")
        self.assertReports(job, INVALID, "the host that runs mpirun")

    def test_a_machine_that_the_file_does_not_list(self):
        text, hurry = f"{self.A}\n{self.B}\n", {"RONDO_CONNECT_TIMEOUT": "0.3s"}
        self.assertReports(self.place(text, [2], RONDO_SIZE=2, **hurry), INVALID,
                           f"RONDO_HOST={self.A}")
        [vouched] = self.place(text, [2], RONDO_SIZE=2, RONDO_HOST=self.A, **hurry)
        self.assertIn("did not join", self.report(vouched).message)

    def test_localhost_beside_other_machines(self):
        self.assertReports(self.place(f"localhost\n{self.B}\n", [0], RONDO_SIZE=2), INVALID,
                           f"where {self.B} cannot reach it")

    def test_data_goes_to_ifhn(self):
        fast = [self.lab.cable_address(0, end) for end in (0, 1)]
        job = self.place(f"head slots=0\n{self.A}:1 ifhn={fast[0]}\n{self.B}:1 ifhn={fast[1]}\n",
                         self.lab.cables[0].ends, RONDO_VERBOSE=1)
        for process in job:
            links = process.communicate(timeout=60)[1]
            self.assertEqual(sorted(re.findall(r"10(?:\.\d+){3}", links)), fast)


if __name__ == "__main__":
    unittest.main()
