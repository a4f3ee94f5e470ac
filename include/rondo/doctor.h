/* Checks a rank's cables one by one, also where a job could not start. See docs/guides/cables.md.
 */
#ifndef RONDO_DOCTOR_H
#define RONDO_DOCTOR_H

#include <rondo.h>

/* A cable counts as slow if it reaches less than this fraction of its expected rate. */
#define RONDO_SLOW_SHARE 0.75

typedef enum rondo_health {
  RONDO_CABLE_OK = 0,
  RONDO_CABLE_SLOW = 1,     /* compared with its stated rate, or else the rank's best cable */
  RONDO_CABLE_MISWIRED = 2, /* wrong addresses or routes, or another cable's end is plugged in */
  RONDO_CABLE_DOWN = 3,     /* nothing answers, or large frames are dropped */
  RONDO_CABLE_REFUSED = 4   /* the other end has another secret, build, job, cluster or setting */
} rondo_health;

/* The library fills this in, and later releases may add to its end. */
typedef struct rondo_checkup {
  int rank, peer, cable;
  rondo_health health;
  double bytes_per_second; /* arriving at this rank; or 0 */
  const char *finding;     /* the result in words; valid until the callback returns */
} rondo_checkup;

typedef void rondo_checkup_function(const rondo_checkup *checkup, void *context);

/* Tests this rank's cables, and calls `report` for each one. All ranks call this in place of
 * rondo_init, within the connect timeout of each other. A bad cable is reported, and does not make
 * the call fail. */
RONDO_API rondo_status rondo_check_cables(const rondo_options *options,
                                          rondo_checkup_function *report, void *context);

typedef enum rondo_diagnosis {
  RONDO_CLUSTER_HEALTHY = 0,
  RONDO_CLUSTER_FAULTY = 1,
  RONDO_CLUSTER_UNKNOWN = 2 /* no fault was found, but some ranks were not heard from */
} rondo_diagnosis;

/* Describes a problem and its cure. The library fills this in, and later releases may add fields at
 * the end. The strings are valid until the callback returns. */
typedef struct rondo_advice {
  int is_fault; /* 0 if a job can run in spite of the problem */
  const char *problem;
  const char *fix; /* such as "on node2, swap the cables in p0 and p1"; or NULL */
} rondo_advice;

typedef void rondo_advice_function(const rondo_advice *advice, void *context);

/* Works like rondo_check_cables, and then the ranks exchange their findings on all network ports,
 * as discovery does. All ranks that can hear each other get the same verdict and the same calls of
 * `advise`. The advice comes in the order in which to make the fixes. */
RONDO_API rondo_status rondo_check_cluster(const rondo_options *options,
                                           rondo_checkup_function *report,
                                           rondo_advice_function *advise, void *context,
                                           rondo_diagnosis *verdict);

/* Works like rondo_calibrate, and also fills in `had_busy_core`, which has an entry for each cable.
 * The entry is 1 if a processor core limited the measurement, so that the cable may carry more than
 * was measured, and otherwise 0. */
RONDO_API rondo_status rondo_calibrate_cables(rondo_comm *comm, double *latencies,
                                              double *bandwidths, int *had_busy_core);

#endif
