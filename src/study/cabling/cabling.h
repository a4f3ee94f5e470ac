/* The parts of rondo_advise. */
#ifndef RONDO_STUDY_CABLING_CABLING_H
#define RONDO_STUDY_CABLING_CABLING_H

#include "topology/topology.h"

enum { ADVICE_MOST_NODES = 256, ADVICE_MOST_PORTS = 64 };

typedef VECTOR(const char *) name_list;

/* Lists the named graphs of `nodes` that are worth planning on, with at most `ports` at each. Some
 * may turn out to need more. */
rondo_status shortlist_make(struct pool *pool, int nodes, int ports, name_list *names);

/* How close a graph's nodes are to each other. Less is better, and the diameter counts first. */
typedef int64_t spread;
static inline spread spread_of(int diameter, int64_t hops) { return (spread)diameter << 32 | hops; }
spread topology_spread(const rondo_topology *t);

/* Gives a graph of less spread than `start`, or with more of the ports in use; or NULL. */
rondo_status rewire(const rondo_topology *start, int ports, rondo_topology **better);

/* How many may fail, whichever they are, with the rest still connected. */
rondo_status count_survivable(const rondo_topology *t, int *machines, int *cables);

#endif
