/* Plans a call whose blocks differ in size, at a cost that the call can afford. */
#ifndef RONDO_SCHEDULE_UNEVEN_H
#define RONDO_SCHEDULE_UNEVEN_H

#include "schedule/planner.h"

/* As planner_plan. Where the counts were not worth weighing, the cost and the estimate are those
 * that the call would have if every block were as large as the largest. */
rondo_status plan_uneven(struct planner *planner, const struct call *call, const char *algorithm,
                         struct plan *plan);

#endif
