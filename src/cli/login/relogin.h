/* Keeps a job's machines in reach. When a member's login ends or falls silent, this logs in again
 * by every way that leads there, and never waits. The member's `struct login` stays the same. */
#ifndef RONDO_CLI_LOGIN_RELOGIN_H
#define RONDO_CLI_LOGIN_RELOGIN_H

#include "login_set.h"

enum machine_reach {
  MACHINE_REACHED,
  MACHINE_MISSING, /* its agent may be well, and its frames are kept */
  MACHINE_LOST,    /* its agent is given up, but a new one may yet be started */
};

struct way_in;

struct machine_contact {
  struct login *login;
  json_t *first_inventory; /* kept, since the job's settings may point into it */
  enum machine_reach reach;
  int agents_lost;     /* so far, each with all its processes */
  double last_word_at; /* from the last of those */
  VECTOR(struct way_in) ways;
  const char *agent_name;
  double missing_since, next_refresh;
};

/* It starts zeroed. */
struct relogin {
  struct login_set *logins;
  struct machine_contact *machines; /* by member */
  bool knows_ways;
  const char *news; /* of this step */
};

struct machine_contact *relogin_contact(struct relogin *r, struct login_set *logins,
                                        const struct login *member);

/* Call it after each login_set_wait. A machine is lost after `patience` seconds without a word.
 * Returns lines of news for the user. */
const char *relogin_step(struct relogin *r, double patience);

#endif
