/* Finds the median of a million numbers by bisection, with one allreduce a step. Half way through
 * a rank is killed. The others recover, share out its numbers, and get the right answer.
 *
 *   rondo run -t torus:3x3 --keep-going -- ./survive */
#include <rondo.h>

#include <signal.h>
#include <stdio.h>

enum { NUMBERS = 1000001, STEPS = 32, FATAL_STEP = 16 };

/* Stands for data that any rank can read or work out. */
static uint32_t number(uint32_t i) { return i * i * 2654435761U + i; }

static int64_t count_below(uint32_t bound, int share, int shares) {
  int64_t count = 0;
  for (uint32_t i = share; i < NUMBERS; i += shares)
    count += number(i) < bound;
  return count;
}

/* Sets *step to the first that some survivor has not finished. */
static rondo_status recover(rondo_comm *comm, int *step) {
  rondo_recovery report = {.size = sizeof report};
  rondo_status status = rondo_recover(comm, &report);
  if (status != RONDO_OK)
    return status;
  *step = (int)report.resume;
  for (int i = 0; i < report.lost_count && rondo_rank(comm) == rondo_leader(comm); i++)
    printf("rank %d is lost; %d ranks go on from step %d\n", report.lost[i], rondo_size(comm),
           *step);
  return RONDO_OK;
}

static rondo_status find_median(rondo_comm *comm, uint32_t *median) {
  int doomed = rondo_size(comm) > 2 && rondo_rank(comm) == rondo_size(comm) / 2;
  /* The bits known before each step. A recovery may send this rank back to an earlier one. */
  uint32_t known[STEPS + 1] = {0};
  rondo_status status = RONDO_OK;
  for (int step = 0; step < STEPS && status == RONDO_OK;) {
    if (doomed && step == FATAL_STEP)
      raise(SIGKILL);
    uint32_t guess = known[step] | 1U << (STEPS - 1 - step);
    int64_t own = count_below(guess, rondo_rank(comm), rondo_size(comm)), all;
    status = rondo_allreduce(comm, &own, &all, 1, RONDO_I64, RONDO_SUM);
    if (status == RONDO_OK) {
      known[step + 1] = all <= NUMBERS / 2 ? guess : known[step];
      step++;
    } else if (status == RONDO_PEER_FAILED) {
      status = recover(comm, &step);
    }
  }
  *median = known[STEPS];
  return status;
}

int main(void) {
  rondo_comm *comm;
  uint32_t median;
  if (rondo_init(NULL, &comm) != RONDO_OK || find_median(comm, &median) != RONDO_OK) {
    fprintf(stderr, "%s\n", rondo_last_error());
    rondo_finalize(comm);
    return 1;
  }
  int right =
      count_below(median, 0, 1) <= NUMBERS / 2 && count_below(median + 1, 0, 1) > NUMBERS / 2;
  if (rondo_rank(comm) == rondo_leader(comm))
    printf("the median is %lu, which is %s\n", (unsigned long)median, right ? "right" : "wrong");
  fflush(stdout);
  return rondo_finalize(comm) != RONDO_OK || !right;
}
