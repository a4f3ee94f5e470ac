/* The ranks check each other in three steps, each of which makes the next one safe: the presence
 * check shows that all have the drop-in, so collectives can be used; equal builds show that all lay
 * out what they exchange alike; and equal settings show that all will choose alike for every call.
 */
#include "world.h"

#include "group.h"
#include "stats.h"

#include <assert.h>
#include <glob.h>
#include <string.h>

struct world world;

/* What each rank tells the others. */
struct mpi_rank_info {
  struct common_settings common;
  int first_here; /* the lowest rank that it shares memory with */
  bool failed, has_rdma;
};

void world_warn(const char *consequence) {
  fprintf(stderr, "rondo: %s; %s\n", rondo_last_error(), consequence);
}

bool world_spans_machines(const rondo_topology *topology, int cable) {
  assert(rondo_topology_nodes(topology) == world.ranks);
  return world.machines[rondo_cable_node(topology, cable, 0)] !=
         world.machines[rondo_cable_node(topology, cable, 1)];
}

static bool has_rdma(void) {
  glob_t found;
  bool any = glob("/sys/class/infiniband/*", 0, NULL, &found) == 0;
  globfree(&found);
  return any;
}

static int first_rank_here(int rank) {
  MPI_Comm neighbours;
  PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &neighbours);
  PMPI_Bcast(&rank, 1, MPI_INT, 0, neighbours);
  PMPI_Comm_free(&neighbours);
  return rank;
}

/* Every rank's `own`, in memory for MPI_Free_mem. */
static void *gather(const void *own, int bytes, int ranks) {
  void *all;
  PMPI_Alloc_mem((MPI_Aint)ranks * bytes, MPI_INFO_NULL, &all);
  PMPI_Allgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD);
  return all;
}

/* All builds must make this exchange in just this way. */
static bool builds_are_equal(int rank, int ranks) {
  static const char own[64] = RONDO_PMPI_BUILD;
  char(*all)[sizeof own] = gather(own, sizeof own, ranks);
  int other = 1;
  while (other < ranks && !memcmp(all[other], all[0], sizeof own))
    other++;
  if (other < ranks && rank == 0)
    fprintf(stderr,
            "rondo: ranks 0 and %d have different builds of the drop-in, %s and %.63s; MPI will "
            "run all collectives\n",
            other, own, all[other]);
  PMPI_Free_mem(all);
  return other == ranks;
}

static rondo_status compare_settings(const struct mpi_rank_info *infos, int ranks) {
  for (int rank = 1; rank < ranks; rank++) {
    const char *difference = common_settings_difference(&infos[0].common, &infos[rank].common);
    if (difference)
      REFUSE("ranks 0 and %d have different %s", rank, difference);
  }
  return RONDO_OK;
}

static rondo_status place_ranks(const struct mpi_rank_info *infos, int ranks) {
  const rondo_topology *topology = world.settings.topology;
  world.has_rdma = true;
  for (int rank = 0; rank < ranks; rank++) {
    int first = infos[rank].first_here;
    if (first == rank)
      world.machines[rank] = world.machine_count++;
    else
      world.machines[rank] = world.machines[first];
    world.has_rdma &= infos[rank].has_rdma;
  }
  int nodes = ranks;
  if (topology)
    nodes = rondo_topology_nodes(topology);
  world.nodes_are_machines = nodes != ranks;
  if (nodes != ranks && nodes != world.machine_count)
    REFUSE("%s has %d nodes, but the job has %d ranks on %d machine%s",
           rondo_topology_name(topology), nodes, ranks, world.machine_count,
           world.machine_count == 1 ? "" : "s");
  return RONDO_OK;
}

/* One rank says what is wrong. */
static enum reason check_settings(const struct mpi_rank_info *infos, int rank, int ranks) {
  int reporter = 0;
  while (reporter < ranks && !infos[reporter].failed)
    reporter++;
  if (reporter == ranks && compare_settings(infos, ranks) == RONDO_OK &&
      place_ranks(infos, ranks) == RONDO_OK) {
    if (world.settings.common.only_watches)
      return ONLY_WATCHING;
    return world.machine_count > 1 || world.handles_all ? NO_REASON : ONE_MACHINE;
  }
  if (rank == (reporter < ranks ? reporter : 0))
    world_warn("MPI will run all collectives");
  return BAD_SETTINGS;
}

static enum reason compare_ranks(int rank, int ranks) {
  struct mpi_rank_info own;
  memset(&own, 0, sizeof own);
  own.failed = settings_read(&world.settings) != RONDO_OK;
  if (!all_ranks_have_drop_in(world.settings.start_timeout, world.settings.every_rank_is_promised))
    return RANKS_MISSING;
  if (!builds_are_equal(rank, ranks))
    return OTHER_BUILDS;
  own.common = world.settings.common;
  own.has_rdma = has_rdma();
  own.first_here = first_rank_here(rank);
  world.handles_all = own.common.transport || own.common.reproducible;
  struct mpi_rank_info *infos = gather(&own, sizeof own, ranks);
  enum reason refusal = check_settings(infos, rank, ranks);
  PMPI_Free_mem(infos);
  return refusal;
}

static int finish(__attribute__((unused)) MPI_Comm comm, __attribute__((unused)) int key,
                  __attribute__((unused)) void *value, __attribute__((unused)) void *state) {
  world.looks_at_calls = false;
  stats_print();
  if (world.refusal == NO_REASON) {
    groups_finish();
    job_comm_finish();
    PMPI_Comm_free(&world.self);
  }
  rondo_topology_free(world.settings.topology);
  return PMPI_Free_mem(world.machines);
}

/* Errors are still fatal here, so no MPI call needs a check. */
bool world_start(void) {
  int rank, ranks, key;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  PMPI_Alloc_mem(ranks * (MPI_Aint)sizeof *world.machines, MPI_INFO_NULL, &world.machines);
  world.rank = rank;
  world.ranks = ranks;
  world.refusal = compare_ranks(rank, ranks);
  world.least_bytes = world.settings.common.least_bytes;

  if (world.refusal == NO_REASON) {
    PMPI_Comm_dup(MPI_COMM_SELF, &world.self);
    PMPI_Comm_set_errhandler(world.self, MPI_ERRORS_RETURN);
    groups_start();
    job_comm_start();
  }
  stats_start(rank);
  world.looks_at_calls = stats_are_kept || world.refusal == NO_REASON;

  /* MPI_Finalize deletes these attributes last to first, so the program's own callbacks, which may
   * call collectives, come before ours. */
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &key, NULL);
  PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  PMPI_Comm_free_keyval(&key);
  return world.looks_at_calls;
}
