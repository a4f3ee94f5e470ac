#include "cabling.h"

#include "world.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DIMENSIONS = 20 };

static enum reason part_of(const rondo_topology *whole, const int *nodes, int count,
                           rondo_topology **part) {
  rondo_status status = rondo_topology_subset(whole, nodes, count, part);
  return status == RONDO_OK ? NO_REASON : status == RONDO_INVALID ? NOT_CONNECTED : CANNOT_START;
}

/* A grid that wraps round in only some dimensions is part of a torus that is one longer in the
 * others. `nodes` is room to work in. */
static enum reason cartesian(MPI_Comm comm, int ranks, int *nodes, rondo_topology **topology) {
  int kind, dimensions, sides[MOST_DIMENSIONS], wraps[MOST_DIMENSIONS], own[MOST_DIMENSIONS];
  PMPI_Topo_test(comm, &kind);
  if (kind != MPI_CART)
    return NO_CABLING;
  PMPI_Cartdim_get(comm, &dimensions);
  if (dimensions < 1 || dimensions > MOST_DIMENSIONS)
    return NO_CABLING;
  PMPI_Cart_get(comm, dimensions, sides, wraps, own);

  char name[16 * MOST_DIMENSIONS] = "torus";
  int longer[MOST_DIMENSIONS];
  for (int d = 0, length = sizeof "torus" - 1; d < dimensions; d++) {
    longer[d] = sides[d] + (!wraps[d] && sides[d] > 2);
    length += snprintf(name + length, sizeof name - length, "%c%d", d ? 'x' : ':', longer[d]);
  }
  for (int rank = 0; rank < ranks; rank++) {
    nodes[rank] = 0;
    for (int d = dimensions - 1, rest = rank, stride = 1; d >= 0; stride *= longer[d--]) {
      nodes[rank] += rest % sides[d] * stride;
      rest /= sides[d];
    }
  }
  rondo_topology *torus;
  if (rondo_topology_parse(name, &torus) != RONDO_OK)
    return CANNOT_START;
  enum reason reason = part_of(torus, nodes, ranks, topology);
  rondo_topology_free(torus);
  return reason;
}

static enum reason find_in_world(MPI_Comm comm, int ranks, int *nodes) {
  MPI_Group group, everyone;
  PMPI_Comm_group(comm, &group);
  PMPI_Comm_group(MPI_COMM_WORLD, &everyone);
  int *own_ranks = nodes + ranks;
  for (int rank = 0; rank < ranks; rank++)
    own_ranks[rank] = rank;
  PMPI_Group_translate_ranks(group, ranks, own_ranks, everyone, nodes);
  PMPI_Group_free(&group);
  PMPI_Group_free(&everyone);

  for (int rank = 0; rank < ranks; rank++)
    if (nodes[rank] == MPI_UNDEFINED)
      return OTHER_JOBS;
  for (int rank = 1; rank < ranks; rank++) /* one rank alone has nothing to gain */
    if (world.handles_all || world.machines[nodes[rank]] != world.machines[nodes[0]])
      return NO_REASON;
  return ONE_MACHINE;
}

/* `nodes` holds the ranks in MPI_COMM_WORLD. */
static enum reason part_of_machines(int *nodes, int ranks, rondo_topology **part) {
  int count = 0;
  for (int rank = 0; rank < ranks; rank++) {
    int machine = world.machines[nodes[rank]];
    if (count > 0 && nodes[count - 1] == machine)
      continue;
    for (int earlier = 0; earlier < count; earlier++)
      if (nodes[earlier] == machine)
        return RANKS_SCATTERED;
    nodes[count++] = machine;
  }
  return part_of(world.settings.topology, nodes, count, part);
}

static bool is_whole_world(const int *nodes, int ranks) {
  for (int rank = 0; rank < ranks; rank++)
    if (nodes[rank] != rank)
      return false;
  return ranks == world.ranks;
}

static enum reason find_cables(MPI_Comm comm, int ranks, int *nodes, rondo_topology **topology) {
  if (world.nodes_are_machines)
    return part_of_machines(nodes, ranks, topology);
  /* Each cable then belongs to one rank of its machine, who may be no member. */
  bool shares_cables = world.cables_are_found && world.machine_count < world.ranks;
  if (shares_cables && world.job_comm && !is_whole_world(nodes, ranks))
    return NOT_CONNECTED;
  if (world.settings.topology)
    return part_of(world.settings.topology, nodes, ranks, topology);
  return cartesian(comm, ranks, nodes, topology);
}

enum reason cabling_of(MPI_Comm comm, int ranks, struct comm_cabling *cabling) {
  *cabling = (struct comm_cabling){.members = calloc(ranks, 2 * sizeof(int))};
  if (!cabling->members)
    return CANNOT_START;
  enum reason reason = find_in_world(comm, ranks, cabling->members);
  if (reason != NO_REASON)
    return reason;
  int *nodes = memcpy(cabling->members + ranks, cabling->members, ranks * sizeof *nodes);
  reason = find_cables(comm, ranks, nodes, &cabling->topology);
  if (reason == NOT_CONNECTED || reason == RANKS_SCATTERED)
    return world.job_comm ? NO_REASON : reason;
  if (reason != NO_REASON || world.handles_all)
    return reason;
  cabling->has_one_cable = rondo_topology_cables(cabling->topology) <= 1;
  return NO_REASON;
}

void cabling_free(struct comm_cabling *cabling) {
  free(cabling->members);
  rondo_topology_free(cabling->topology);
}
