/* Rank 0 sends rank 1 many messages, each with a tag of its own, and rank 1 wants the last first.
 * It prints the seconds from the first call until all have arrived.
 *
 *   bench-matching sends-first | receives-first | any-rank */
#include "../tests/support/rank.h"
#include "peers/median.h"

#include <stdbool.h>

enum { MESSAGES = 65000 };

static rondo_comm *job;
static rondo_request *requests[MESSAGES];
static int numbers[MESSAGES];

static void start_sends(void) {
  for (int tag = 0; tag < MESSAGES; tag++) {
    numbers[tag] = tag;
    EXPECT_OK(rondo_isend(job, &numbers[tag], sizeof *numbers, 1, tag, &requests[tag]));
  }
}

static void receive_in_reverse(int from, bool blocks) {
  for (int tag = MESSAGES - 1; tag >= 0; tag--) {
    EXPECT_OK(rondo_ireceive(job, &numbers[tag], sizeof *numbers, from, tag, NULL, &requests[tag]));
    if (blocks)
      EXPECT_OK(rondo_wait(&requests[tag]));
  }
}

int main(int argc, char **argv) {
  EXPECT(argc == 2, "usage: %s sends-first | receives-first | any-rank", argv[0]);
  bool receives_first = !strcmp(argv[1], "receives-first");
  EXPECT_OK(rondo_init(NULL, &job));
  bool sends = rondo_rank(job) == 0;
  double began = now();
  if (sends == receives_first)
    EXPECT_OK(rondo_barrier(job));
  if (sends)
    start_sends();
  else
    receive_in_reverse(strcmp(argv[1], "any-rank") ? 0 : RONDO_ANY_RANK, !receives_first);
  if (sends != receives_first)
    EXPECT_OK(rondo_barrier(job));
  for (int tag = 0; tag < MESSAGES; tag++) {
    EXPECT_OK(rondo_wait(&requests[tag]));
    EXPECT(numbers[tag] == tag, "message %d is wrong", tag);
  }
  if (!sends)
    printf("%.6f\n", now() - began);
  return rondo_finalize(job);
}
