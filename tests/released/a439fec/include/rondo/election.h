/* Running ring algorithms in the simulator, and the lower bounds on them. See docs/elections.md.
 *
 * Nodes have positions 0 to n - 1, from left to right. A run is a function of its description. */
#ifndef RONDO_ELECTION_H
#define RONDO_ELECTION_H

#include <rondo/protocol.h>

#include <stdio.h>

struct rondo_comm;

enum { RONDO_MOST_RING_NODES = 1 << 24 };

/* The built-in algorithms, counted from 0; NULL after the last. */
RONDO_API const rondo_protocol *rondo_protocol_at(size_t index);

/* A built-in algorithm by its name, in any letter case. */
RONDO_API rondo_status rondo_protocol_find(const char *name, const rondo_protocol **protocol);

/* Describes a run. Zero fields mean a random ring, a simultaneous start and unit delays. */
typedef struct rondo_election {
  size_t size; /* sizeof(rondo_election) */
  const rondo_protocol *protocol;
  uint64_t seed;

  size_t nodes;        /* may be 0 if `ring` implies it */
  const uint64_t *ids; /* distinct; or NULL, and then `ring` arranges 1 to n */
  /* "random", "ascending", "descending", "bit-reversed", "fibonacci", "pieces:3x5" or
   * "composed:3,1,2/2,1". */
  const char *ring;

  const size_t *starters; /* the positions that start unprompted; NULL means all */
  size_t starter_count;
  const char *schedule; /* "unit", "random", "newest", "smallest" or "blocks" */
  /* Instead of a schedule, the first deliveries: "2l,0r" gives position 2 the next message from
   * its left, then position 0 the next from its right. After those, the oldest goes first. */
  const char *order;
  const char *coins; /* each node's first coin, as in "0110" */

  /* One of A to E. If the algorithm does not solve it, an announcement is added that does. */
  rondo_goal goal;
  bool time_n; /* run the form that solves B or D in time n */

  /* Anonymous rings. */
  size_t contenders;      /* this many, at random positions */
  double epsilon;         /* each node contends with a chance that fails at most this often */
  const uint64_t *inputs; /* by position */
} rondo_election;

typedef enum rondo_verdict {
  RONDO_SOLVED = 0,
  RONDO_DEADLOCK = 1,  /* The ring fell silent short of the goal. */
  RONDO_WRONG = 2,     /* There are two leaders, or a node believes something false. */
  RONDO_ENDLESS = 3,   /* The ring was still busy after 64 n^2 + 1024 messages. */
  RONDO_OVER_BOUND = 4 /* The run broke a proved bound on messages or time. */
} rondo_verdict;

typedef struct rondo_outcome {
  size_t size; /* sizeof(rondo_outcome) */
  rondo_verdict verdict;
  char fault[128]; /* what went wrong, in words */
  size_t nodes;

  /* `elected` is the id of the node that declared itself. `leader` is the id that an announcement
   * would carry: the maximum if any node found it, or else the same. The nodes of an anonymous ring
   * are labelled 1 to n. */
  bool has_leader, has_elected, has_answer;
  uint64_t leader, elected, answer;
  size_t contenders; /* how many there were */

  uint64_t messages;     /* without the announcement */
  uint64_t bits;         /* the binary digits of their words, and enough to tell their kinds */
  uint64_t announcement; /* the messages that were added to reach `goal` */
  uint64_t time;         /* the longest chain of messages, each sent after the last arrived */
  double seconds;        /* on real ranks, how long this one took part */
} rondo_outcome;

/* Runs once. A run that misses its goal still returns RONDO_OK, with the verdict in `outcome`. */
RONDO_API rondo_status rondo_elect(const rondo_election *election, rondo_outcome *outcome);

/* Likewise, but each rank of a job (<rondo.h>) is one node. All ranks pass the same description,
 * without a schedule, and get the same outcome. */
RONDO_API rondo_status rondo_elect_on(struct rondo_comm *comm, const rondo_election *election,
                                      rondo_outcome *outcome);

