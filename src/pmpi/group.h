/* The rondo communicator behind an MPI one. It is made by the first call that could use it, and
 * hangs on the MPI communicator as an attribute, so that it ends when that is freed. */
#ifndef RONDO_PMPI_GROUP_H
#define RONDO_PMPI_GROUP_H

#include "call.h"

enum { KINDS_KEPT = 256 };

struct group {
  rondo_comm *rondo;
  bool is_relayed; /* it is a group of the job's communicator, and has no links of its own */
  bool has_one_cable;
  /* It was activated, or refused, for a call that rondo takes only because MPI measured slower. */
  bool is_for_speed;
  int short_calls; /* that it has left to MPI, while it is inactive */
  enum reason refusal;
  int failure; /* an MPI error code; once it is set, `rondo` is gone */
  enum { PLAN_UNKNOWN, PLAN_EXISTS, PLAN_LACKING } plans[FUNCTION_COUNT];
  size_t *agreed; /* KINDS_KEPT hashes of calls that have been agreed on */
};

void groups_start(void);
void groups_finish(void);

/* Sends no message. With no `rondo`, refusal or failure, the group is inactive. */
struct group *group_of(MPI_Comm comm, int ranks);

/* Sets an inactive group up, unless it has had only a few calls, and all short. Returns the group
 * as it is now. All the communicator's ranks call this together.
 *
 * Groups for the speed test have places of their own, and any other call sets the group up afresh.
 * So the speed test never decides whether there is room for a call that does not depend on it. */
struct group *group_activate(struct group *group, MPI_Comm comm, int ranks, bool is_short,
                             bool is_for_speed);

/* Tells the other ranks. If the group is relayed, all relayed groups fail with it. */
void group_fail(struct group *group, int code);

#endif
