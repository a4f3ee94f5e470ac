/* The election of a job's leader. */
#include "base/float_mode.h"
#include "comm/request.h"
#include "comm/ring_host.h"
#include "protocol/elections/elections.h"
#include "protocol/ring/wrapper.h"

enum { RANK_BITS = 24, LAST_RANK = (1 << RANK_BITS) - 1 };
_Static_assert((int)JOB_MAX_RANKS <= (int)LAST_RANK, "a rank fits in an id");

/* This rank's node on the ring. */
struct voter {
  struct ring_node_host host;
  struct envelope_queue sent;
  bool knows_largest;
  uint64_t largest_id;
};

static void post(rondo_node *node, const rondo_message *message) {
  struct voter *voter = node->owner;
  struct envelope *envelope = envelope_make(&voter->host.store, message);
  if (!envelope)
    return;
  envelope->to =
      ring_neighbour(voter->host.given.nodes, voter->host.position, rondo_opposite(message->from));
  envelope->time = 0;
  QUEUE_PUSH(&voter->sent, envelope);
}

static void report(rondo_node *node, enum fact fact, uint64_t value) {
  struct voter *voter = node->owner;
  if (fact != FACT_MAXIMUM)
    return;
  voter->knows_largest = true;
  voter->largest_id = value;
}

static void start(rondo_node *node, size_t position) {
  node->host->position = position;
  ring_node_start(node);
}

/* The first node to know the largest id ends the run, which tells all ranks. */
static bool is_over(const rondo_node *node, uint64_t *largest_id) {
  const struct voter *voter = node->owner;
  *largest_id = voter->largest_id;
  return voter->knows_largest;
}

/* The algorithm was chosen by `bench/elections.py processes`. An id is a key and then a rank,
 * counted down so that the lowest wins a tie. */
static rondo_status find_largest(rondo_comm *comm, uint64_t key, uint64_t *largest_id) {
  SCOPED_POOL(pool);
  const rondo_protocol *protocol = &higham_przytycka_protocol;
  struct embedding embedding;
  TRY(wrap_time_n(&pool, RONDO_GOAL_B, &protocol));
  TRY(embedding_make(&pool, comm->topology, &embedding));
  struct voter voter = {.host = {.given.nodes = rondo_size(comm),
                                 .memory = pool_alloc(&pool, 1, ring_node_memory_size(protocol))}};
  TRY(pool_status(&pool));
  voter.host.memory->id = key << RANK_BITS | (LAST_RANK - rondo_rank(comm));

  rondo_node node = {protocol,     protocol_kinds(protocol), &voter.host,
                     .send = post, .report = report,         .owner = &voter};
  struct hosted_node hosted = {&node, &voter.sent, false, start, ring_node_deliver, is_over};
  rondo_status status = ring_host_run(comm, &embedding, &hosted, largest_id);
  pool_free(&voter.host.store.pool);
  return status;
}

static rondo_status elect_by_key(rondo_comm *comm, uint64_t key) {
  uint64_t id;
  TRY(find_largest(comm, key, &id));
  comm->leader = LAST_RANK - (int)(id & LAST_RANK);
  return RONDO_OK;
}

rondo_status comm_elect(rondo_comm *comm) {
  return comm_share_failure(comm, elect_by_key(comm, 0));
}

/* A priority and a rank do not fit one id, so the priority's halves are decided in turn. */
static rondo_status elect_by_priority(rondo_comm *comm, uint64_t priority) {
  uint64_t id;
  TRY(find_largest(comm, priority >> 32, &id));
  bool is_in_the_running = id >> RANK_BITS == priority >> 32;
  return elect_by_key(comm, is_in_the_running ? (priority & UINT32_MAX) + 1 : 0);
}

rondo_status rondo_elect_leader(rondo_comm *comm, uint64_t priority) {
  DEFAULT_FLOAT_MODE();
  TRY(request_run(comm, &(struct arguments){RONDO_BARRIER, .purpose = CALL_ELECT}));
  TRY(comm_share_failure(comm, elect_by_priority(comm, priority)));
  comm_lock(comm);
  comm->finished++; /* it counts as one collective */
  return comm_unlock(comm, RONDO_OK);
}
