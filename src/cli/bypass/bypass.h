/* The ways in which a launched PyTorch program's traffic may go past rondo. The supervisor of the
 * ranks watches for them, and the launcher reports them to the user. */
#ifndef RONDO_CLI_BYPASS_BYPASS_H
#define RONDO_CLI_BYPASS_BYPASS_H

#include "cli/cli.h"

enum bypass {
  BYPASS_NO_PACKAGE,  /* the rank's Python has PyTorch, but not rondo */
  BYPASS_NO_AUTOLOAD, /* it has both, but PyTorch is told to load no back ends */
  BYPASS_GLOO,        /* the rank has made a real Gloo group */
  BYPASS_NCCL,
  BYPASS_NO_GROUP, /* presumed of every PyTorch program, until one rank shows some kind of group */
  BYPASS_COUNT
};

/* Sets of them are bits. One more bit says that the rank has loaded rondo. */
enum { USES_RONDO = 1 << BYPASS_COUNT };

static inline unsigned bypass_bit(enum bypass bypass) { return 1U << bypass; }

/* ---- Finding those of this machine's ranks, and of the processes that they start ---- */

/* A process that has loaded PyTorch. */
struct torch_process {
  pid_t pid;
  int slot; /* of the rank that it is, or descends from */
  bool has_nccl_front;
  int threads;     /* at the last look */
  int name_checks; /* how many more looks read its threads' names */
  unsigned found;
};

/* It starts zeroed, but for the first two. */
struct watch {
  void (*report)(void *context, int slot, unsigned bypasses);
  void *context;

  double began, search_at, look_at;
  int count;
  struct torch_process processes[4 * MOST_RANKS];
};

/* Looks if that is due, and returns the seconds until it next is. `ranks` has a process for each
 * slot, or 0. */
double watch_look(struct watch *w, const pid_t *ranks, int slots);

/* ---- Telling the user: of each kind once, for all the ranks that have it ---- */

/* Takes the values of the ranks' RONDO_REPLACE and RONDO_STATS, of which the second may be NULL.
 * Returns NULL if there could be nothing to say, so that the ranks need no watching. */
struct bypass_report *bypass_report_new(int ranks, const char *replace, const char *stats);

/* `machine` is NULL if the job has only this one. */
void bypass_report_add(struct bypass_report *r, int rank, const char *machine, unsigned bypasses);

/* These give whole lines for standard error, or an empty text: those that are due by now, and
 * those that are left when the job has ended. */
const char *bypass_report_news(struct bypass_report *r);
const char *bypass_report_end(struct bypass_report *r, bool has_succeeded);

#endif
