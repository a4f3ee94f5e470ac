/* Whether a rank runs on the machine that the host file gives it. */
#ifndef RONDO_JOIN_JOB_MACHINE_H
#define RONDO_JOIN_JOB_MACHINE_H

#include "join/job/placement.h"

/* Call it once the job's connections are planned. A rank on the wrong machine tells its neighbours,
 * which takes up to two seconds, and then fails. */
rondo_status machine_check(struct placement *p);

#endif
