/* Runs the control protocols of a whole job in virtual time, under faults drawn from a seed. */
#ifndef RONDO_STUDY_FAULTS_FAULTS_H
#define RONDO_STUDY_FAULTS_FAULTS_H

#include "topology/topology.h"

#include <stdint.h>

/* Bugs to plant, which show that the referee can fail. */
enum sabotage {
  SABOTAGE_NONE,
  SABOTAGE_AMNESIA,      /* acceptors forget what they accepted */
  SABOTAGE_SMALL_QUORUM, /* ranks think that the job is half its size */
  SABOTAGE_DEAFNESS,     /* ranks never notice silence */
  SABOTAGE_BIT_FLIPS,    /* cables damage payloads */
  SABOTAGE_SHUT_DOORS,   /* members never connect a cable again */
  SABOTAGE_EAGER_VOTES,  /* a rank that restarts takes itself for a member, as it was */
  SABOTAGE_HASTY_GROWTH, /* ranks grow without waiting for the broadcasts under way */
};

struct fault_run {
  uint64_t seed; /* chooses the topology, the traffic, the faults and every delay */
  enum sabotage sabotage;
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
