/* Usage: rondo run -t SHAPE -- bench-averages [BYTES [TURNS]]
 *
 * Times an allreduce's sum and its average, for each float type and two integer ones. They all take
 * turns, so that whatever else the machine does slows them alike. A line has a type, and for
 * its sum and its average the median over the turns of the slowest rank's seconds. */
#include "measure.h"

#include "../../src/base/random.h"
#include "../../src/engine/half.h"

enum { MOST_TURNS = 10000 };
enum { SUM, AVERAGE, OPS };

static const rondo_type types[] = {RONDO_F32, RONDO_F16, RONDO_BF16,
                                   RONDO_F64, RONDO_I32, RONDO_I64};
enum { TYPES = sizeof types / sizeof *types };

static rondo_comm *comm;
static double wall[TYPES][OPS][MOST_TURNS];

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

static double median_of_slowest(double *seconds, int turns) {
  check(rondo_allreduce(comm, seconds, seconds, turns, RONDO_F64, RONDO_MAX));
  qsort(seconds, turns, sizeof *seconds, by_value);
  return seconds[turns / 2];
}

static void take_turn(char *inputs, void *recv, size_t bytes, int turn) {
  for (int t = 0; t < TYPES; t++)
    for (int op = SUM; op < OPS; op++) {
      size_t count = bytes / rondo_type_size(types[t]);
      check(rondo_barrier(comm));
      double began = seconds_on(CLOCK_MONOTONIC);
      check(rondo_allreduce(comm, inputs + t * bytes, recv, count, types[t],
                            op == SUM ? RONDO_SUM : RONDO_AVERAGE));
      wall[t][op][turn] = seconds_on(CLOCK_MONOTONIC) - began;
    }
}

static void report(int turns) {
  for (int t = 0; t < TYPES; t++) {
    double sum = median_of_slowest(wall[t][SUM], turns);
    double average = median_of_slowest(wall[t][AVERAGE], turns);
    if (rondo_rank(comm) == 0)
      printf("%s %g %g\n", rondo_type_name(types[t]), sum, average);
  }
}

int main(int argc, char **argv) {
  size_t bytes = argc > 1 ? strtoull(argv[1], NULL, 10) : 32 << 20;
  long turns = argc > 2 ? strtol(argv[2], NULL, 10) : 51;
  if (bytes == 0 || bytes % 8 != 0 || turns < 1 || turns > MOST_TURNS) {
    fprintf(stderr, "usage: %s [BYTES [TURNS]], with a multiple of 8 and 1 to %d turns\n", argv[0],
            MOST_TURNS);
    return 2;
  }
  char *inputs = calloc(TYPES, bytes), *recv = malloc(bytes);
  check(inputs && recv ? rondo_init(NULL, &comm) : RONDO_NO_MEMORY);
  for (int t = 0; t < TYPES; t++)
    fill(inputs + t * bytes, bytes / rondo_type_size(types[t]), types[t]);
  for (int turn = 0; turn < turns; turn++)
    take_turn(inputs, recv, bytes, turn);
  report((int)turns);
  free(inputs);
  free(recv);
  check(rondo_finalize(comm));
  return 0;
}
