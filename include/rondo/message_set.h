/* Algorithms as sets (Bodlaender 1985, sections 2 and 5). See docs/reference/files.md.
 *
 * In a unidirectional algorithm's full-information form, a message is the list of the ids that it
 * has passed. The algorithm is then just the set of the lists that get sent. A set here holds
 * either order patterns, where 2,1 stands for any falling pair, or lists of the actual ids 1 to m.
 */
#ifndef RONDO_MESSAGE_SET_H
#define RONDO_MESSAGE_SET_H

#include <rondo/protocol.h>

#include <stdio.h>

enum { RONDO_LONGEST_SET_MESSAGE = 8 };

typedef struct rondo_message_set rondo_message_set;

/* Builds the set of the messages, of up to `length` ids, that a deterministic unidirectional
 * algorithm sends. The algorithm is run on the ids 1 to `length` + 1. If it is comparison-based on
 * those ids, the set holds order patterns. Free the set with rondo_message_set_free. */
RONDO_API rondo_status rondo_message_set_of(const rondo_protocol *protocol, size_t length,
                                            rondo_message_set **set);

/* An incremental SAT solver, with the meanings of the IPASIR interface. */
typedef struct rondo_sat_solver {
  size_t size; /* sizeof(rondo_sat_solver) */
  void *(*init)(void);
  void (*add)(void *solver, int literal);
  int (*solve)(void *solver);
  int (*value)(void *solver, int literal);
  void (*release)(void *solver);
} rondo_sat_solver;

/* Builds an optimal set for rings whose size, from 2 to 9 nodes, is known. Its worst case is K(n),
 * the least number of messages that any such algorithm needs. */
RONDO_API rondo_status rondo_message_set_optimal(size_t nodes, const rondo_sat_solver *solver,
                                                 rondo_message_set **set);

/* Read and write a set's JSON file. */
RONDO_API rondo_status rondo_message_set_load(const char *path, rondo_message_set **set);
RONDO_API rondo_status rondo_message_set_write(const rondo_message_set *set, FILE *file);

/* Frees a message set. Accepts NULL. */
RONDO_API void rondo_message_set_free(rondo_message_set *set);

/* Copies the message at `index`, counted from 0, into `ids`. Returns its length, or 0 after the
 * last message. */
RONDO_API size_t rondo_message_set_at(const rondo_message_set *set, size_t index,
                                      uint64_t ids[RONDO_LONGEST_SET_MESSAGE]);

typedef struct rondo_message_set_report {
  size_t size; /* sizeof(rondo_message_set_report) */
  size_t messages;
  size_t nodes; /* the largest ring that the set covers, or its known size */
  size_t ids;   /* m, or 0 for patterns */
  bool known_size, exhaustive, comparison_based;
  char why_not_exhaustive[128], why_not_comparison_based[128];
  uint64_t worst_messages; /* the largest N(s, E) over the rings of `nodes` nodes */
  double mean_messages;
} rondo_message_set_report;

/* Checks a set against every ring that it covers. */
RONDO_API rondo_status rondo_message_set_check(const rondo_message_set *set,
                                               rondo_message_set_report *report);

/* Counts the messages that the set sends on the ring `ids`. This is the paper's N(s, E): the number
 * of runs of consecutive ids in the ring s that are in the set E. */
RONDO_API rondo_status rondo_message_set_count(const rondo_message_set *set, const uint64_t *ids,
                                               size_t nodes, uint64_t *messages);

/* Returns the algorithm that sends exactly the set's messages, and solves RONDO_GOAL_B. The set
 * owns the algorithm. */
RONDO_API const rondo_protocol *rondo_message_set_protocol(const rondo_message_set *set);

/* On a bidirectional ring, a message consists of its sender's id and all that the sender has
 * received, in order. In "3(l:1 r:2(r:4))", node 3 heard 1 from its left, and then 2 from its
 * right; and node 2 had heard 4. The numbers give only the relative order of the ids. `for_any_ids`
 * is false if only some choices of ids in that order send the message. */
typedef void rondo_sided_message_function(rondo_side to, const char *pattern, bool for_any_ids,
                                          void *context);

/* Reports each message of at most `length` ids, from 3 to 7, that a deterministic algorithm can
 * send under any schedule, on a ring of three or more nodes. */
RONDO_API rondo_status rondo_sided_sets_of(const rondo_protocol *protocol, size_t length,
                                           rondo_sided_message_function *report, void *context);

#endif
