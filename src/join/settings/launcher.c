/* Launchers nest, and each passes on the variables of those around it, so the variables alone do
 * not say which is innermost. The ancestors do: a launcher's variables are in the environment of
 * every process below it, and of none above.
 *
 *     slurmstepd -> torchrun -> sh -> this process
 *                   SLURM_*     SLURM_*, RANK       Slurm's reach 3 processes, torchrun's 2
 *
 * The launcher with the shortest reach is the innermost. A daemon that starts ranks on another
 * machine brings all the variables at once; then they reach equally far, and the daemon's name
 * decides. Where the ancestors are hidden, the order of the table does. */
#include "join/settings/launcher.h"

#include "base/util.h"
#include "join/settings/variables.h"
#include "os/process.h"

#include <limits.h>
#include <unistd.h>

enum { MOST_ANCESTORS = 64 };

#define SLURM_JOB \
  { "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT" }

/* Those that usually run inside others come first. */
const struct launcher launchers[] = {
    [LAUNCHER_HAND] = {"RONDO_RANK", "RONDO_SIZE", .job = {"SLURM_JOB_ID"}, .name = "RONDO_RANK"},
    [LAUNCHER_RONDO_RUN] = {"RONDO_RANK", "RONDO_SIZE", .start = "RONDO_RUN", .name = "rondo run"},
    [LAUNCHER_TORCHRUN] = {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID",
                           "TORCHELASTIC_ERROR_FILE",
                           .job = {"TORCHELASTIC_RUN_ID", "MASTER_PORT", "SLURM_JOB_ID"},
                           .name = "torchrun"},
    [LAUNCHER_OPEN_MPI] = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                           "OMPI_COMM_WORLD_LOCAL_SIZE", .start = "OMPI_MCA_ess_base_jobid",
                           .job = {"PMIX_NAMESPACE"}, .daemons = {"orted", "prted"},
                           .name = "mpirun"},
    [LAUNCHER_HYDRA] = {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", .start = "PMI_FD",
                        .job = {"SLURM_JOB_ID", "SLURM_STEP_ID", "FLUX_JOB_ID"},
                        .daemons = {"hydra_pmi_proxy"}, .name = "mpiexec"},
    [LAUNCHER_WORLD_SIZE] = {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "WORLD_SIZE",
                             .job = {"MASTER_PORT", "SLURM_JOB_ID"},
                             .name = "the launcher that set WORLD_SIZE"},
    /* Its size takes a talk with Hydra, which then kills the job if the rank does not speak MPI. */
    [LAUNCHER_HYDRA_PORT] = {"PMI_ID", .size_here = "MPI_LOCALNRANKS", .sign = "PMI_PORT",
                             .daemons = {"hydra_pmi_proxy"}, .name = "mpiexec -pmi-port"},
    /* srun --preserve-env leaves SLURM_NTASKS as the allocation had it. */
    [LAUNCHER_SLURM_STEP] = {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", .sign = "SLURM_STEP_NUM_TASKS",
                             .start = "SLURM_TASK_PID", .job = SLURM_JOB, .daemons = {"slurmstepd"},
                             .name = "srun"},
    [LAUNCHER_SLURM] = {"SLURM_PROCID", "SLURM_NTASKS", .start = "SLURM_TASK_PID", .job = SLURM_JOB,
                        .daemons = {"slurmstepd"}, .name = "srun"},
    [LAUNCHER_PMIX] = {"PMIX_RANK", .start = "PMIX_NAMESPACE", .daemons = {"prted"},
                       .name = "a PMIx launcher"},
    {"MV2_COMM_WORLD_RANK", .name = "MVAPICH's launcher"},
    {"MPIRUN_RANK", .name = "mpirun_rsh"},
    {"FLUX_TASK_RANK", .name = "Flux"},
    {"JSM_NAMESPACE_RANK", .name = "jsrun"},
    {"PALS_RANKID", .name = "PALS"},
    {"ALPS_APP_PE", .name = "aprun"},
    {"MP_CHILD", .name = "poe"},
    {"HOROVOD_RANK", .name = "horovodrun"},
    {"MLX_RANK", .name = "mlx.launch"},
};

