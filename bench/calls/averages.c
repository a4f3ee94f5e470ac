/* Usage: rondo run -t SHAPE -- bench-averages [BYTES [TURNS]]
 *
 * Times an allreduce's average beside its sum, for each float type and two integer ones. The two
 * take turns, so that whatever else the machine does slows both alike. A time is the median over
 * the turns, of the slowest rank's seconds and of all ranks' processor seconds. */
#include "measure.h"

#include "../../src/base/random.h"
#include "../../src/engine/half.h"

enum { MOST_TURNS = 10000 };
enum { SUM, AVERAGE, OPS };

static rondo_comm *comm;

static void fill(void *buffer, size_t count, rondo_type type) {
  struct random chance = {rondo_rank(comm)};
  for (size_t i = 0; i < count; i++) {
    float value = (float)(200 * random_unit(&chance) - 100);
    switch (type) {
    case RONDO_F16: ((uint16_t *)buffer)[i] = f32_to_f16(value); break;
    case RONDO_BF16: ((uint16_t *)buffer)[i] = f32_to_bf16(value); break;
    case RONDO_F32: ((float *)buffer)[i] = value; break;
    case RONDO_F64: ((double *)buffer)[i] = value; break;
    case RONDO_I32: ((int32_t *)buffer)[i] = (int32_t)value; break;
    default: ((int64_t *)buffer)[i] = (int64_t)value;
    }
  }
}

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_of_all(double *seconds, int turns, rondo_op over_ranks) {
  check(rondo_allreduce(comm, seconds, seconds, turns, RONDO_F64, over_ranks));
  qsort(seconds, turns, sizeof *seconds, by_value);
  return seconds[turns / 2];
}

static void compare(void *send, void *recv, size_t bytes, int turns, rondo_type type) {
  static double wall[OPS][MOST_TURNS], processor[OPS][MOST_TURNS];
  size_t count = bytes / rondo_type_size(type);
  fill(send, count, type);
  for (int turn = 0; turn < turns; turn++)
    for (int op = SUM; op < OPS; op++) {
      check(rondo_barrier(comm));
      double began = seconds_on(CLOCK_MONOTONIC), used = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
      check(rondo_allreduce(comm, send, recv, count, type, op == SUM ? RONDO_SUM : RONDO_AVERAGE));
      wall[op][turn] = seconds_on(CLOCK_MONOTONIC) - began;
      processor[op][turn] = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - used;
    }
  double time[OPS], work[OPS];
  for (int op = SUM; op < OPS; op++) {
    time[op] = median_of_all(wall[op], turns, RONDO_MAX);
    work[op] = median_of_all(processor[op], turns, RONDO_SUM);
  }
  if (rondo_rank(comm) == 0)
    printf("%-4s %10.1f %14.1f %7.3f %19.3f\n", rondo_type_name(type), 1e6 * time[SUM],
           1e6 * time[AVERAGE], time[AVERAGE] / time[SUM], work[AVERAGE] / work[SUM]);
}

int main(int argc, char **argv) {
  static const rondo_type types[] = {RONDO_F16, RONDO_BF16, RONDO_F32,
                                     RONDO_F64, RONDO_I32,  RONDO_I64};
  size_t bytes = argc > 1 ? strtoull(argv[1], NULL, 10) : 16 << 20;
  long turns = argc > 2 ? strtol(argv[2], NULL, 10) : 51;
  if (bytes == 0 || turns < 1 || turns > MOST_TURNS) {
    fprintf(stderr, "usage: %s [BYTES [TURNS]], with 1 to %d turns\n", argv[0], MOST_TURNS);
    return 2;
  }
  void *send = malloc(bytes), *recv = malloc(bytes);
  check(send && recv ? rondo_init(NULL, &comm) : RONDO_NO_MEMORY);
  if (rondo_rank(comm) == 0)
    printf("type   sum (us)   average (us)   ratio   of processor time\n");
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    compare(send, recv, bytes, (int)turns, types[i]);
  free(send);
  free(recv);
  check(rondo_finalize(comm));
  return 0;
}
