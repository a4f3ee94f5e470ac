#include "signal_witness.h"

#include "cli/cli.h"
#include "cli/process.h"

#include <math.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define SECONDS_TO_REPORT 0.2

struct signal_witness witness_start(int signals) {
  struct signal_witness w = {.last_seen_at = -INFINITY};
  cli_check(bell_open(&w.reports));
  w.pid = fork_tied(SIGKILL);
  for (struct signalfd_siginfo info; w.pid == 0;) {
    poll_for(&(struct pollfd){signals, POLLIN, 0}, 1, INFINITY);
    if (read(signals, &info, sizeof info) > 0)
      bell_ring(w.reports);
  }
  return w;
}

/* `timeout` signals this process and then its group, which is one signal and not two. */
bool witness_has_had_it_too(struct signal_witness *w) {
  bool is_repeated = clock_now() < w->last_seen_at + SECONDS_TO_REPORT;
  if (poll_for(&(struct pollfd){w->reports, POLLIN, 0}, 1, SECONDS_TO_REPORT) <= 0)
    return is_repeated;
  bell_silence(w->reports);
  w->last_seen_at = clock_now();
  return true;
}

void witness_stop(struct signal_witness *w) {
  kill(w->pid, SIGKILL);
  waitpid(w->pid, NULL, 0);
}
