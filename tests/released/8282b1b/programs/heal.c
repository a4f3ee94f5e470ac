/* Adds up numbers, one allreduce a step. A rank is killed half way, and is started again. The
 * others recover, go on without it, and then let it back in and hand it the total so far.
 *
 *   rondo run -t ring:5 --restarts 1 -- ./heal */
#include <rondo.h>

#include <signal.h>
#include <stdio.h>

enum { STEPS = 1000, FATAL_STEP = 500, NUMBERS_A_STEP = 100 };

struct state {
  int64_t step, total;
};

static rondo_status take_step(rondo_comm *comm, struct state *state) {
  int64_t own = 0, all;
  for (int i = rondo_rank(comm); i < NUMBERS_A_STEP; i += rondo_size(comm))
    own += state->step * NUMBERS_A_STEP + i;
  rondo_status status = rondo_allreduce(comm, &own, &all, 1, RONDO_I64, RONDO_SUM);
  if (status == RONDO_OK)
    *state = (struct state){state->step + 1, state->total + all};
  return status;
}

/* After any change of members, all take the state of a rank that has come furthest. */
static rondo_status share_state(rondo_comm *comm, struct state *state) {
  int64_t size = rondo_size(comm), own = state->step * size + rondo_rank(comm), furthest;
  struct state copy = *state;
  rondo_status status = rondo_allreduce(comm, &own, &furthest, 1, RONDO_I64, RONDO_MAX);
  if (status == RONDO_OK)
    status = rondo_broadcast(comm, &copy, sizeof copy, RONDO_U8, (int)(furthest % size));
  if (status == RONDO_OK)
    *state = copy;
  return status;
}

static rondo_status let_ranks_in(rondo_comm *comm, struct state *state) {
  rondo_recovery report = {.size = sizeof report};
  rondo_status status = rondo_grow(comm, &report);
  return status == RONDO_OK && report.joined_count > 0 ? share_state(comm, state) : status;
}

static rondo_status recover(rondo_comm *comm, struct state *state) {
  rondo_status status = rondo_recover(comm, NULL);
  return status == RONDO_OK ? share_state(comm, state) : status;
}

/* At the end, it waits for the job to be whole. */
static rondo_status work(rondo_comm *comm, struct state *state, const rondo_options *options) {
  int is_doomed = !options->rejoin && rondo_rank(comm) == 1;
  rondo_status status = share_state(comm, state);
  for (;;) {
    while (status == RONDO_PEER_FAILED)
      status = recover(comm, state);
    if (status != RONDO_OK || (state->step == STEPS && rondo_size(comm) == options->ranks))
      return status;
    if (is_doomed && state->step == FATAL_STEP)
      raise(SIGKILL);
    if (state->step < STEPS)
      status = take_step(comm, state);
    if (status == RONDO_OK)
      status = let_ranks_in(comm, state);
  }
}

int main(void) {
  rondo_options options = {.size = sizeof options};
  rondo_comm *comm = NULL;
  struct state state = {0};
  if (rondo_options_from_environment(&options) != RONDO_OK ||
      rondo_init(&options, &comm) != RONDO_OK || work(comm, &state, &options) != RONDO_OK) {
    fprintf(stderr, "%s\n", rondo_last_error());
    rondo_finalize(comm);
    return 1;
  }
  int64_t count = (int64_t)STEPS * NUMBERS_A_STEP;
  int is_right = state.total == count * (count - 1) / 2;
  if (is_right && rondo_rank(comm) == 1)
    printf("%d ranks agree that the total is %lld\n", rondo_size(comm), (long long)state.total);
  fflush(stdout);
  return rondo_finalize(comm) != RONDO_OK || !is_right;
}
