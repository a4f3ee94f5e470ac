/* A collective call as the program made it, and the reasons to hand one back to MPI.
 *
 * If ranks decided differently they would wait for each other for ever. So a decision may rest only
 * on what MPI requires to be the same on all ranks, or on an agreement: the number of bytes, say,
 * but never the shape of a datatype or the use of MPI_IN_PLACE. */
#ifndef RONDO_PMPI_CALL_H
#define RONDO_PMPI_CALL_H

#include <rondo/mpi.h>

#include <stdbool.h>
#include <stdint.h>

enum { MOST_RANKS = 1024 }; /* of a rondo communicator */

enum function {
  BCAST,
  ALLGATHER,
  ALLGATHERV,
  ALLTOALL,
  ALLTOALLV,
  GATHER,
  GATHERV,
  SCATTER,
  SCATTERV,
  ALLREDUCE,
  REDUCE,
  REDUCE_SCATTER,
  REDUCE_SCATTER_BLOCK,
  FUNCTION_COUNT
};

enum reason {
  NO_REASON, /* so rondo handles the call */
#define REASON(name, text) name,
#include "reasons.def"
  REASON_COUNT
};

/* An array of ints, or of the wider integers of the large-count functions. */
struct numbers {
  const void *items;
  size_t width; /* 0 for no array */
};

/* A buffer of the program's, as blocks of `count` elements one after another; or of `counts`
 * elements, at `offsets` if it has those. */
struct mpi_buffer {
  const void *base;
  MPI_Datatype type;
  MPI_Count count;
  struct numbers counts, offsets;
  /* Set when the call is measured. */
  int blocks;
  size_t element_size;
};

struct mpi_call {
  enum function function;
  MPI_Comm comm;
  struct mpi_buffer send, recv; /* a broadcast has only `recv` */
  MPI_Op op;
  int root;

  int rank, ranks;
  size_t bytes;     /* in the larger buffer */
  bool keeps_order; /* it is a reproducible reduction, so speed is no reason to leave it to MPI */
  bool is_inexact;  /* it is a reduction whose bits may depend on who runs it */
  bool is_invalid;  /* on this rank, in a way that MPI does not refuse at once */
  size_t *sizes;    /* room for the bytes of each rank's block, and one number more */
  rondo_comm *rondo;
  enum reason reason;
  uint64_t began; /* if statistics are kept */
  int code;       /* what to return, if the call is handled */
};

extern const struct function_facts {
  const char *name;
  enum reason (*run)(struct mpi_call *call);
  rondo_collective collective;
  bool sends_blocks, receives_blocks; /* one for each rank */
} functions[FUNCTION_COUNT];

static inline bool call_reduces(const struct mpi_call *c) { return c->function >= ALLREDUCE; }

static inline bool call_is_alltoall(const struct mpi_call *c) {
  return c->function == ALLTOALL || c->function == ALLTOALLV;
}

/* A gather or a scatter, whose buffer of all blocks only the root has. */
static inline bool call_has_root_buffer(const struct mpi_call *c) {
  return c->function >= GATHER && c->function <= SCATTERV;
}

/* Runs the call and returns true, or leaves it to MPI. */
bool call_handle(struct mpi_call *call);

/* Records a failure of rondo's or of MPI's in `code`, and returns whether all is still well. */
bool call_check(struct mpi_call *call, rondo_status status);
bool call_check_mpi(struct mpi_call *call, int code);

/* Zeroed memory; or NULL, and the call has failed. */
char *call_allocate(struct mpi_call *call, size_t bytes);

/* These run a call that has been accepted, or return a reason that they found on all ranks. */
enum reason run_broadcast(struct mpi_call *c);
enum reason run_allgather(struct mpi_call *c);
enum reason run_alltoall(struct mpi_call *c);
enum reason run_gather(struct mpi_call *c);
enum reason run_scatter(struct mpi_call *c);
enum reason run_reduction(struct mpi_call *call);

enum validity {
  VALID,   /* or its fault is one that this MPI bears with, and that changes no result */
  REFUSED, /* MPI returns an error at once, and the other ranks never hear of the call */
  INVALID  /* MPI would go on to talk to the other ranks, so all must make the call in MPI */
};

/* For a call that has been measured. It measures the other buffer, and sends no message. It leaves
 * a reduction's `send` with the input, wherever that is, and its `recv` with this rank's count. */
enum validity validity_of(struct mpi_call *call);

#endif
