/* The doctor's last step: all ranks pool what they found, by a census, which also gets through
 * cables that are in the wrong ports. */
#ifndef RONDO_JOIN_DOCTOR_VERDICT_H
#define RONDO_JOIN_DOCTOR_VERDICT_H

#include "join/discover/seats.h"
#include "join/settings/job.h"

#include <rondo/doctor.h>

struct verdict_client {
  rondo_advice_function *advise;
  void *context;
  rondo_verdict *verdict;
};

/* Adds a checkup of one of this rank's cables to its findings, unless there is no room. */
void verdict_note(const struct job *job, int port, const rondo_checkup *checkup, const char *device,
                  bool drops_large_frames, struct seat *seat);

/* The rank began on its cables at `began_at`. */
rondo_status verdict_reach(const struct job *job, const struct seat *seat, double began_at,
                           const struct verdict_client *client);

#endif
