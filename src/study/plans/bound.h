/* What no schedule can beat. */
#ifndef RONDO_STUDY_PLANS_BOUND_H
#define RONDO_STUDY_PLANS_BOUND_H

#include "schedule/call.h"
#include "schedule/network.h"

struct bound {
  double latency, bandwidth; /* each is a bound by itself */
  double time;               /* the best that they give together */
};

rondo_status lower_bound(const struct network *network, const struct call *call,
                         struct bound *bound);

#endif
