/* Checks a rank's cables one by one, also where a job could not start. See docs/cluster.md. */
#ifndef RONDO_DOCTOR_H
#define RONDO_DOCTOR_H

#include <rondo.h>

/* A cable is slow under this share of the rate that is expected of it. */
#define RONDO_SLOW_SHARE 0.75

typedef enum rondo_health {
  RONDO_CABLE_OK = 0,
  RONDO_CABLE_SLOW = 1,     /* beside its stated rate, or else the rank's best */
  RONDO_CABLE_MISWIRED = 2, /* its addresses are wrong, or another cable's end is plugged in */
  RONDO_CABLE_DOWN = 3,     /* nothing answers */
  RONDO_CABLE_REFUSED = 4   /* the other end has another secret, cluster or setting */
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

#endif
