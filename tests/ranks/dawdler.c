/* dawdler LATE_RANK ROUNDS [LOST_RANK]: makes known calls, to which one rank comes late.
 *
 * It is late only in the first rounds, so that a report which forgets those gets it wrong. */
#include "support/rank.h"

#include <signal.h>
#include <stdlib.h>

enum { COUNT = 1024, LATE_ROUNDS = 10, MICROSECONDS_LATE = 50000, MESSAGE_BYTES = 1 << 20 };

static void lose(rondo_comm *comm, int rank) {
  if (rondo_rank(comm) == rank)
    raise(SIGKILL);
  EXPECT(rondo_barrier(comm) == RONDO_PEER_FAILED, "the loss went unnoticed");
  EXPECT_OK(rondo_recover(comm, NULL));
}

static void use_a_group_and_a_message(rondo_comm *comm) {
  static char message[MESSAGE_BYTES];
  rondo_comm *group;
  EXPECT_OK(rondo_split(comm, rondo_rank(comm) % 2, 0, &group));
  EXPECT_OK(rondo_barrier(group));
  EXPECT_OK(rondo_finalize(group));
  if (rondo_rank(comm) == 0)
    EXPECT_OK(rondo_send(comm, message, sizeof message, 1, 0));
  if (rondo_rank(comm) == 1)
    EXPECT_OK(rondo_receive(comm, message, sizeof message, 0, 0, NULL));
}

int main(int argc, char **argv) {
  static float data[COUNT];
  rondo_comm *comm;
  EXPECT(argc > 2, "usage: dawdler LATE_RANK ROUNDS [LOST_RANK]");
  EXPECT_OK(rondo_init(NULL, &comm));
  int is_late = rondo_rank(comm) == strtol(argv[1], NULL, 10);
  if (argc > 3)
    lose(comm, (int)strtol(argv[3], NULL, 10));
  for (long round = 0; round < strtol(argv[2], NULL, 10); round++) {
    if (is_late && round < LATE_ROUNDS)
      usleep(MICROSECONDS_LATE);
    EXPECT_OK(rondo_allreduce(comm, data, data, COUNT, RONDO_F32, RONDO_SUM));
  }
  EXPECT_OK(rondo_broadcast(comm, data, COUNT, RONDO_U8, 0));
  use_a_group_and_a_message(comm);
  EXPECT_OK(rondo_finalize(comm));
  return 0;
}
