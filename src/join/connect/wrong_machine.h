/* A rank that was started on the machine which the cluster file gives to another. */
#ifndef RONDO_JOIN_CONNECT_WRONG_MACHINE_H
#define RONDO_JOIN_CONNECT_WRONG_MACHINE_H

#include "base/pool.h"
#include "join/connect/plan.h"

/* Returns RONDO_INVALID if this machine has none of the rank's addresses, but another rank's. Then
 * `warning` is a plan that calls on this machine's neighbours with a summary that says so: they
 * would otherwise wait out their timeouts. */
rondo_status wrong_machine_check(struct pool *pool, const struct connect_plan *plan,
                                 struct connect_plan *warning);

#endif
