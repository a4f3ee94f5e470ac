/* Makes checked calls, recovers from every failure, and grows after every step unless its argument
 * is "never". With "forks", it starts a worker in each epoch. With "groups", it makes each sum in
 * a new group. If it is excluded, it rejoins. It ends once any rank has had SIGUSR1.
 *
 * It prints a line for each epoch: the number, the step, the ranks, the cables, how many ranks have
 * just joined, and the plan of a large allreduce. */
#include "support/rank.h"

#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/prctl.h>

enum { MOST_COUNT = 20000, MOST_RANKS = 64, STEPS_A_CYCLE = 8 };

static volatile sig_atomic_t is_told_to_stop;
static bool sums_in_groups;

static void on_signal(__attribute__((unused)) int number) { is_told_to_stop = true; }

static rondo_status sum(rondo_comm *comm, uint64_t step, bool *stops) {
  static uint64_t in[MOST_COUNT], out[MOST_COUNT];
  uint64_t size = rondo_size(comm), rank = rondo_rank(comm);
  size_t count = step % STEPS_A_CYCLE == 1 ? MOST_COUNT : 2;
  in[0] = is_told_to_stop;
  for (size_t i = 1; i < count; i++)
    in[i] = (step + i) << rank;
  PASS_ON(rondo_allreduce(comm, in, out, count, RONDO_U64, RONDO_SUM));
  for (size_t i = 1; i < count; i++)
    EXPECT(out[i] == (step + i) * ((1ULL << size) - 1), "step %" PRIu64 " has a wrong sum", step);
  *stops = out[0] > 0;
  return RONDO_OK;
}

static rondo_status sum_in_a_group(rondo_comm *comm, uint64_t step, bool *stops) {
  rondo_comm *group;
  PASS_ON(rondo_split(comm, 0, rondo_rank(comm), &group));
  rondo_status status = sum(group, step, stops);
  rondo_finalize(group);
  return status;
}

static rondo_status trade_unevenly(rondo_comm *comm, uint64_t step) {
  int size = rondo_size(comm), rank = rondo_rank(comm);
  size_t counts[MOST_RANKS], total = 0;
  uint64_t in[2 * MOST_RANKS], out[2 * MOST_RANKS];
  for (int peer = 0; peer < size; peer++) {
    counts[peer] = (rank + peer) % 3;
    for (size_t i = 0; i < counts[peer]; i++)
      in[total++] = step + rank;
  }
  PASS_ON(rondo_alltoallv(comm, in, counts, out, counts, RONDO_U64));
  const uint64_t *next = out;
  for (int peer = 0; peer < size; peer++)
    for (size_t i = 0; i < counts[peer]; i++)
      EXPECT(*next++ == step + peer, "step %" PRIu64 " has a wrong block", step);
  return RONDO_OK;
}

/* Over the relay channels. */
static rondo_status pass_round_a_group(rondo_comm *comm, uint64_t step) {
  rondo_comm *group;
  PASS_ON(rondo_split(comm, rondo_rank(comm) % 2, 0, &group));
  int size = rondo_size(group), rank = rondo_rank(group), from = (rank + size - 1) % size;
  uint64_t own = step + rank, got;
  rondo_status status = rondo_send_receive(group, &own, sizeof own, (rank + 1) % size, 0, &got,
                                           sizeof got, from, 0, NULL);
  EXPECT(status != RONDO_OK || got == step + from, "step %" PRIu64 " has a wrong message", step);
  rondo_finalize(group);
  return status;
}

static rondo_status take_step(rondo_comm *comm, uint64_t step, bool *stops) {
  if (sums_in_groups)
    return sum_in_a_group(comm, step, stops);
  if (step % STEPS_A_CYCLE == 2)
    PASS_ON(pass_round_a_group(comm, step));
  return step % STEPS_A_CYCLE == 3 ? trade_unevenly(comm, step) : sum(comm, step, stops);
}

static void check_numbering(const rondo_comm *comm, const rondo_recovery *r) {
  EXPECT(rondo_size(comm) == r->old_size - r->lost_count + r->joined_count, "the sizes differ");
  int rank = 0, joined = 0;
  for (int old = 0; old < r->old_size; old++) {
    for (; joined < r->joined_count && r->joined[joined] == rank; joined++)
      rank++;
    if (r->new_ranks[old] >= 0)
      EXPECT(r->new_ranks[old] == rank++, "old rank %d is out of order", old);
  }
  EXPECT(r->old_rank < 0 || r->new_ranks[r->old_rank] == rondo_rank(comm), "its own rank is wrong");
}

/* Returns the step to go on from. */
static uint64_t announce(rondo_comm *comm) {
  rondo_recovery r = {.size = sizeof r};
  rondo_explanation plan = {.size = sizeof plan};
  EXPECT_OK(rondo_last_recovery(comm, &r));
  check_numbering(comm, &r);
  rondo_explain(comm, RONDO_ALLREDUCE, 1 << 20, RONDO_F32, 0, &plan);
  printf("%" PRIu64 " %" PRIu64 " %d %d %d %s\n", r.epoch, r.resume, rondo_size(comm),
         rondo_topology_cables(rondo_comm_topology(comm)), r.joined_count,
         *plan.algorithm ? plan.algorithm : "-");
  fflush(stdout);
  return r.resume;
}

/* The pause lets the library begin to listen for a lost rank. */
static void fork_worker(void) {
  usleep(50000);
  if (fork() == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sleep(60);
    _exit(0);
  }
}

static rondo_status work(rondo_comm *comm, bool grows, bool forks) {
  rondo_recovery r = {.size = sizeof r};
  uint64_t step = announce(comm);
  EXPECT_OK(rondo_last_recovery(comm, &r));
  for (bool stops = false; !stops;) {
    uint64_t epoch = r.epoch;
    rondo_status status = take_step(comm, step++, &stops);
    if (status == RONDO_OK && grows && !stops)
      status = rondo_grow(comm, &r);
    if (status == RONDO_PEER_FAILED)
      status = rondo_recover(comm, &r);
    PASS_ON(status);
    if (r.epoch != epoch && forks)
      fork_worker();
    if (r.epoch != epoch)
      step = announce(comm);
    usleep(1000);
  }
  return RONDO_OK;
}

int main(int argc, char **argv) {
  bool grows = argc < 2 || strcmp(argv[1], "never") != 0;
  sums_in_groups = argc > 1 && !strcmp(argv[1], "groups");
  rondo_options options = {.size = sizeof options};
  EXPECT_OK(rondo_options_from_environment(&options));
  signal(SIGUSR1, on_signal);
  for (;; options.rejoin = true) {
    rondo_comm *comm;
    EXPECT_OK(rondo_init(&options, &comm));
    rondo_status status = work(comm, grows, argc > 1 && !strcmp(argv[1], "forks"));
    EXPECT(status == RONDO_OK || status == RONDO_EXCLUDED, "%s", rondo_last_error());
    rondo_finalize(comm);
    if (status == RONDO_OK)
      return 0;
  }
}
