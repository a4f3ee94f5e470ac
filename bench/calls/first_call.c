/* Usage: bench-first-call TOPOLOGY VARIANT LATENCY RATE ORDERED
 *
 * Plans every collective at sizes up to the limit, each in a new process, as a rank at the centre
 * does on its first call. Prints the collective, its bytes, the seconds of CPU, the bytes by
 * which the process grew at its peak, and those of the scratch memory that the call would use.
 *
 * VARIANT is whole; lost, without the last rank; slow, with one cable at half rate; switch; or
 * hosts, with 8 ranks on each. ORDERED is 1 for the reductions of RONDO_REPRODUCIBLE, or 0. */
#include "measure.h"

#include "base/util.h"
#include "schedule/routine.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS_A_HOST = 8 };

static rondo_topology *make_topology(const char *name, const char *variant, double rate) {
  rondo_topology *t;
  check(rondo_topology_parse(name, &t));
  int *numbers = POOL_NEW(&t->pool, int, t->nodes + 1);
  double *rates = POOL_NEW(&t->pool, double, t->cables);
  check(pool_status(&t->pool));
  for (int node = 0; node <= t->nodes; node++)
    numbers[node] = strcmp(variant, "hosts") == 0 ? node * RANKS_A_HOST : node;
  if (strcmp(variant, "lost") == 0)
    check(rondo_topology_subset(t, numbers, t->nodes - 1, &t));
  if (strcmp(variant, "hosts") == 0)
    check(topology_expand(&t, numbers));
  if (strcmp(variant, "slow") == 0) {
    rates[0] = rate / 2;
    t->rates = rates;
  }
  return t;
}

static size_t peak_bytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return (size_t)usage.ru_maxrss << 10;
}

static void measure(const struct network *network, rondo_collective collective, size_t bytes,
                    bool is_ordered) {
  const rondo_topology *t = network->topology;
  struct routine_builder builder = {.planner.network = network, .rank = t->centre};
  size_t count = bytes / sizeof(float) / t->nodes * t->nodes;
  struct call call = call_on_buffer(collective, t->nodes, t->centre, count, sizeof(float));
  call.in_rank_order = is_ordered;
  struct routine routine;
  size_t before = peak_bytes(), scratch = 0;
  double start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  check(routine_build(&builder, &call, false, &routine));
  double seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start;
  for (const struct routine_stage *stage = &routine.first; stage; stage = stage->next)
    scratch = MAX(scratch, stage->program.scratch_bytes);
  printf("%s %zu %.6f %zu %zu\n", rondo_collective_name(collective), bytes, seconds,
         peak_bytes() - before, scratch);
}

static void measure_sizes(const struct network *network, rondo_collective collective,
                          bool is_ordered) {
  static const int log_sizes[] = {12, 16, 20, 24, 28, 32, 44};
  for (size_t i = 0; i < COUNT_OF(log_sizes); i++) {
    pid_t child = fork();
    if (child == 0) {
      measure(network, collective, (size_t)1 << log_sizes[i], is_ordered);
      exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
      exit(1);
  }
}

int main(int argc, char **argv) {
  if (argc != 6)
    return 2;
  bool is_ordered = strcmp(argv[5], "1") == 0;
  struct cable_figures figures = {strtod(argv[3], NULL), strtod(argv[4], NULL)};
  rondo_topology *t = make_topology(argv[1], argv[2], figures.rate);
  struct network network;
  check(network_init(&network, &t->pool, t, strcmp(argv[2], "switch") == 0, figures));
  for (rondo_collective collective = 0; collective < RONDO_BARRIER; collective++)
    if (!is_ordered || collective_combines_data(collective))
      measure_sizes(&network, collective, is_ordered);
  return 0;
}
