/* Traces for Perfetto and chrome://tracing. A rank is a process, with a track for each direction
 * of each port, since slices on one track must not overlap, and one for its own work. */
#ifndef RONDO_STUDY_PLANS_PERFETTO_H
#define RONDO_STUDY_PLANS_PERFETTO_H

#include "engine/trace.h"

void perfetto_begin(FILE *file, const rondo_topology *topology);
void perfetto_slice(FILE *file, const struct slice *slice);
rondo_status perfetto_end(FILE *file);

#endif
