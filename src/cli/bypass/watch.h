/* Finds the bypasses of this machine's ranks, and of the processes that they start. */
#ifndef RONDO_CLI_BYPASS_WATCH_H
#define RONDO_CLI_BYPASS_WATCH_H

#include "cli/cli.h"

#include <sys/types.h>

/* A process that has loaded PyTorch. */
struct torch_process {
  pid_t pid;
  int slot;        /* of the rank that it is, or descends from */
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

#endif
