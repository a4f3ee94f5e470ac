/* The machines that a command has logged in to, and the waiting for all of them at once. */
#ifndef RONDO_CLI_LOGIN_LOGIN_SET_H
#define RONDO_CLI_LOGIN_LOGIN_SET_H

#include "cli/cli.h"
#include "login.h"

#include <signal.h>

struct login_set {
  struct login *here;
  struct login *all; /* a list of all that were tried, in order */
  int login_count;
  struct login *members[MOST_RANKS]; /* one for each machine that takes part */
  int member_count;

  const char *install_line; /* the command that mends a machine which lacks this build */
  void (*install)(struct login_set *, struct login *); /* to mend it at once; or NULL */

  /* For `rondo ssh`, the machine that is looked for; or NULL. That one runs no agent, and its
   * inventory has only its name. */
  const char *destination;

  int signals;
  char *folder;  /* of ssh's sockets */
  pid_t remover; /* which removes that once `keeps_folder` is closed */
  int keeps_folder;
  const char *cluster_file; /* the text that each agent gets; or NULL */
};

/* Starts this machine's agent, which is no member yet. */
void login_set_open(struct login_set *set);

/* A login that has not started. `via` may be this machine's. */
struct login *login_set_prepare(struct login_set *set, const struct login *via,
                                const char *address);

/* Likewise, to a machine that `known` has reached, by another way. ssh treats the machine as it did
 * then: with the same user, port and key, and the same entry in known_hosts. `address` is as `via`
 * would write it. If it is NULL, the way is that of `known`, with `via` in place of its last hop if
 * that is given. */
struct login *login_set_prepare_again(struct login_set *set, const struct login *known,
                                      const struct login *via, const char *address);

/* Starts the logins together, and waits until each has an inventory or is over. Exits if one
 * has met a changed host key, since another way in would only hide that. */
void login_set_try(struct login_set *set, struct login **logins, int count);

/* If a login has failed, and the user could help and has a terminal, tries again with ssh's own
 * questions. Returns the last attempt. */
struct login *login_set_try_with_user(struct login_set *set, struct login *first);

/* Ends one attempt, and returns another that counts in its place. */
struct login *login_replace(struct login *old, struct login *l);

/* Lines that name the hop of a login that has failed, and say what to do. */
const char *login_set_explain(const struct login_set *set, const struct login *l);

/* The member on the same machine as this login, or NULL. */
struct login *login_set_find(const struct login_set *set, const struct login *l);

/* Asks all members for a fresh inventory, and waits for them. */
void login_set_refresh(struct login_set *set);

/* Ends the logins that have not answered, since those would outlive this process. */
void login_set_stop_logins(struct login_set *set);

/* Waits a little for the logins, a signal or the caller's descriptors, and moves the logins' bytes.
 * Without `has_room`, the agents are held back. Returns a signal that came, or 0. */
int login_set_wait(struct login_set *set, struct pollfd *others, int other_count, bool has_room);

/* Ends all agents, and waits until they have cleared up. */
void login_set_close(struct login_set *set);

/* Does that, prints whole lines after "rondo COMMAND: ", and exits. */
__attribute__((noreturn)) void login_set_fail(struct login_set *set, const char *lines);

#endif
