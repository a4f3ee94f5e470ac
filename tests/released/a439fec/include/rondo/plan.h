/* What a collective costs on a network, how far that is from the best possible, and the proof that
 * it is right; all without the machines. See docs/planning.md.
 *
 * A network and its plans belong to one thread at a time. Every struct starts with its size. */
#ifndef RONDO_PLAN_H
#define RONDO_PLAN_H

#include <rondo/collective.h>
#include <rondo/topology.h>

#include <stdint.h>

/* What a job across hosts assumes when it is told nothing: 20 us and 1 Gbit/s. */
#define RONDO_DEFAULT_LATENCY 20e-6
#define RONDO_DEFAULT_BANDWIDTH 125e6

/* ---- Networks: a topology with figures for its cables ---- */

typedef struct rondo_network rondo_network;

typedef struct rondo_network_options {
  size_t size;
  int one_port;        /* a node sends one message at a time, and receives one */
  double latency;      /* α, in seconds; may be 0 */
  double bandwidth;    /* 1/β, in bytes a second, of the cables that state no rate */
  const char *profile; /* a file of measured figures, which replace all others; or NULL */
} rondo_network_options;

/* Makes a network, which the topology must outlast. NULL options mean the defaults above, and all
 * ports. */
RONDO_API rondo_status rondo_network_create(const rondo_topology *topology,
                                            const rondo_network_options *options,
                                            rondo_network **network);

/* Frees a network, whose plans must be freed first. Accepts NULL. */
RONDO_API void rondo_network_free(rondo_network *network);

/* Writes a profile, from a latency and a bandwidth for each cable. */
RONDO_API rondo_status rondo_profile_write(const rondo_topology *topology, const double *latencies,
                                           const double *bandwidths, FILE *file);

/* ---- Plans ---- */

typedef struct rondo_plan rondo_plan;

typedef struct rondo_plan_options {
  size_t size;
  rondo_collective collective;
  int root;
  size_t bytes;          /* in a rank's larger buffer */
  size_t element_size;   /* data is cut only between elements; 0 means 1 */
  const char *algorithm; /* NULL for the one that a job would choose */
} rondo_plan_options;

/* The algorithms of a collective, counted from 0; NULL after the last. Those named "kary" and
 * "knomial" take a suffix ":K", and without one get the best K. */
RONDO_API const char *rondo_algorithm_name(rondo_collective collective, int index);

/* Plans one call, with as many segments as the α-β model likes best, and times it. */
RONDO_API rondo_status rondo_plan_create(rondo_network *network, const rondo_plan_options *options,
                                         rondo_plan **plan);

/* Frees a plan. Accepts NULL. */
RONDO_API void rondo_plan_free(rondo_plan *plan);

typedef struct rondo_plan_summary {
  size_t size;
  char algorithm[32];
  size_t steps, segments;
  double time;            /* in seconds, as are the rest */
  double lower_bound;     /* on the time of any algorithm */
  double latency_bound;   /* the part that comes from distance */
  double bandwidth_bound; /* the part that comes from volume */
  const char *formula;    /* the textbook's for this algorithm, or NULL */
  double formula_time;
  int routed;   /* it needs cables that are not there, and so goes hop by hop */
  int lockstep; /* it was too large to time message by message, and was timed step by step */
} rondo_plan_summary;

/* Says what a plan costs, beside the least that any could. */
RONDO_API rondo_status rondo_plan_summarize(const rondo_plan *plan, rondo_plan_summary *summary);

/* Proves the plan, or returns RONDO_FAULTY. Unless `scope` is NULL, it gets a phrase that says
 * what was checked, since a very large plan is checked on one segment, by symmetry. */
RONDO_API rondo_status rondo_plan_verify(const rondo_plan *plan, const char **scope);

/* The first step of one segment that does not load all links alike. Loads are in blocks. Where all
 * nodes do the same, the figures are one node's. */
typedef struct rondo_balance {
  size_t size;
  int balanced; /* there is no such step */
  int step;     /* from 0 */
  int links;
  double total, least, most;
} rondo_balance;

/* Looks for that step. */
RONDO_API rondo_status rondo_plan_balance(const rondo_plan *plan, rondo_balance *balance);

/* Jung and Sakho's M(p,v)(n,k,t): the nodes of the torus with n sides of k that lie t hops from a
 * node, and are v hops from it along exactly p of the dimensions. */
RONDO_API rondo_status rondo_torus_count(int p, int v, int n, int k, int t, uint64_t *count);

/* ---- Exports. A plan that is too large for one is refused before anything is written. ---- */

/* CSV, with the header step,from,to,offset,bytes,action. */
RONDO_API rondo_status rondo_plan_write_transfers(const rondo_plan *plan, FILE *file);

/* GOAL, for LogGOPSim. */
RONDO_API rondo_status rondo_plan_write_goal(const rondo_plan *plan, FILE *file);

/* SVG of the bytes on every link at a step, counted from 0; or in all steps, for -1. */
RONDO_API rondo_status rondo_plan_draw(const rondo_plan *plan, long step, FILE *file);

/* SVG of time against size. `seconds` has a row of `sizes` times for each of the `lines` names,
 * with NaN for a gap. The last `bounds` lines are dashed. */
RONDO_API rondo_status rondo_draw_times(const char *title, const double *bytes, size_t sizes,
                                        const char *const *names, const double *seconds,
                                        size_t lines, size_t bounds, FILE *file);

/* ---- Schedules from elsewhere ---- */

typedef struct rondo_transfers_report {
  size_t size;
  size_t bytes; /* as given or inferred */
  size_t transfers, steps;
  double time;
  int same_bits; /* all ranks add up in the same order */
} rondo_transfers_report;

/* Checks a CSV file of transfers against the collective, root and bytes in `options`. If `bytes` is
 * 0, the buffer ends where the transfers do. RONDO_FAULTY names the first fault and its line. */
RONDO_API rondo_status rondo_verify_transfers(const rondo_network *network,
                                              const rondo_plan_options *options, const char *path,
                                              rondo_transfers_report *report);

/* ---- Simulation ---- */

typedef struct rondo_simulation_options {
  size_t size;
  const double *slowdowns; /* by cable: what its rate is divided by; or NULL */
  const double *delays;    /* by rank: the seconds by which it starts late; or NULL */
  double jitter;           /* each message takes up to this fraction longer */
  uint64_t seed;
  FILE *trace; /* gets a Perfetto trace, unless NULL */
} rondo_simulation_options;

typedef struct rondo_simulation {
  size_t size;
  double time;
  size_t messages, bytes;
  int last_rank;       /* the one that received the last message, or -1 */
  int busiest_cable;   /* or -1 */
  double busiest_time; /* in its busier direction */
} rondo_simulation;

/* Runs every message of the plan in virtual time. With NULL options it takes the plan's time. */
RONDO_API rondo_status rondo_simulate(const rondo_plan *plan,
                                      const rondo_simulation_options *options,
                                      rondo_simulation *result);

#endif
