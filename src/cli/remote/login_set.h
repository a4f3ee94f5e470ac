/* The machines that a command has logged in to, and the waiting for all of them at once. */
#ifndef RONDO_CLI_REMOTE_LOGIN_SET_H
#define RONDO_CLI_REMOTE_LOGIN_SET_H

#include "cli/cli.h"
#include "login.h"

#include <signal.h>

struct fleet {
  struct login *here;
  struct login *logins; /* a list of all that were tried, in order */
  int login_count;
  struct login *members[MOST_RANKS]; /* one for each machine that takes part */
  int member_count;

  int signals;
  double next_pulse;
  char *folder; /* of ssh's sockets, while logins are being made; or NULL */
};

/* Starts this machine's agent, which is no member yet. */
void fleet_open(struct fleet *f);

/* A login that has not started. `via` may be this machine's. */
struct login *fleet_prepare(struct fleet *f, const struct login *via, const char *address);

/* Starts the logins together, and waits until each has an inventory or is over. */
void fleet_try(struct fleet *f, struct login **logins, int count);

/* For a login that failed: if the user could help and has a terminal, tries again with ssh's own
 * questions. Returns the last attempt. */
struct login *fleet_try_with_user(struct fleet *f, struct login *failed);

/* The member on the same machine as this login, or NULL. */
struct login *fleet_find(const struct fleet *f, const struct login *l);

/* Asks all members for a fresh inventory, and waits for them. */
void fleet_look_again(struct fleet *f);

/* No login can be made after this, and nothing is left on the disk. */
void fleet_seal(struct fleet *f);

/* Waits a little for the logins, a signal or the caller's descriptors, and moves the logins' bytes.
 * Returns a signal that came, or 0. */
int fleet_wait(struct fleet *f, struct pollfd *others, int other_count, bool wants_frames);

/* Ends all agents, and waits until they have cleared up. */
void fleet_close(struct fleet *f);

/* Does that, prints whole lines after "rondo COMMAND: ", and exits. */
__attribute__((noreturn)) void fleet_fail(struct fleet *f, const char *lines);

#endif
