/* This machine's end of a cable: from the addresses that the job states to the address and the
 * device that its sockets use, or to the reason why there are none. */
#ifndef RONDO_JOIN_CONNECT_CABLE_END_H
#define RONDO_JOIN_CONNECT_CABLE_END_H

#include "join/connect/plan.h"
#include "link/tcp.h"

struct cable_end {
  struct address_list stated, far; /* `stated` is empty if any address of ours will do */
  struct device zone;              /* what follows the % of our address */

  /* These hold once the end is located. */
  struct tcp_place place;
  struct device device; /* that has our address, if just one does */
  int holders;          /* how many do */
};

/* Looks the names up. */
rondo_status cable_end_resolve(const struct cable_plan *cable, struct cable_end *end);

/* These take the ends of all the plan's cables, resolved as far as they could be. They return
 * RONDO_TIMEOUT if what is wrong may pass, and then can be tried again. */
rondo_status cable_end_locate(const struct connect_plan *plan, struct cable_end *ends, int port);

/* Whether a listener at this place takes a located end's connections. */
bool cable_end_is_served_at(const struct cable_end *end, const struct tcp_place *place);

/* Says why the kernel will not let a socket have the located end's address. */
rondo_status cable_end_explain_absence(const struct connect_plan *plan,
                                       const struct cable_end *ends, int port);

/* The arc of the plan's topology that leaves an address of this machine, if none of the plan's own
 * cables does; or -1. Names are not looked up, and then it cannot tell. */
int cable_end_of_another_rank(const struct connect_plan *plan);

/* Sets `is_own` for each of these addresses or names that is this machine's. */
void cable_end_mark_own(const char *const *addresses, int count, bool *is_own);

/* Whether what we send to the far end goes to a device with no carrier. */
bool cable_end_is_down(const struct cable_end *end);

/* What on this machine may keep it from the far end; or empty. */
struct suspicion {
  char text[256];
};
struct suspicion cable_end_suspicion(const struct cable_end *end);

#endif