/* A launcher whose variables this process has. */
struct launcher_candidate {
  enum launcher_kind kind;
  int reach;   /* the processes, from this one up, that started with its variables */
  int oldest;  /* the last of those */
  int starter; /* and its parent */
};

struct launcher_candidates {
  int count;
  struct launcher_candidate items[COUNT_OF(launchers)];
};

static long number_in(const char *name) {
  const char *text = variable(name);
  return text ? strtol(text, NULL, 10) : 0;
}

static bool started_one(enum launcher_kind kind) { return number_in(launchers[kind].size) == 1; }

static bool started_several(enum launcher_kind kind) {
  const struct launcher *l = &launchers[kind];
  return number_in(l->size) > 1 || number_in(l->rank) > 0 ||
         (!l->size && number_in(l->size_here) > 1);
}

/* A job that was submitted from inside a step inherits the step's variables, but Slurm sets its
 * number of nodes and its list of tasks anew. */
static bool step_is_of_another_job(void) {
  const char *tasks = variable("SLURM_GTIDS");
  long nodes = number_in("SLURM_STEP_NUM_NODES");
  if (variable("SLURM_NNODES") && nodes > number_in("SLURM_NNODES"))
    return variable_is("ENVIRONMENT", "BATCH");
  return nodes == 1 && tasks && !strchr(tasks, ',') && number_in("SLURM_STEP_NUM_TASKS") > 1;
}

/* A batch script and the shell of salloc have a rank's variables, but srun did not start them. */
static bool is_outside_srun(void) {
  static const char interactive_step[] = "4294967290";
  if (!variable("SLURM_JOB_ID"))
    return false;
  return !variable("SLURM_STEP_ID") || variable_is("SLURM_STEP_ID", interactive_step) ||
         step_is_of_another_job();
}

/* `rondo run` and `rondo launch` set torchrun's variables too, with their own name for the run. */
static bool is_under_torchrun(void) {
  return variable("TORCHELASTIC_RUN_ID") && !variables_match("TORCHELASTIC_RUN_ID", "RONDO_RUN");
}

static bool is_present(enum launcher_kind kind) {
  const struct launcher *l = &launchers[kind];
  if (!variable(l->rank) || (l->sign && !variable(l->sign)))
    return false;
  switch (kind) {
  case LAUNCHER_HAND: return !variable("RONDO_RUN");
  case LAUNCHER_RONDO_RUN: return variable("RONDO_RUN");
  case LAUNCHER_TORCHRUN: return is_under_torchrun();
  case LAUNCHER_WORLD_SIZE: return !is_under_torchrun();
  case LAUNCHER_SLURM_STEP: return !is_outside_srun();
  case LAUNCHER_SLURM: return !is_outside_srun() && !variable("SLURM_STEP_NUM_TASKS");
  case LAUNCHER_PMIX: /* Open MPI sets it in a program that no launcher started */
    return !variable_is("OMPI_MCA_ess", "singleton");
  default: return true;
  }
}

static bool has_variables_of(int pid, const struct launcher *l) {
  const char *names[] = {l->rank, l->size, l->sign, l->start};
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (variable(names[i]) && !process_started_with(pid, names[i], variable(names[i])))
      return false;
  return true;
}

/* Looks past ancestors without the variables: a program that sets its title overwrites them. */
static struct launcher_candidate trace(enum launcher_kind kind) {
  struct launcher_candidate c = {.kind = kind};
  int pid = getpid();
  for (int depth = 1; pid > 0 && depth <= MOST_ANCESTORS; depth++) {
    int parent = process_parent(pid);
    if (has_variables_of(pid, &launchers[kind]))
      c = (struct launcher_candidate){kind, depth, pid, parent};
    pid = parent;
  }
  return c;
}

static bool was_started_by_own_daemon(const struct launcher_candidate *c) {
  struct command_line line = process_command_line(c->starter);
  line.text[strcspn(line.text, " :")] = '\0';
  const char *slash = strrchr(line.text, '/'), *program = slash ? slash + 1 : line.text;
  const struct launcher *l = &launchers[c->kind];
  for (size_t i = 0; i < COUNT_OF(l->daemons); i++)
    if (l->daemons[i] && !strcmp(program, l->daemons[i]))
      return true;
  return false;
}

