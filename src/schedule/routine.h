/* All that one rank runs for a call: a program, or for a very large call, rounds of programs. */
#ifndef RONDO_SCHEDULE_ROUTINE_H
#define RONDO_SCHEDULE_ROUTINE_H

#include "schedule/program.h"

/* About the most transfers and atoms that the busiest rank has in one program. */
enum { ROUND_MOST_PIECES = 3 << 14 };

/* What a rank needs to plan a call. */
struct routine_builder {
  struct planner planner;
  int rank;
  const char *algorithm; /* to use wherever it applies, or NULL */
  size_t most_pieces;    /* of a round; 0 for ROUND_MOST_PIECES */
};

/* A place in a program that lies further on in every round. */
struct moving_place {
  place *in_program;
  place first;
  size_t stride;
};

/* Rounds in a row that share a program. */
struct routine_stage {
  struct program program;
  size_t rounds;
  VECTOR(struct moving_place) places;
  struct routine_stage *next;
};

struct routine {
  struct routine_stage first;
  size_t rounds; /* of all stages */
  struct pool pool;
};

rondo_status routine_builder_plan(struct routine_builder *builder, const struct call *call,
                                  struct plan *plan);

/* The routine needs freeing even if this fails. */
rondo_status routine_build(struct routine_builder *builder, const struct call *call, bool in_place,
                           struct routine *routine);
void routine_free(struct routine *routine);

/* The memory that it keeps, which leaves out the engine's scratch. */
size_t routine_bytes(const struct routine *routine);

const struct program *routine_move_to(struct routine *routine, size_t round);

/* The program of a round, which is valid until that of another round is asked for. */
static inline const struct program *routine_program(struct routine *routine, size_t round) {
  return routine->rounds == 1 ? &routine->first.program : routine_move_to(routine, round);
}

#endif
