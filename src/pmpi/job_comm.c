/* A cluster file with addresses is believed if its cables connect. Otherwise the machines look for
 * their cables, and what they find counts for more than what was stated. Each step ends in an
 * agreement or fails on all ranks, so all take the same ones. */
#include "world.h"

#include "mpi/join.h"

#include <rondo/discovery.h>

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

/* Ranks start it together, so it takes this long only if hellos cannot pass. */
#define DISCOVERY_TIMEOUT 3.0

#define SAY(format, ...) (world.rank == 0 ? fprintf(stderr, "rondo: " format "\n", __VA_ARGS__) : 0)

static bool has_addresses(const rondo_topology *t) {
  return t && rondo_topology_cables(t) > 0 && rondo_cable_address(t, 0, 0);
}

static void note_port(const rondo_port *port, void *has_cable) {
  *(bool *)has_cable |= port->use == RONDO_PORT_CABLED;
}

static rondo_status look_for_cables(rondo_topology **found, bool *has_cable) {
  uint64_t key[2] = {0};
  char secret[2 * sizeof key + 1];
  bool has_key = getrandom(key, sizeof key, 0) == sizeof key;
  PMPI_Bcast(key, 2, MPI_UINT64_T, 0, MPI_COMM_WORLD);
  if (!has_key)
    REFUSE("cannot get random bytes");
  snprintf(secret, sizeof secret, "%016" PRIx64 "%016" PRIx64, key[0], key[1]);

  const rondo_options *stated = &world.settings.options;
  rondo_options options = {sizeof options,
                           world.rank,
                           world.ranks,
                           .secret = secret,
                           .job = "mpi",
                           .bandwidth = stated->bandwidth,
                           .profile = world.settings.topology ? NULL : stated->profile,
                           .connect_timeout = stated->connect_timeout > 0 ? stated->connect_timeout
                                                                          : DISCOVERY_TIMEOUT,
                           .port = stated->port};
  for (int rank = 0; rank < world.ranks; rank++) {
    bool is_here = world.machines[rank] == world.machines[world.rank];
    options.local_ranks += is_here;
    options.local_rank += is_here && rank < world.rank;
  }
  return rondo_discover(&options, note_port, has_cable, found, &(int){0});
}

/* Gives the ranks' graph on all ranks, or NULL on all. */
static rondo_topology *discover(void) {
  rondo_topology *found = NULL;
  bool has_cable = false;
  int first_to_fail = look_for_cables(&found, &has_cable) == RONDO_OK ? world.ranks : world.rank;
  PMPI_Allreduce(MPI_IN_PLACE, &first_to_fail, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (first_to_fail == world.rank)
    world_warn("no cables are known");
  if (first_to_fail == world.ranks && has_cable)
    return found;
  rondo_topology_free(found);
  return NULL;
}

static int cables_between_machines(const rondo_topology *t) {
  int count = 0;
  for (int cable = 0; cable < rondo_topology_cables(t); cable++)
    count += world_spans_machines(t, cable);
  return count;
}

/* The order of the hosts is no contradiction. With several ranks a machine, the graph that was
 * found is of ranks, and so only the numbers of cables can be compared. */
static void compare(const rondo_topology *stated, const rondo_topology *found) {
  const char *stated_shape = rondo_topology_shape(stated), *shape = rondo_topology_shape(found);
  int cables = cables_between_machines(found);
  bool differs = cables != rondo_topology_cables(stated);
  if (world.machine_count == world.ranks && stated_shape)
    differs |= !shape || strcmp(shape, stated_shape) != 0;
  if (differs)
    SAY("the cabling is not %s: %d machines have %d cables%s%s; using those",
        rondo_topology_name(stated), world.machine_count, cables, shape ? ", which make " : "",
        shape ? shape : "");
}

static void adopt(rondo_topology *found) {
  struct drop_in_settings *s = &world.settings;
  if (s->topology) {
    compare(s->topology, found);
    s->options.profile = NULL; /* it goes by the stated cables' numbers */
  }
  if (rondo_topology_remark(found))
    SAY("%s", rondo_topology_remark(found));
  rondo_topology_free(s->topology);
  s->topology = found;
  world.nodes_are_machines = false;
  world.cables_are_found = true;
}

static bool connect_all(const char *consequence) {
  rondo_options options = world.settings.options;
  options.transport = options.transport ? options.transport : "shm";
  options.verbose = false;
  if (mpi_join(MPI_COMM_WORLD, world.settings.topology, &options, true, &world.job_comm) ==
      RONDO_OK)
    return true;
  if (world.rank == 0)
    world_warn(consequence);
  return false;
}

static void find_and_connect(void) {
  const rondo_topology *stated = world.settings.topology;
  bool is_spread = world.machine_count > 1;
  bool tries_file = is_spread && has_addresses(stated);
  if (tries_file && connect_all("looking for the cables instead"))
    return;
  rondo_topology *found = is_spread ? discover() : NULL;
  if (found)
    adopt(found);
  else if (is_spread && stated && !tries_file)
    SAY("found no cable, so the links of %s may cross a shared network",
        rondo_topology_name(stated));
  if (found || (stated && !tries_file))
    connect_all("trying MPI's messages instead of TCP");
  else if (tries_file)
    SAY("%s", "trying MPI's messages instead of TCP, on whatever network MPI uses");
  world.tcp_has_failed = world.settings.topology && !world.job_comm;
}

void job_comm_start(void) {
  if (world.settings.common.transport == TRANSPORT_MPI) {
    rondo_topology *found = world.machine_count > 1 && !world.settings.topology ? discover() : NULL;
    if (found)
      adopt(found);
    return;
  }
  find_and_connect();
  if (!world.job_comm || world.machine_count == 1)
    return;
  speed_test_run();
  if (world.has_rdma && !world.mpi_is_slower && !world.settings.common.transport)
    SAY("%s", "MPI's own network is no slower than the cables over TCP, so data goes by MPI's "
              "messages; RONDO_TRANSPORT=shm keeps it on the cables");
}

/* This waits for all ranks, who may need this one to relay until then. */
void job_comm_finish(void) { rondo_finalize(world.job_comm); }