/* What a batch script started with is left over from whoever submitted it. */
static bool came_with_batch_script(const struct launcher_candidate *c) {
  struct command_line starter = process_command_line(c->starter);
  return (strstr(starter.text, "slurmstepd: [") && strstr(starter.text, ".batch]")) ||
         strstr(process_command_line(c->oldest).text, "/slurm_script");
}

static bool is_set_by_hand(enum launcher_kind kind) {
  return kind == LAUNCHER_HAND || kind == LAUNCHER_WORLD_SIZE;
}

/* Programs set these for themselves, to please a library. They count if nothing else does. */
static bool is_placeholder(const struct launcher_candidate *c) {
  if (c->kind == LAUNCHER_WORLD_SIZE)
    return started_one(c->kind);
  return c->kind > LAUNCHER_RONDO_RUN && !variable(launchers[c->kind].size) && c->reach == 0;
}

static void list_candidates(struct launcher_candidates *all) {
  all->count = 0;
  for (int kind = 0; kind < (int)COUNT_OF(launchers); kind++) {
    if (!is_present(kind))
      continue;
    struct launcher_candidate c = trace(kind);
    if (!is_set_by_hand(kind) && came_with_batch_script(&c))
      continue;
    if (is_placeholder(&c))
      c.reach = INT_MAX;
    all->items[all->count++] = c;
  }
}

/* `c` comes later in the table than `best`. */
static bool is_inside(const struct launcher_candidate *c, const struct launcher_candidate *best) {
  if (c->reach != best->reach)
    return c->reach < best->reach;
  /* A wrapper that sets a variable and then calls exec leaves no process of its own. */
  return !is_set_by_hand(best->kind) && was_started_by_own_daemon(c) &&
         !was_started_by_own_daemon(best);
}

static const struct launcher_candidate *innermost(const struct launcher_candidate *items,
                                                  int count) {
  const struct launcher_candidate *best = NULL;
  for (const struct launcher_candidate *c = items; c < items + count; c++)
    if (!best || is_inside(c, best))
      best = c;
  return best;
}

/* The table's order is a guess, and a wrong one must not make each rank a job of its own. Slurm is
 * outermost unless its daemon says otherwise. */
static rondo_status check_guess(const struct launcher_candidates *all,
                                const struct launcher_candidate *best) {
  if (!started_one(best->kind) || best->kind == LAUNCHER_HAND)
    return RONDO_OK;
  for (const struct launcher_candidate *c = all->items; c < all->items + all->count; c++) {
    bool may_be_slurm = c->kind >= LAUNCHER_SLURM_STEP && variable("SLURM_PROCID");
    bool is_ruled_out = was_started_by_own_daemon(best) && !was_started_by_own_daemon(c);
    if (best->kind == LAUNCHER_RONDO_RUN && c->kind == LAUNCHER_WORLD_SIZE)
      continue; /* rondo run sets those too */
    if (c->reach == best->reach && !is_ruled_out && started_several(c->kind) && !may_be_slurm)
      return FAIL(RONDO_INVALID,
                  "%s started one rank and %s several, and nothing shows which runs inside the "
                  "other; set RONDO_RANK and RONDO_SIZE in each process",
                  launchers[best->kind].name, launchers[c->kind].name);
  }
  return RONDO_OK;
}

rondo_status launcher_find(struct found_launcher *found) {
  *found = (struct found_launcher){NO_LAUNCHER, .outer = NO_LAUNCHER};
  struct launcher_candidates all;
  list_candidates(&all);
  const struct launcher_candidate *best = innermost(all.items, all.count);
  if (!best)
    return RONDO_OK;
  /* `RONDO_RANK=2 srun -n1` uses the launcher only to get to a machine. */
  bool has_own_rank = all.items->kind <= LAUNCHER_RONDO_RUN;
  if (has_own_rank && started_one(best->kind))
    best = all.items;
  found->kind = best->kind;
  found->starter = best->starter;
  if (best->kind == LAUNCHER_HAND && all.count > 1)
    found->outer = innermost(all.items + 1, all.count - 1)->kind;
  return check_guess(&all, best);
}
