/* Makes checked calls until all ranks have had SIGUSR1, and prints each failure before it recovers.
 * A "busy" rank makes allreduces, a "reliable" one broadcasts, and an "idle" one waits for the
 * signal and then makes one allreduce that is too large for any socket's buffers. A "group"
 * rank is busy in a group of all ranks, until the first failure.
 * Prints "ready" first, and last the number of cables that are left, or "excluded". */
#include "support/rank.h"

#include <signal.h>

enum { SMALL = 1 << 16, LARGE = 8 << 20 };

static rondo_comm *comm, *group;
static int32_t data[LARGE];
static volatile sig_atomic_t told_to_stop;

static void note_signal(int number) { told_to_stop = number; }

static rondo_status take_turn(const char *kind, int32_t *all_told) {
  size_t count = strcmp(kind, "idle") ? SMALL : LARGE;
  int32_t wanted = 1, told = told_to_stop != 0;
  for (size_t i = 0; i < count; i++)
    data[i] = 1;
  rondo_status status;
  if (strcmp(kind, "reliable") != 0) {
    wanted = rondo_size(comm);
    status = rondo_allreduce(group ? group : comm, data, data, count, RONDO_I32, RONDO_SUM);
  } else {
    status = rondo_reliable_broadcast(comm, data, count * sizeof *data, 0);
  }
  if (status != RONDO_OK)
    return status;
  EXPECT(data[0] == wanted && data[count - 1] == wanted, "the result is wrong");
  return rondo_allreduce(comm, &told, all_told, 1, RONDO_I32, RONDO_MIN);
}

int main(int argc, char **argv) {
  EXPECT(argc == 2, "name a kind of rank");
  setvbuf(stdout, NULL, _IOLBF, 0);
  signal(SIGUSR1, note_signal);
  EXPECT_OK(rondo_init(NULL, &comm));
  if (!strcmp(argv[1], "group")) {
    EXPECT_OK(rondo_split(comm, 0, 0, &group));
    EXPECT_OK(take_turn(argv[1], &(int32_t){0})); /* which makes its links */
  }
  puts("ready");
  while (!strcmp(argv[1], "idle") && !told_to_stop)
    usleep(10000);
  rondo_status status = RONDO_OK;
  for (int32_t all_told = 0; !all_told && status == RONDO_OK; usleep(10000))
    if (take_turn(argv[1], &all_told) != RONDO_OK) {
      puts(rondo_last_error());
      all_told = 0;
      rondo_finalize(group);
      group = NULL;
      status = rondo_recover(comm, NULL);
    }
  if (status == RONDO_OK)
    printf("%d cables\n", rondo_topology_cables(rondo_comm_topology(comm)));
  else
    puts("excluded");
  rondo_finalize(group);
  rondo_finalize(comm);
  return 0;
}
