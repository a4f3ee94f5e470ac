/* Unidirectional algorithms as sets (Bodlaender 1985, sections 2 and 5). See docs/elections.md.
 *
 * In an algorithm's full-information form, a message is the list of the ids that it has passed.
 * The algorithm is then just the set of the lists that get sent. A set here holds either order
 * patterns, where 2,1 stands for any falling pair, or lists of the actual ids 1 to m. */
#ifndef RONDO_MESSAGE_SET_H
#define RONDO_MESSAGE_SET_H

#include <rondo/protocol.h>

#include <stdio.h>

enum { RONDO_LONGEST_SET_MESSAGE = 8 };

typedef struct rondo_message_set rondo_message_set;

/* The messages, up to `length` long, of a deterministic unidirectional algorithm. It is tried on
 * the ids 1 to `length` + 1, and gives patterns if it proves comparison-based there. */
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

/* A set for rings of known size, from 2 to 9, whose worst case K(n) is the least possible. */
RONDO_API rondo_status rondo_message_set_optimal(size_t nodes, const rondo_sat_solver *solver,
                                                 rondo_message_set **set);

/* Read and write a set's JSON file. */
RONDO_API rondo_status rondo_message_set_load(const char *path, rondo_message_set **set);
RONDO_API rondo_status rondo_message_set_write(const rondo_message_set *set, FILE *file);

/* Frees a message set. Accepts NULL. */
RONDO_API void rondo_message_set_free(rondo_message_set *set);

/* Copies a message, counted from 0, and returns its length, or 0 after the last. */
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

/* N(s, E): how many stretches of a ring are in the set. */
RONDO_API rondo_status rondo_message_set_count(const rondo_message_set *set, const uint64_t *ids,
                                               size_t nodes, uint64_t *messages);

/* The algorithm that sends exactly these messages. It solves B, and lasts as long as the set. */
RONDO_API const rondo_protocol *rondo_message_set_protocol(const rondo_message_set *set);

#endif
