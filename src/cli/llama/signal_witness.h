/* Tells a signal for this process alone from one for its whole group, as from a terminal, `kill %1`
 * or systemd. The client has had the latter already, and takes a second for an order to quit at
 * once. Nothing in a signal says which it is, so a child that nobody would signal by name listens
 * too. */
#ifndef RONDO_CLI_LLAMA_SIGNAL_WITNESS_H
#define RONDO_CLI_LLAMA_SIGNAL_WITNESS_H

#include <stdbool.h>
#include <sys/types.h>

struct signal_witness {
  pid_t pid;
  int reports;
  double last_seen_at;
};

/* The child inherits `signals`, a descriptor of open_signals. */
struct signal_witness witness_start(int signals);

/* For a signal that has just come. It may wait for a moment. */
bool witness_has_had_it_too(struct signal_witness *w);

void witness_stop(struct signal_witness *w);

#endif