/* Runs once, and writes each delivery as a line of text, or all of them as an SVG space-time
 * diagram. Diagrams are limited to 128 nodes and 20,000 messages. */
RONDO_API rondo_status rondo_elect_trace(const rondo_election *election, FILE *file);
RONDO_API rondo_status rondo_elect_draw(const rondo_election *election, FILE *file);

/* Means, `least` and `most` cover the runs that reached their goal. */
typedef struct rondo_summary {
  size_t size; /* sizeof(rondo_summary) */
  size_t nodes;
  uint64_t runs, deadlocks, faults; /* a fault is any other verdict but RONDO_SOLVED */
  uint64_t first_failed_seed;
  double mean_messages, standard_error, mean_bits, mean_time;
  uint64_t least_messages, most_messages;
  double failure_low, failure_high; /* Wilson's 95% interval for the share of runs that fail */
} rondo_summary;

/* Runs with the seeds `seed`, `seed` + 1, and so on. */
RONDO_API rondo_status rondo_elect_many(const rondo_election *election, uint64_t runs,
                                        rondo_summary *summary);

enum { RONDO_EVERY_RING = 1, RONDO_EVERY_ORDER = 2 };

typedef struct rondo_search {
  size_t size;             /* sizeof(rondo_search) */
  uint64_t cases;          /* rings, times the ways in which the nodes' first coins can fall */
  uint64_t states;         /* visited in going through the orders */
  uint64_t total_messages; /* the sum of each case's worst */
  rondo_outcome *worst;    /* if not NULL, filled for the first fault or else the dearest run */
} rondo_search;

/* Goes through every ring of a small size, every order of delivery, or both, and stops at the
 * first fault. `witness`, if not NULL, receives the description of the run in `search->worst`, to
 * be replayed or drawn, and then freed. It borrows what `election` points to. */
RONDO_API rondo_status rondo_elect_search(const rondo_election *election, unsigned every,
                                          rondo_search *search, rondo_election **witness);

/* Frees a witness. Accepts NULL. */
RONDO_API void rondo_witness_free(rondo_election *witness);

/* A lower bound on messages. */
typedef struct rondo_ring_bound {
  size_t size;       /* sizeof(rondo_ring_bound) */
  const char *name;  /* a key that will not change */
  const char *claim; /* the model, and whether it bounds the worst case or the mean */
  const char *formula;
  const char *source;
  const char *caveat; /* or NULL */
  double messages;    /* NaN where the source gives no number for this case */
} rondo_ring_bound;

/* The bounds of Bodlaender (1985) and of Abrahamson, Adler, Higham and Kirkpatrick (1988), for
 * `index` below the count. An epsilon of 0 allows no error. */
RONDO_API size_t rondo_ring_bound_count(void);
RONDO_API rondo_status rondo_ring_bound_at(size_t index, size_t nodes, double epsilon,
                                           rondo_ring_bound *bound);

/* The bound for an algorithm's model. */
RONDO_API rondo_status rondo_ring_bound_for(const rondo_protocol *protocol, size_t nodes,
                                            double epsilon, rondo_ring_bound *bound);

/* The library fills this in, and later releases may add to its end. */
typedef struct rondo_survey_row {
  bool bidirectional;
  const char *title;
  const rondo_protocol *protocol;           /* NULL if the algorithm is absent */
  const char *printed_mean, *printed_worst; /* the paper's, or NULL */
  double mean, standard_error, worst;       /* messages on the largest ring */
} rondo_survey_row;

typedef void rondo_survey_function(const rondo_survey_row *row, void *context);

/* Measures Figures 1.1 and 1.2 of Bodlaender (1985) on `runs` random rings each of 8, 16, ... up to
 * `nodes`. It calls `report` for each row in turn, and plots every size unless `svg` is NULL. */
RONDO_API rondo_status rondo_survey(size_t nodes, uint64_t runs, uint64_t seed, FILE *svg,
                                    rondo_survey_function *report, void *context);

#endif
