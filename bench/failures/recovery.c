/* A rank for bench/failures.py, which has these parts:
 *
 *   outage BYTES  Repeats an allreduce until one succeeds after a recovery. Prints the clock then,
 *                 and the share of a core that the failed call used.
 *   remnant BYTES Loses the last rank, and prints the time of an allreduce among the others.
 *   stripe BYTES TO SPARE  Prints the time of a striped send from rank 0.
 *   heal BYTES    Repeats a short allreduce and rondo_grow, and prints the time from before
 *                 rondo_init to its first right result. After SIGUSR1, times an allreduce.
 *   grow 0        Prints the times of 1,000 barriers, and of 1,000 calls of rondo_grow with
 *                 nobody waiting. */
#include <rondo.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { REPEATS = 3, MANY = 1000 };

/* A shorter call was at work and not waiting, as when its plan does not use the cut cable. */
#define LONG_WAIT 0.1

static rondo_comm *comm;
static float *input, *output;
static size_t count;

static void check(rondo_status status) {
  if (status != RONDO_OK) {
    fprintf(stderr, "%s\n", rondo_last_error());
    exit(1);
  }
}

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void check_output(float wanted) {
  for (size_t i = 0; i < count; i++)
    if (output[i] != wanted) {
      fputs("a result is wrong\n", stderr);
      exit(1);
    }
}

static rondo_status allreduce(void) {
  return rondo_allreduce(comm, input, output, count, RONDO_F32, RONDO_SUM);
}

static void outage(void) {
  check(allreduce());
  puts("ready");
  fflush(stdout);
  double waited = 0, used = 0;
  for (rondo_status status = RONDO_OK; status == RONDO_OK;) {
    double start = seconds_on(CLOCK_MONOTONIC), cpu = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    status = allreduce();
    waited = seconds_on(CLOCK_MONOTONIC) - start;
    used = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu;
  }
  do
    check(rondo_recover(comm, NULL));
  while (allreduce() != RONDO_OK);
  double end = seconds_on(CLOCK_MONOTONIC);
  check_output((float)rondo_size(comm));
  printf("%.6f %.6f\n", end, waited > LONG_WAIT ? used / waited : 0);
}

/* The mean of some runs, after one to warm up. Each ends when the slowest rank is done. */
static double mean_time(void (*run)(void)) {
  double total = 0;
  for (int repeat = 0; repeat <= REPEATS; repeat++) {
    check(rondo_barrier(comm));
    double start = seconds_on(CLOCK_MONOTONIC);
    run();
    double took = seconds_on(CLOCK_MONOTONIC) - start;
    check(rondo_allreduce(comm, &took, &took, 1, RONDO_F64, RONDO_MAX));
    total += repeat > 0 ? took : 0;
  }
  return total / REPEATS;
}

static void print_time(void (*run)(void)) { printf("%.6f\n", mean_time(run)); }

static void checked_allreduce(void) { check(allreduce()); }

static void remnant(void) {
  /* The last rank stays until all have started. */
  if (rondo_barrier(comm) == RONDO_OK && rondo_rank(comm) == rondo_size(comm) - 1)
    raise(SIGKILL);
  while (rondo_barrier(comm) == RONDO_OK)
    continue;
  do
    check(rondo_recover(comm, NULL));
  while (rondo_barrier(comm) != RONDO_OK);
  print_time(checked_allreduce);
  check_output((float)rondo_size(comm));
}

static volatile sig_atomic_t is_told_to_stop;

static void on_signal(__attribute__((unused)) int number) { is_told_to_stop = 1; }

static void heal(double began) {
  signal(SIGUSR1, on_signal);
  for (int sums[] = {0, 0}; sums[1] == 0;) {
    rondo_status status =
        rondo_allreduce(comm, (int[]){1, is_told_to_stop}, sums, 2, RONDO_I32, RONDO_SUM);
    if (status == RONDO_OK && sums[0] != rondo_size(comm))
      exit(1);
    if (status == RONDO_OK && began > 0) {
      printf("%.6f\n", seconds_on(CLOCK_MONOTONIC) - began);
      fflush(stdout);
      began = 0;
    }
    if (status == RONDO_OK)
      status = rondo_grow(comm, NULL);
    if (status != RONDO_OK)
      check(rondo_recover(comm, NULL));
  }
  print_time(checked_allreduce);
  check_output((float)rondo_size(comm));
}

static void many_barriers(void) {
  for (int i = 0; i < MANY; i++)
    check(rondo_barrier(comm));
}

static void many_growths(void) {
  for (int i = 0; i < MANY; i++)
    check(rondo_grow(comm, NULL));
}

static int target, spare_paths;

static void stripe(void) {
  if (rondo_rank(comm) == 0)
    check(rondo_striped_send(comm, input, count * sizeof *input, target, spare_paths));
  if (rondo_rank(comm) == target) {
    check(rondo_reliable_receive(comm, output, count * sizeof *output, 0, NULL));
    check_output(1);
  }
}

int main(int argc, char **argv) {
  if (argc < 3)
    return 2;
  count = strtoull(argv[2], NULL, 10) / sizeof *input;
  input = malloc(count * sizeof *input);
  output = malloc(count * sizeof *output);
  if (!input || !output)
    return 1;
  for (size_t i = 0; i < count; i++)
    input[i] = 1;
  double began = seconds_on(CLOCK_MONOTONIC);
  check(rondo_init(NULL, &comm));
  if (!strcmp(argv[1], "outage")) {
    outage();
  } else if (!strcmp(argv[1], "remnant")) {
    remnant();
  } else if (!strcmp(argv[1], "heal")) {
    heal(began);
  } else if (!strcmp(argv[1], "grow")) {
    double barriers = mean_time(many_barriers), growths = mean_time(many_growths);
    if (rondo_rank(comm) == 0)
      printf("%.6f %.6f\n", barriers, growths);
  } else if (argc == 5) {
    target = (int)strtol(argv[3], NULL, 10);
    spare_paths = (int)strtol(argv[4], NULL, 10);
    print_time(stripe);
  }
  check(rondo_finalize(comm));
  return 0;
}
