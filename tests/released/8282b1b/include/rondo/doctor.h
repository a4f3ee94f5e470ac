/* Checks a rank's cables one by one, also where a job could not start. See docs/cluster.md. */
#ifndef RONDO_DOCTOR_H
#define RONDO_DOCTOR_H

#include <rondo.h>

/* A cable is slow under this share of the rate that is expected of it. */
#define RONDO_SLOW_SHARE 0.75

typedef enum rondo_health {
  RONDO_CABLE_OK = 0,
  RONDO_CABLE_SLOW = 1,     /* beside its stated rate, or else the rank's best */
  RONDO_CABLE_MISWIRED = 2, /* wrong addresses or routes, or another cable's end is plugged in */
  RONDO_CABLE_DOWN = 3,     /* nothing answers, or large frames are dropped */
  RONDO_CABLE_REFUSED = 4   /* the other end has another secret, build, job, cluster or setting */
} rondo_health;

/* The library fills this in, and later releases may add to its end. */
typedef struct rondo_checkup {
  int rank, peer, cable;
  rondo_health health;
  double bytes_per_second; /* arriving at this rank; or 0 */
  const char *finding;     /* in words, until the function below returns */
} rondo_checkup;

typedef void rondo_checkup_function(const rondo_checkup *checkup, void *context);

/* All ranks call this in place of rondo_init, within the connect timeout of each other. It calls
 * `report` for each of this rank's cables. Bad cables are findings, and not failures. */
RONDO_API rondo_status rondo_check_cables(const rondo_options *options,
                                          rondo_checkup_function *report, void *context);

typedef enum rondo_verdict {
  RONDO_CLUSTER_HEALTHY = 0,
  RONDO_CLUSTER_FAULTY = 1,
  RONDO_CLUSTER_UNKNOWN = 2 /* no fault was found, but some ranks were not heard from */
} rondo_verdict;

/* The library fills this in, and later releases may add to its end. The texts last until the
 * function below returns. */
typedef struct rondo_advice {
  int is_fault; /* else a job runs all the same */
  const char *problem;
  const char *fix; /* such as "on node2, swap the cables in p0 and p1"; or NULL */
} rondo_advice;

typedef void rondo_advice_function(const rondo_advice *advice, void *context);

/* Does the same, and then the ranks pool their findings, with hellos on all ports as in discovery.
 * All that hear each other get the same verdict, and the same calls of `advise`, in the order in
 * which to make the fixes. */
RONDO_API rondo_status rondo_check_cluster(const rondo_options *options,
                                           rondo_checkup_function *report,
                                           rondo_advice_function *advise, void *context,
                                           rondo_verdict *verdict);

#endif
