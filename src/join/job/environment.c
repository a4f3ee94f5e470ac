/* Options from the environment: rondo's own settings, and the launcher's rank, size and job. */
#include "base/sized.h"
#include "base/util.h"
#include "join/job/job.h"
#include "join/job/own_rank.h"
#include "join/settings/launcher.h"
#include "join/settings/variables.h"
#include "os/process.h"
#include "os/system.h"

#include <rondo/transport.h>

/* A file that cannot be read, or that has no addresses, is for rondo_init to refuse. */
static bool has_other_machines(const char *cluster_file) {
  SCOPED_POOL(pool);
  rondo_topology *t;
  if (rondo_topology_load(cluster_file, &t) != RONDO_OK)
    return false;
  bool *is_here = POOL_NEW(&pool, bool, t->nodes);
  bool has_others = topology_is_design(t) || (is_here && own_rank_mark(t, is_here) == RONDO_OK &&
                                              memchr(is_here, false, t->nodes * sizeof *is_here));
  rondo_topology_free(t);
  return has_others;
}

int rondo_is_launched(void) {
  struct found_launcher found;
  if (launcher_find(&found) != RONDO_OK || found.kind != NO_LAUNCHER)
    return true;
  const char *cluster = variable("RONDO_CLUSTER");
  if (!cluster || variable_is("RONDO_LOCAL", "1"))
    return false;
  return cluster_is_auto(cluster) || variable("RONDO_LOCAL_RANK") || has_other_machines(cluster);
}

/* Hydra sets no variable that names the job. But each rank holds a socket to a proxy, which was
 * told where the job's mpiexec listens. Returns the proxy, and that address unless it is hidden. */
static int find_hydra_proxy(const struct found_launcher *found, char address[80]) {
  int socket = -1;
  variable_read_int("PMI_FD", 0, INT32_MAX, &socket);
  const int suspects[] = {socket_peer_process(socket), found->starter};
  for (size_t i = 0; i < COUNT_OF(suspects); i++) {
    struct command_line line = process_command_line(suspects[i]);
    const char *option = strstr(line.text, " --control-port ");
    if (option && sscanf(option, "%*s %79s", address) == 1)
      return suspects[i];
  }
  return suspects[0];
}

static const char *name_job(const struct found_launcher *found) {
  static _Thread_local char job[384];
  char mpiexec[80] = "";
  int proxy = 0, length = 0;
  if (found->kind == LAUNCHER_HYDRA)
    proxy = find_hydra_proxy(found, mpiexec);
  if (*mpiexec) {
    snprintf(job, sizeof job, "mpiexec at %s", mpiexec);
    return job;
  }
  const struct launcher *l = &launchers[found->kind];
  for (size_t i = 0; i < COUNT_OF(l->job); i++)
    if (variable(l->job[i]))
      length += snprintf(job + length, sizeof job - length, "%s%s=%.80s", length ? " " : "",
                         l->job[i], variable(l->job[i]));
  snprintf(job + length, sizeof job - length, JOB_LOCAL_MARK "%d", proxy);
  return job;
}

/* A script inside `rondo run` may set RANK and WORLD_SIZE, and leave LOCAL_WORLD_SIZE as it was. */
static bool is_left_by_rondo_run(const struct found_launcher *found, const char *name) {
  return found->kind == LAUNCHER_WORLD_SIZE && variable("RONDO_RUN") && variable(name) &&
         process_started_with(found->starter, name, variable(name));
}

static rondo_status check_machines(const struct found_launcher *found, const rondo_options *o) {
  const struct launcher *l = &launchers[found->kind];
  int here = o->ranks, machines = 1;
  if (!is_left_by_rondo_run(found, l->size_here))
    TRY(variable_read_int(l->size_here, 1, JOB_MAX_RANKS, &here));
  /* The step's nodes are not those of a launcher that runs inside it. */
  if (!variable(l->size_here) && variables_match(l->rank, "SLURM_PROCID"))
    TRY(variable_read_int("SLURM_STEP_NUM_NODES", 1, INT32_MAX, &machines));
  if (o->ranks > 1 && (here < o->ranks || machines > 1) && !o->hostfile && !o->cluster)
    return FAIL(RONDO_INVALID,
                "%s spread the ranks over several machines; say where they are with "
                "RONDO_HOSTFILE or RONDO_CLUSTER",
                l->name);
  return RONDO_OK;
}

static rondo_status read_other_launcher(const struct found_launcher *found, rondo_options *o) {
  const struct launcher *l = &launchers[found->kind];
  if (!variable(l->size))
    return FAIL(RONDO_INVALID,
                "%s started this process (%s is set), but rondo cannot read how many ranks it "
                "started; set RONDO_RANK=$%s and RONDO_SIZE in each process",
                l->name, l->rank, l->rank);
  int asked = 1;
  if (o->ranks == 1 && !variable("RONDO_RANK"))
    TRY(variable_read_int("RONDO_SIZE", 1, JOB_MAX_RANKS, &asked));
  if (asked > 1)
    return FAIL(RONDO_INVALID,
                "-n or RONDO_SIZE asks for %d ranks, but %s started 1; have it start %d, or start "
                "them here with rondo run",
                asked, l->name, asked);
  return check_machines(found, o);
}

static rondo_status read_local_rank(rondo_options *o) {
  TRY(variable_read_int("RONDO_LOCAL_SIZE", 1, JOB_MAX_RANKS, &o->local_ranks));
  int count = o->local_ranks ? o->local_ranks : JOB_MAX_RANKS;
  return variable_read_int("RONDO_LOCAL_RANK", 0, count - 1, &o->local_rank);
}

static rondo_status read_launcher(rondo_options *o) {
  struct found_launcher found;
  TRY(launcher_find(&found));
  if (found.kind <= LAUNCHER_RONDO_RUN) /* else they would be those of a job around this one */
    TRY(read_local_rank(o));
  if (found.kind == NO_LAUNCHER) {
    o->rank = NO_RANK;
    return variable_read_int("RONDO_SIZE", 1, JOB_MAX_RANKS, &o->ranks);
  }
  const struct launcher *l = &launchers[found.kind];
  TRY(variable_read_int(l->rank, 0, JOB_MAX_RANKS - 1, &o->rank));
  TRY(variable_read_int(l->size, 1, JOB_MAX_RANKS, &o->ranks));
  if (found.kind > LAUNCHER_RONDO_RUN) {
    TRY(read_other_launcher(&found, o));
    /* Each rank of a rondo run may start a job of its own, and they must not share its name. */
    if (variables_match("RONDO_JOB", "RONDO_RUN"))
      o->job = NULL;
  }
  bool has_size = o->ranks || o->topology || o->hostfile || o->cluster;
  if (!has_size && found.outer != NO_LAUNCHER)
    TRY(variable_read_int(launchers[found.outer].size, 1, JOB_MAX_RANKS, &o->ranks));
  if (!o->job)
    o->job = name_job(&found);
  return RONDO_OK;
}

rondo_status rondo_options_from_environment(rondo_options *options) {
  rondo_options o = {.size = sizeof o};
  TRY(rondo_options_from_variables(&o));
  TRY(read_launcher(&o));
  return sized_write(options, &o, sizeof o, "rondo_options");
}

rondo_status job_take_options(const rondo_options *given, rondo_options *options) {
  options->size = sizeof *options;
  if (!given)
    return rondo_options_from_environment(options);
  return sized_read(options, sizeof *options, given, "rondo_options");
}
