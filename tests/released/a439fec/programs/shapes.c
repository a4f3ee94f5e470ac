/* Which way of cabling 16 machines sums a gigabyte fastest? No machines are needed to ask. */
#include <rondo/plan.h>

#include <stdlib.h>

static void check(rondo_status status) {
  if (status != RONDO_OK) {
    fprintf(stderr, "%s\n", rondo_last_error());
    exit(1);
  }
}

int main(void) {
  const rondo_network_options cables = {sizeof cables, .latency = 5e-6, .bandwidth = 25e9 / 8};
  const rondo_plan_options call = {sizeof call, RONDO_ALLREDUCE, .bytes = 1000000000};
  const char *const shapes[] = {"ring:16", "torus:4x4", "hyperring:16"};
  for (int i = 0; i < 3; i++) {
    rondo_topology *topology;
    rondo_network *network;
    rondo_plan *plan;
    rondo_plan_summary summary = {.size = sizeof summary};
    check(rondo_topology_parse(shapes[i], &topology));
    check(rondo_network_create(topology, &cables, &network));
    check(rondo_plan_create(network, &call, &plan));
    check(rondo_plan_summarize(plan, &summary));
    printf("%s: %d cables, %.0f ms\n", shapes[i], rondo_topology_cables(topology),
           summary.time * 1e3);
    rondo_plan_free(plan);
    rondo_network_free(network);
    rondo_topology_free(topology);
  }
  return 0;
}
