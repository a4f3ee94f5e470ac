/* A communicator gets its workers when it first makes a large call, so one that makes none has no
 * threads and no further connections. That call begins with up to four short ones:
 *
 *   all ranks         the most threads that any wants, and the fewest shards that any can afford
 *   lower -> higher   on each cable, a ticket for each further connection; the higher rank dials
 *   all ranks         whether any has failed to dial
 *   all ranks         whether any has failed to answer
 *
 * A failure to connect costs only speed: all ranks then keep to one shard. The short calls carry
 * the large one's signature, so ranks that disagree about that still find out.
 *
 * Invariant: all ranks settle on the same number of shards before any byte of the call moves. */
#include "comm/shard_setup.h"

#include "base/util.h"
#include "comm/comm.h"
#include "node/group_link.h"
#include "node/thread_count.h"
#include "schedule/shards.h"

int shards_for_call(const struct shard_setup *setup, const struct call *call) {
  return setup->shards > 1 ? MIN(call_most_shards(call), setup->shards) : 1;
}

static bool listens(const rondo_comm *comm, int port) {
  return comm->rank < comm->client.engine.ports[port].peer;
}

static struct link_ticket *tickets_of(const struct shard_setup *s, int port) {
  return &s->tickets[port * (s->proposed_shards - 1)];
}

/* Keeps the first cause. */
static void note_obstacle(struct shard_setup *s, rondo_status status) {
  if (status != RONDO_OK && !*s->obstacle)
    snprintf(s->obstacle, sizeof s->obstacle, "%.150s", rondo_last_error());
}

void shard_setup_forget(struct shard_setup *s) {
  if (s->vote)
    routine_release(s->vote);
  program_free(&s->trade);
  pool_free(&s->pool);
  *s = (struct shard_setup){0};
}

static const char *explain_one_thread(const struct shard_setup *s) {
  if (*s->obstacle)
    return s->obstacle;
  return s->ballot.threads > 1
             ? "another rank could not make more connections; its own output says why"
             : "no rank has the cables and the cores for more threads, or RONDO_THREADS limits "
               "them";
}

static void describe(const rondo_comm *comm, int shards) {
  const struct shard_setup *s = &comm->shard_setup;
  bool is_cut_down = shards < s->ballot.threads;
  const char *whose = comm->client.is_group ? "a group's" : "the job's";
  if (shards > 1)
    fprintf(stderr,
            "rondo: rank %d: %s large calls have %d connections on each cable, and %d %s%s\n",
            comm->job->rank, whose, shards, MIN(s->threads, shards),
            s->threads == 1 ? "thread" : "threads",
            is_cut_down ? "; a higher ulimit -n would allow more" : "");
  else
    fprintf(stderr, "rondo: rank %d: %s large calls keep to 1 thread: %s\n", comm->job->rank, whose,
            explain_one_thread(s));
}

static void settle(rondo_comm *comm, int shards) {
  if (comm->job->is_verbose)
    describe(comm, shards);
  if (shards == 1)
    shard_links_close(&comm->client);
  shard_setup_forget(&comm->shard_setup);
  comm->shard_setup.shards = shards;
}

/* ---- How each step begins ---- */

static rondo_status vote(rondo_comm *comm) {
  struct shard_setup *s = &comm->shard_setup;
  struct call call = call_on_buffer(RONDO_ALLREDUCE, rondo_size(comm), 0,
                                    sizeof s->ballot / sizeof(int32_t), sizeof(int32_t));
  struct reducer greatest = {reduce_kernel(comm->isa, RONDO_I32, RONDO_MAX),
                             .record_size = sizeof(int32_t)};
  if (!s->vote)
    TRY(program_cache_get(&comm->programs, &call, true, &s->vote));
  return engine_start(&comm->client.engine, routine_program(s->vote, 0), &s->ballot, &s->ballot,
                      &greatest, s->signature);
}

/* Returns false if a member is reached only through other ranks, whose relay has but one thread. */
static bool find_cable_ports(rondo_comm *comm) {
  struct client *client = &comm->client;
  for (int port = 0; port < client->engine.port_count; port++) {
    int cable_port = client->is_group ? group_link_cable_port(client, port)
                                      : comm_first_port(comm, &comm->renumbering,
                                                        client->engine.ports[port].cable);
    if (cable_port < 0)
      return false;
    comm->shard_setup.cable_ports[port] = cable_port;
  }
  return true;
}

static rondo_status vote_on_shards(rondo_comm *comm) {
  struct shard_setup *s = &comm->shard_setup;
  int ports = comm->client.engine.port_count, affordable = shard_links_affordable(&comm->client);
  s->cable_ports = POOL_NEW(&s->pool, int, ports);
  TRY(pool_status(&s->pool));
  if (!find_cable_ports(comm)) {
    affordable = 1;
    note_obstacle(s, FAIL(RONDO_INVALID, "some of its members have no cable between them"));
  }
  if (affordable == 1)
    note_obstacle(s, FAIL(RONDO_TOO_LARGE, "this process has too few descriptors; see ulimit -n"));
  s->threads = node_count_threads(comm->node, s->cable_ports, affordable > 1 ? ports : 0);
  s->ballot = (struct shard_ballot){s->threads, .negated_affordable = -affordable};
  return vote(comm);
}

