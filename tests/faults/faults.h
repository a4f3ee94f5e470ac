/* Runs the control protocols of a whole job in virtual time, under faults drawn from a seed. */
#ifndef RONDO_TESTS_FAULTS_FAULTS_H
#define RONDO_TESTS_FAULTS_FAULTS_H

#include "topology/topology.h"

#include <stdint.h>

/* Bugs to plant, which show that the checker can fail. */
enum planted_bug {
  BUG_NONE,
  BUG_FORGETS_ACCEPTED,   /* acceptors forget what they accepted */
  BUG_SMALL_QUORUM,       /* ranks think that the job is half its size */
  BUG_IGNORES_SILENCE,    /* ranks never notice silence */
  BUG_BIT_FLIPS,          /* cables damage payloads */
  BUG_NEVER_RECONNECTS,   /* members never connect a cable again */
  BUG_RESTARTS_AS_MEMBER, /* a rank that restarts takes itself for a member, as it was */
  BUG_GROWS_EARLY,        /* ranks grow without waiting for the broadcasts under way */
};

struct fault_run {
  uint64_t seed; /* chooses the topology, the traffic, the faults and every delay */
  enum planted_bug bug;
  FILE *trace; /* or NULL */
};

/* What runs have been through, so that a test can tell that they were not all easy. */
struct fault_totals {
  uint64_t faults, faults_in_recovery, epochs, inherited_views, exclusions, messages;
  uint64_t cables_back, ranks_back, deaths_in_joining, untaken_at_growths;
};

/* Adds to `totals`. Returns RONDO_FAULTY if a promise was broken. */
rondo_status simulate_faults(struct fault_run run, struct fault_totals *totals);

/* Lock-step rounds in which every frame makes one hop, among ranks of which some are dead and
 * never found out. Rank 0 broadcasts, and then sends to each of `targets`. Gives the rounds until
 * the last live rank had the broadcast, and until each target had its message. */
rondo_status count_delivery_rounds(const rondo_topology *t, const bool *dead, const int *targets,
                                   int target_count, int *broadcast_rounds, int *send_rounds);

#endif
