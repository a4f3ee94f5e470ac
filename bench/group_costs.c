/* What groups cost. Rank 0 prints two figures in seconds, which are measured in turns, so that they
 * meet the same noise.
 *
 *   bench-group-costs allreduce BYTES   a call on the job, and on a group of all its ranks
 *   bench-group-costs idle GROUPS       an 8-byte message without those idle groups, and with them
 *   bench-group-costs relayed BYTES     on ring:4, the worst round trip between ranks 0 and 2 while
 *                                       ranks 1 and 3 each reduce that much; and their call */
#include "../tests/support/rank.h"
#include "peers/median.h"

#include <stdbool.h>

enum { TURNS = 31, MOST_GROUPS = 1024 };

static rondo_comm *job;
static int rank;

static rondo_comm *group_of_all(void) {
  rondo_comm *group;
  EXPECT_OK(rondo_split(job, 0, rank, &group));
  return group;
}

static void *filled(size_t bytes) {
  void *buffer = malloc(bytes);
  EXPECT(buffer, "out of memory");
  return memset(buffer, 1, bytes);
}

static void compare_allreduces(size_t bytes, double figures[2]) {
  rondo_comm *comms[] = {job, group_of_all()};
  void *in = filled(bytes), *out = filled(bytes);
  int calls = 1 + (int)((16 << 20) / (bytes + (16 << 10)));
  double times[2][TURNS];
  for (int turn = 0; turn < 2 * TURNS; turn++) {
    rondo_comm *comm = comms[turn % 2];
    EXPECT_OK(rondo_allreduce(comm, in, out, bytes / 4, RONDO_I32, RONDO_SUM));
    double began = now();
    for (int call = 0; call < calls; call++)
      EXPECT_OK(rondo_allreduce(comm, in, out, bytes / 4, RONDO_I32, RONDO_SUM));
    times[turn % 2][turn / 2] = (now() - began) / calls;
    EXPECT(((char *)out)[bytes - 1] == rondo_size(job), "the sum is wrong");
  }
  figures[0] = median(times[0], TURNS);
  figures[1] = median(times[1], TURNS);
  EXPECT_OK(rondo_finalize(comms[1]));
  free(in);
  free(out);
}

/* Between ranks 0 and `far`. Rank 0 says whether more will follow. */
static bool round_trip(int far, bool has_more) {
  uint64_t word = has_more;
  if (rank == 0)
    EXPECT_OK(rondo_send(job, &word, sizeof word, far, 0));
  EXPECT_OK(rondo_receive(job, &word, sizeof word, far - rank, 0, NULL));
  if (rank == far)
    EXPECT_OK(rondo_send(job, &word, sizeof word, 0, 0));
  return word;
}

static double time_message(void) {
  enum { ROUND_TRIPS = 2000 };
  EXPECT_OK(rondo_barrier(job));
  double began = now();
  for (int i = 0; rank < 2 && i < ROUND_TRIPS; i++)
    round_trip(1, true);
  return (now() - began) / ROUND_TRIPS / 2;
}

static void compare_messages(size_t count, double figures[2]) {
  static rondo_comm *groups[MOST_GROUPS];
  EXPECT(count <= MOST_GROUPS, "too many groups");
  double times[2][TURNS];
  for (int turn = 0; turn < TURNS; turn++) {
    times[0][turn] = time_message();
    for (size_t i = 0; i < count; i++)
      groups[i] = group_of_all();
    times[1][turn] = time_message();
    for (size_t i = 0; i < count; i++)
      EXPECT_OK(rondo_finalize(groups[i]));
  }
  figures[0] = median(times[0], TURNS);
  figures[1] = median(times[1], TURNS);
}

static double time_worst_round_trip(void) {
  double worst = 0, end = now() + 2;
  for (bool has_more = true; has_more; usleep(1000)) {
    double began = now();
    has_more = round_trip(2, began < end);
    double seconds = now() - began;
    if (rank == 0 && seconds > worst)
      worst = seconds;
  }
  return worst;
}

/* An average in a group of one is a single long pass, with no link to wait for. */
static double time_lone_reduction(size_t bytes) {
  rondo_comm *alone;
  EXPECT_OK(rondo_group(job, &rank, 1, 0, &alone));
  void *in = filled(bytes), *out = malloc(bytes);
  double began = now();
  EXPECT_OK(rondo_allreduce(alone, in, out, bytes / 2, RONDO_F16, RONDO_AVERAGE));
  double seconds = now() - began;
  EXPECT_OK(rondo_finalize(alone));
  free(in);
  free(out);
  return seconds;
}

static void relay_while_reducing(size_t bytes, double figures[2]) {
  EXPECT(rondo_size(job) == 4, "this needs four ranks");
  figures[rank % 2] = rank % 2 ? time_lone_reduction(bytes) : time_worst_round_trip();
  EXPECT_OK(rondo_allreduce(job, figures, figures, 2, RONDO_F64, RONDO_MAX));
}

int main(int argc, char **argv) {
  EXPECT(argc == 3, "usage: %s allreduce|idle|relayed NUMBER", argv[0]);
  size_t number = strtoull(argv[2], NULL, 10);
  EXPECT_OK(rondo_init(NULL, &job));
  rank = rondo_rank(job);
  double figures[2] = {0};
  if (!strcmp(argv[1], "allreduce"))
    compare_allreduces(number, figures);
  else if (!strcmp(argv[1], "idle"))
    compare_messages(number, figures);
  else
    relay_while_reducing(number, figures);
  if (rank == 0)
    printf("%.9f %.9f\n", figures[0], figures[1]);
  return rondo_finalize(job);
}
