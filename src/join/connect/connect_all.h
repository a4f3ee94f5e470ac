/* Makes the three links of each of a rank's cables at start-up, whichever end starts first.
 *
 * The lower rank dials the data and relay connections, and the higher rank the control connection.
 * So if their files differ, they meet and can say how, as long as one of them has the other's
 * address right. */
#ifndef RONDO_JOIN_CONNECT_CONNECT_ALL_H
#define RONDO_JOIN_CONNECT_CONNECT_ALL_H

#include "join/connect/attempt.h"

/* A failure anywhere in the job should reach every rank. So connect_all reports one and goes on for
 * a moment, to give the news more cables to travel by. */
struct connect_caller {
  void *context;
  void (*connected)(void *context, const struct attempt *attempt); /* takes its link */
  void (*failed)(void *context, rondo_status status);              /* with the last error */
  int failure_bell;           /* readable once the job has failed, here or elsewhere; or -1 */
  unsigned upgraded_channels; /* as for a connector */
  /* If not NULL, one cable's failure goes here instead, and the others get all their time. */
  void (*lost)(void *context, int port, rondo_status status);
  /* If not NULL, does other work that is pending, and returns how long a sleep may be. */
  double (*before_sleep)(void *context, double seconds);
};

/* Returns when all is connected, or when a failure has been reported or heard of. */
void connect_all(const struct connect_plan *plan, const struct connect_caller *caller);

/* Only lets the neighbours compare the plan's summary with theirs. It keeps no link, and minds no
 * failure. */
void connect_to_be_heard(const struct connect_plan *plan);

#endif
