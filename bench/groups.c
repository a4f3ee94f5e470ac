/* Times a scene with a buffer of 4 MiB, and prints the seconds on rank 0: after a warm-up, the
 * median of runs that start from a barrier and last as long as their slowest rank.
 *
 *   bench-groups alternate | rows | neighbour | opposite | allreduce | overlap [SECONDS]
 *
 * The seconds are how long a rank sleeps, outside rondo. */
#include "../tests/support/rank.h"
#include "peers/median.h"

enum { COUNT = 1 << 20, RUNS = 3 };

static rondo_comm *job, *group;
static float in[COUNT], out[COUNT];
static double sleep_seconds;

static void sleep_outside(void) { usleep((useconds_t)(1e6 * sleep_seconds)); }

static void expect_all(float value) {
  for (int i = 0; i < COUNT; i++)
    EXPECT(out[i] == value * (float)(i % 7), "element %d is wrong", i);
}

static double time_allreduce(void) {
  double began = now();
  EXPECT_OK(rondo_allreduce(group, in, out, COUNT, RONDO_F32, RONDO_SUM));
  double seconds = now() - began;
  expect_all((float)rondo_size(group));
  return seconds;
}

static double time_overlap(void) {
  double began = now();
  rondo_request *request;
  EXPECT_OK(rondo_iallreduce(job, in, out, COUNT, RONDO_F32, RONDO_SUM, &request));
  sleep_outside();
  EXPECT_OK(rondo_wait(&request));
  double seconds = now() - began;
  expect_all((float)rondo_size(job));
  return seconds;
}

/* The receiver's time counts. All but the two ends sleep. */
static double time_send(int to) {
  double began = now();
  if (rondo_rank(job) == to) {
    EXPECT_OK(rondo_receive(job, out, sizeof out, 0, 0, NULL));
    double seconds = now() - began;
    expect_all(1);
    return seconds;
  }
  if (rondo_rank(job) == 0)
    EXPECT_OK(rondo_send(job, in, sizeof in, to, 0));
  else
    sleep_outside();
  return 0;
}

static double time_scene(const char *scene) {
  if (!strcmp(scene, "neighbour"))
    return time_send(1);
  if (!strcmp(scene, "opposite"))
    return time_send(rondo_size(job) / 2);
  return strcmp(scene, "overlap") ? time_allreduce() : time_overlap();
}

static void make_group(const char *scene) {
  int rank = rondo_rank(job);
  if (!strcmp(scene, "alternate"))
    EXPECT_OK(rondo_split(job, rank % 2, rank, &group));
  else if (!strcmp(scene, "rows"))
    EXPECT_OK(rondo_split(job, rondo_topology_coordinate(rondo_comm_topology(job), rank, 0), rank,
                          &group));
  else
    group = job;
}

int main(int argc, char **argv) {
  EXPECT(argc >= 2, "usage: %s SCENE [SECONDS]", argv[0]);
  sleep_seconds = argc > 2 ? strtod(argv[2], NULL) : 0;
  EXPECT_OK(rondo_init(NULL, &job));
  make_group(argv[1]);
  for (int i = 0; i < COUNT; i++)
    in[i] = (float)(i % 7);
  double times[1 + RUNS];
  for (int run = 0; run <= RUNS; run++) {
    memset(out, 0, sizeof out);
    EXPECT_OK(rondo_barrier(job));
    times[run] = time_scene(argv[1]);
  }
  EXPECT_OK(rondo_allreduce(job, times, times, 1 + RUNS, RONDO_F64, RONDO_MAX));
  if (rondo_rank(job) == 0)
    printf("%.6f\n", median(times + 1, RUNS));
  if (group != job)
    EXPECT_OK(rondo_finalize(group));
  return rondo_finalize(job);
}
