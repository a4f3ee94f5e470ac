#include "stats.h"

#include "settings.h"

#include <stdatomic.h>
#include <time.h>

static const char *const outcomes[REASON_COUNT] = {
    [NO_REASON] = "by rondo",
#define REASON(name, text) [name] = "by MPI: " text,
#include "reasons.def"
};

static const char *const kind_names[KIND_COUNT] = {"collectives", "point to point", "one-sided",
                                                   "waits and tests"};

struct mpi_totals {
  _Atomic uint64_t calls, bytes, nanoseconds;
};

bool stats_are_kept;
static uint64_t started_at;
static struct mpi_totals offered[FUNCTION_COUNT][REASON_COUNT], watched[ENTRY_COUNT];

uint64_t stats_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

void stats_start(int rank) {
  stats_are_kept = rank == 0 && is_switched_on("RONDO_STATS");
  started_at = stats_clock();
}

static void add(struct mpi_totals *sum, const struct mpi_totals *part) {
  sum->calls += part->calls;
  sum->bytes += part->bytes;
  sum->nanoseconds += part->nanoseconds;
}

void stats_count(const struct mpi_call *call) {
  add(&offered[call->function][call->reason],
      &(struct mpi_totals){1, call->bytes, stats_clock() - call->began});
}

void stats_count_watched(enum mpi_entry entry, uint64_t began, uint64_t bytes) {
  add(&watched[entry], &(struct mpi_totals){1, bytes, stats_clock() - began});
}

/* ---- Printing ---- */

/* Of one function, or with FUNCTION_COUNT of all. */
static void sum_offered(enum function wanted, struct mpi_totals *all, struct mpi_totals *ours) {
  for (enum function function = 0; function < FUNCTION_COUNT; function++) {
    if (function != wanted && wanted != FUNCTION_COUNT)
      continue;
    add(ours, &offered[function][NO_REASON]);
    for (int reason = 0; reason < REASON_COUNT; reason++)
      add(all, &offered[function][reason]);
  }
}

static void print_outcomes(void) {
  struct mpi_totals all = {0}, ours = {0};
  sum_offered(FUNCTION_COUNT, &all, &ours);
  fprintf(stderr, "rondo: handled %ju forwarded %ju\n", (uintmax_t)ours.calls,
          (uintmax_t)(all.calls - ours.calls));
  for (int function = 0; function < FUNCTION_COUNT; function++)
    for (int reason = 0; reason < REASON_COUNT; reason++)
      if (offered[function][reason].calls > 0)
        fprintf(stderr, "rondo: %8ju %-24s %s\n", (uintmax_t)offered[function][reason].calls,
                functions[function].name, outcomes[reason]);
}

/* With integers alone, so that neither the program's locale nor its traps matter. */
static void print_row(int indent, const char *name, const struct mpi_totals *all,
                      uint64_t our_bytes) {
  uintmax_t milliseconds = all->nanoseconds / 1000000;
  if (all->calls > 0)
    fprintf(stderr, "rondo: %*s%-*s %10ju %14ju %6ju.%03ju %14ju\n", indent, "", 28 - indent, name,
            (uintmax_t)all->calls, (uintmax_t)all->bytes, milliseconds / 1000, milliseconds % 1000,
            (uintmax_t)our_bytes);
}

static void print_kind(enum traffic_kind kind, struct mpi_totals *total, struct mpi_totals *ours) {
  struct mpi_totals sum = {0}, taken = {0};
  if (kind == COLLECTIVE)
    sum_offered(FUNCTION_COUNT, &sum, &taken);
  for (int entry = 0; entry < ENTRY_COUNT; entry++)
    if (watched_functions[entry].kind == kind)
      add(&sum, &watched[entry]);
  print_row(0, kind_names[kind], &sum, taken.bytes);
  add(total, &sum);
  add(ours, &taken);

  for (enum function function = 0; kind == COLLECTIVE && function < FUNCTION_COUNT; function++) {
    struct mpi_totals all = {0}, handled = {0};
    sum_offered(function, &all, &handled);
    print_row(2, functions[function].name, &all, handled.bytes);
  }
  for (int entry = 0; entry < ENTRY_COUNT; entry++)
    if (watched_functions[entry].kind == kind)
      print_row(2, watched_functions[entry].name, &watched[entry], 0);
}

static uintmax_t percent(uint64_t part, uint64_t whole) { return whole ? 100 * part / whole : 0; }

void stats_print(void) {
  if (!stats_are_kept)
    return;
  print_outcomes();
  struct mpi_totals total = {0}, ours = {0};
  fprintf(stderr, "rondo: %-28s %10s %14s %10s %14s\n", "rank 0's traffic", "calls", "bytes",
          "seconds", "rondo's bytes");
  for (enum traffic_kind kind = 0; kind < KIND_COUNT; kind++)
    print_kind(kind, &total, &ours);
  fprintf(stderr,
          "rondo: MPI's calls took %ju%% of the run, and rondo carried %ju%% of their bytes\n",
          percent(total.nanoseconds, stats_clock() - started_at), percent(ours.bytes, total.bytes));
}