/* To each rank, the logical vector is its own tickets. */
static rondo_status build_trade(rondo_comm *comm) {
  struct shard_setup *s = &comm->shard_setup;
  size_t ports = comm->client.engine.port_count,
         bytes = (s->proposed_shards - 1) * sizeof *s->tickets;
  struct transfer *transfers = POOL_NEW(&s->pool, struct transfer, ports);
  s->tickets = pool_alloc(&s->pool, ports, bytes);
  TRY(pool_status(&s->pool));
  for (int port = 0; port < (int)ports; port++) {
    int arc = port_arc(comm->topology, comm->rank, port);
    transfers[port] =
        (struct transfer){port * bytes, bytes, .arc = listens(comm, port) ? arc : arc_reverse(arc),
                          .action = ACTION_COPY};
  }
  struct schedule schedule = {
      comm->topology, call_on_buffer(RONDO_ALLREDUCE, rondo_size(comm), 0, ports * bytes, 1),
      .transfers = {transfers, ports, ports}};
  return program_build(&schedule, comm->rank, true, &s->trade);
}

static rondo_status trade_tickets(rondo_comm *comm) {
  struct shard_setup *s = &comm->shard_setup;
  struct client *client = &comm->client;
  TRY(build_trade(comm));
  note_obstacle(s, shard_links_open(client, s->cable_ports, s->proposed_shards, s->threads));
  for (int port = 0; port < client->engine.port_count && !*s->obstacle; port++)
    if (listens(comm, port))
      note_obstacle(s, shard_links_listen(client, port, tickets_of(s, port)));
  return engine_start(&client->engine, &s->trade, s->tickets, s->tickets, &(struct reducer){0},
                      s->signature);
}

/* A peer that lacks a ticket has failed, and will say so. */
static rondo_status dial(rondo_comm *comm) {
  struct shard_setup *s = &comm->shard_setup;
  for (int port = 0; port < comm->client.engine.port_count && !*s->obstacle; port++)
    if (!listens(comm, port) && tickets_of(s, port)[s->proposed_shards - 2].tcp_port)
      note_obstacle(s, shard_links_dial(&comm->client, port, tickets_of(s, port)));
  return RONDO_OK;
}

static rondo_status vote_on_failure(rondo_comm *comm) {
  struct shard_setup *s = &comm->shard_setup;
  s->ballot.has_failed = *s->obstacle != '\0';
  return vote(comm);
}

/* ---- Taking them in turn ---- */

static const struct setup_step {
  rondo_status (*begin)(rondo_comm *comm); /* or NULL */
  enum { ENDS_WITH_VOTE, ENDS_WITH_PROGRAM, ENDS_WITH_DIALS, ENDS_WITH_ANSWERS } end;
} steps[] = {{vote_on_shards, ENDS_WITH_VOTE}, {trade_tickets, ENDS_WITH_PROGRAM},
             {dial, ENDS_WITH_DIALS},          {vote_on_failure, ENDS_WITH_VOTE},
             {NULL, ENDS_WITH_ANSWERS},        {vote_on_failure, ENDS_WITH_VOTE}};

static rondo_status advance_step(rondo_comm *comm, const struct setup_step *step, bool *moved,
                                 bool *has_ended) {
  struct shard_setup *s = &comm->shard_setup;
  struct client *client = &comm->client;
  if (step->end == ENDS_WITH_DIALS || step->end == ENDS_WITH_ANSWERS) {
    if (!*s->obstacle)
      note_obstacle(s, shard_links_collect(client, step->end == ENDS_WITH_DIALS, has_ended));
    return RONDO_OK;
  }
  TRY(engine_advance(&client->engine, moved));
  *has_ended = engine_is_done(&client->engine);
  const struct shard_ballot *all = &s->ballot;
  if (*has_ended && step->end == ENDS_WITH_VOTE)
    s->proposed_shards = all->has_failed ? 1 : MIN(all->threads, -all->negated_affordable);
  return RONDO_OK;
}

rondo_status shard_setup_advance(rondo_comm *comm, const struct signature *signature, bool *moved) {
  struct shard_setup *s = &comm->shard_setup;
  bool has_ended = true;
  s->signature = signature;
  if (s->steps_begun > 0)
    TRY(advance_step(comm, &steps[s->steps_begun - 1], moved, &has_ended));
  if (!has_ended)
    return RONDO_OK;
  *moved = true;
  if (s->proposed_shards == 1 || s->steps_begun == COUNT_OF(steps)) {
    settle(comm, s->proposed_shards);
    return RONDO_OK;
  }
  const struct setup_step *next = &steps[s->steps_begun++];
  return next->begin ? next->begin(comm) : RONDO_OK;
}
