/* Runs any election that the simulator can on a job's real ranks, and judges it alike. */
#include "base/sized.h"
#include "base/util.h"
#include "comm/request.h"
#include "comm/ring_host.h"
#include "os/system.h"
#include "study/ring/ring.h"

#include <string.h>

static void start(rondo_node *node, size_t position) { ring_start_node(node->owner, position); }

static void deliver(rondo_node *node, struct envelope *envelope) {
  ring_deliver(node->owner, envelope);
}

static bool is_over(const rondo_node *node, uint64_t *result) {
  *result = 0;
  return ring_must_stop(node->owner);
}

static uint64_t hash_setup(const struct setup *setup) {
  const struct run_parameters *given = &setup->given;
  const struct {
    const void *bytes;
    size_t count;
  } parts[] = {{&given->seed, sizeof given->seed},
               {&setup->goals, sizeof setup->goals},
               {&setup->election.time_n, sizeof setup->election.time_n},
               {setup->algorithm.name, strlen(setup->algorithm.name)},
               {&given->epsilon, sizeof given->epsilon},
               {setup->ids, given->nodes * sizeof *setup->ids},
               {given->inputs, given->nodes * sizeof *given->inputs},
               {given->contenders, given->nodes},
               {given->coins, given->nodes},
               {setup->starts, given->nodes}};
  uint64_t hash = 0;
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    uint64_t key[crypto_shorthash_KEYBYTES / sizeof hash] = {hash, i};
    if (parts[i].bytes)
      crypto_shorthash((void *)&hash, parts[i].bytes, parts[i].count, (void *)key);
  }
  return hash;
}

/* Also lets earlier requests end, and all ranks arrive. */
static rondo_status agree_on(rondo_comm *comm, const struct setup *setup) {
  TRY(request_run(comm, &(struct arguments){RONDO_BARRIER, .purpose = CALL_ELECT}));
  uint64_t hash = hash_setup(setup), largest[] = {hash, ~hash};
  TRY(request_run(comm, &(struct arguments){RONDO_ALLREDUCE, largest, largest, 2, RONDO_U64,
                                            RONDO_MAX, .purpose = CALL_ELECT}));
  if (largest[0] != ~largest[1])
    return comm_fail(comm, FAIL(RONDO_MISMATCH, "the ranks describe different elections"));
  return RONDO_OK;
}

/* Makes each rank's ring know what all the nodes did. */
static rondo_status gather_results(rondo_comm *comm, struct ring *ring) {
  struct rank_result {
    struct ring_checker checker;
    struct ring_counts counts;
  } own = {ring->checker, ring->counts};
  SCOPED_POOL(pool);
  struct rank_result *results = POOL_NEW(&pool, struct rank_result, ring->nodes);
  TRY(comm_share_failure(comm, pool_status(&pool)));
  TRY(request_run(comm, &(struct arguments){RONDO_ALLGATHER, &own, results, sizeof own,
                                            .purpose = CALL_ELECT}));
  checker_begin(&ring->checker, ring->setup);
  struct ring_counts total = {0};
  for (const struct rank_result *result = results; result < results + ring->nodes; result++) {
    checker_merge(&ring->checker, &result->checker);
    total.messages += result->counts.messages;
    total.bits += result->counts.bits;
    total.announcement += result->counts.announcement;
    total.time = MAX(total.time, result->counts.time);
  }
  ring->counts = total;
  return RONDO_OK;
}

static rondo_status check_for_ranks(const rondo_comm *comm, const struct setup *setup) {
  if (setup->given.nodes != (size_t)rondo_size(comm))
    return FAIL(RONDO_INVALID, "the ring has %zu nodes, but the job has %d ranks",
                setup->given.nodes, rondo_size(comm));
  if (setup->election.schedule || setup->election.order)
    return FAIL(RONDO_INVALID, "real processes follow no given schedule or order");
  if (setup->goals & RONDO_GOAL_ATTRITION)
    return FAIL(RONDO_INVALID, "%s never ends, so only the simulator can run it",
                setup->algorithm.name);
  return RONDO_OK;
}

rondo_status rondo_elect_on(rondo_comm *comm, const rondo_election *election,
                            rondo_outcome *outcome) {
  NEED(comm);
  SCOPED_POOL(pool);
  SCOPED_RING(ring);
  struct setup setup;
  struct embedding embedding;
  TRY(setup_prepare(&pool, election, &setup));
  TRY(check_for_ranks(comm, &setup));
  setup.is_lock_step = false;
  TRY(embedding_make(&pool, comm->topology, &embedding));
  TRY(ring_open(&ring, &setup));
  TRY(agree_on(comm, &setup));

  struct hosted_node hosted = {&ring.node, &ring.sent, true, start, deliver, is_over};
  double began = clock_now();
  TRY(ring_host_run(comm, &embedding, &hosted, &(uint64_t){0}));
  double seconds = clock_now() - began;
  rondo_outcome ours;
  TRY(gather_results(comm, &ring));
  TRY(ring_judge(&ring, &ours));
  ours.seconds = seconds;
  return sized_write(outcome, &ours, sizeof ours, "rondo_outcome");
}
