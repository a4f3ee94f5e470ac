/* Plans collectives without running a job: predicts their time, compares it with a lower bound, and
 * proves the plans correct. See docs/guides/planning.md.
 *
 * Only one thread at a time may use a network and its plans. Set the `size` field of each struct to
 * the sizeof that struct before a call. */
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
  int one_port;              /* a node sends one message at a time, and receives one */
  double latency;            /* α, in seconds; may be 0 */
  double bandwidth;          /* 1/β, in bytes a second, of the cables that state no rate */
  const char *profile;       /* a file of measured figures, which replace all others; or NULL */
  const char *machine_limit; /* as RONDO_MACHINE_LIMIT, in place of all other limits; or NULL */
} rondo_network_options;

/* Makes a network, which the topology must outlast. NULL options mean the default latency and
 * bandwidth above, with nodes that use all their ports at once. */
RONDO_API rondo_status rondo_network_create(const rondo_topology *topology,
                                            const rondo_network_options *options,
                                            rondo_network **network);

/* Frees a network, whose plans must be freed first. Accepts NULL. */
RONDO_API void rondo_network_free(rondo_network *network);

/* Writes a profile for RONDO_PROFILE, from a latency and a bandwidth for each cable. */
RONDO_API rondo_status rondo_profile_write(const rondo_topology *topology, const double *latencies,
                                           const double *bandwidths, FILE *file);

/* Works like rondo_profile_write, and adds the machines' limits from rondo_calibrate_limits. */
RONDO_API rondo_status rondo_profile_write_limits(const rondo_topology *topology,
                                                  const double *latencies, const double *bandwidths,
                                                  const double *limits, FILE *file);

/* ---- Plans ---- */

typedef struct rondo_plan rondo_plan;

typedef struct rondo_plan_options {
  size_t size;
  rondo_collective collective;
  int root;
  size_t bytes;          /* in a rank's larger buffer */
  size_t element_size;   /* data is cut only between elements; 0 means 1 */
  const char *algorithm; /* NULL for the one that a job would choose */
  size_t reproducible;   /* nonzero if a reduction must add in rank order, as RONDO_REPRODUCIBLE */
} rondo_plan_options;

/* Returns the name of one of a collective's algorithms, counted from 0, or NULL after the last. The
 * names "kary" and "knomial" take a suffix ":K". Without a suffix, the best K is chosen. */
RONDO_API const char *rondo_algorithm_name(rondo_collective collective, int index);

/* Plans one call and predicts its time. The data is cut into the number of segments that is fastest
 * in the α-β model. Free the plan with rondo_plan_free. */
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
  int routed;           /* the algorithm needs missing cables, so data is relayed */
  int lockstep;         /* the plan is large, so it was timed by steps and not by messages */
  double machine_bound; /* `bandwidth_bound`, if only the machines' own limits counted; or 0 */
} rondo_plan_summary;

/* Gives a plan's predicted time, and the lower bound for any algorithm. */
RONDO_API rondo_status rondo_plan_summarize(const rondo_plan *plan, rondo_plan_summary *summary);

/* Proves the plan correct, or returns RONDO_FAULTY. Unless `scope` is NULL, it receives a phrase
 * that says what was checked. A very large plan is checked on only one segment, by symmetry. */
RONDO_API rondo_status rondo_plan_verify(const rondo_plan *plan, const char **scope);

/* Describes the first step of one segment in which the links carry unequal loads. Loads are in
 * blocks. If all nodes do the same, the figures are those of one node. */
typedef struct rondo_balance {
  size_t size;
  int balanced; /* there is no such step */
  int step;     /* from 0 */
  int links;
  double total, least, most;
} rondo_balance;

/* Finds the first step of a plan in which the links carry unequal loads, if there is one. */
RONDO_API rondo_status rondo_plan_balance(const rondo_plan *plan, rondo_balance *balance);

/* Jung and Sakho's M(p,v)(n,k,t): the nodes of the torus with n sides of k that lie t hops from a
 * node, and are v hops from it along exactly p of the dimensions. */
RONDO_API rondo_status rondo_torus_count(int p, int v, int n, int k, int t, uint64_t *count);

/* ---- Advice on cabling ---- */

/* Describes one way to cable the machines. The library fills this in, and later releases may add
 * fields at the end. It is valid until the callback returns. */
typedef struct rondo_candidate {
  const rondo_topology *topology; /* named "searched" if rondo_topology_parse has no name for it */
  const rondo_plan_summary *plan;
  int ports;                              /* the most that a machine uses */
  int machines_survived, cables_survived; /* any so many may fail, and the rest stay connected */
} rondo_candidate;

typedef void rondo_candidate_function(const rondo_candidate *candidate, void *context);

/* Calls `report` for each way that it finds to cable `machines` machines with `ports` ports each.
 * The cabling on which `call` is fastest comes first. */
RONDO_API rondo_status rondo_advise(int machines, int ports, const rondo_network_options *figures,
                                    const rondo_plan_options *call,
                                    rondo_candidate_function *report, void *context);

/* ---- Exports ----
 *
 * If a plan is too large for a format, the call fails before it writes anything. */

/* Writes the plan's transfers as CSV, with the header step,from,to,offset,bytes,action. */
RONDO_API rondo_status rondo_plan_write_transfers(const rondo_plan *plan, FILE *file);

/* Writes the plan in the GOAL format, for LogGOPSim. */
RONDO_API rondo_status rondo_plan_write_goal(const rondo_plan *plan, FILE *file);

/* Draws the bytes on every link as SVG, for one step, counted from 0, or for all steps if `step` is
 * -1. */
RONDO_API rondo_status rondo_plan_draw(const rondo_plan *plan, long step, FILE *file);

/* Draws a chart of time against size as SVG. `bytes` has `sizes` entries, and `names` has `lines`.
 * `seconds` has a row of `sizes` times for each line, with NaN for a gap. The last `bounds` lines
 * are dashed. */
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
 * 0, the buffer's size is inferred from the transfers. After RONDO_FAULTY, rondo_last_error() names
 * the first fault and its line. */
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

/* Simulates every message of the plan in virtual time. With NULL options, the simulated time equals
 * the plan's predicted time. */
RONDO_API rondo_status rondo_simulate(const rondo_plan *plan,
                                      const rondo_simulation_options *options,
                                      rondo_simulation *result);

#endif
