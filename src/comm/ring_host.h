/* Runs one node of a ring algorithm on this rank, over the job's cables. */
#ifndef RONDO_COMM_RING_HOST_H
#define RONDO_COMM_RING_HOST_H

#include "comm/comm.h"
#include "protocol/ring/ring_node.h"

/* A ring through any connected graph: the ranks in the order of a depth-first walk from rank 0.
 * Neighbours on the ring that share no cable are joined along the walk's tree, so a lap crosses
 * fewer than 2n cables. */
struct embedding {
  int *rank;     /* by position */
  int *position; /* by rank */
  int *parent;   /* by rank; NO_RANK for rank 0 */
};

rondo_status embedding_make(struct pool *pool, const rondo_topology *topology,
                            struct embedding *embedding);

/* The node that is hosted. It leaves what it sends in `sent`, addressed to positions. */
struct hosted_node {
  rondo_node *node;
  struct envelope_queue *sent;
  bool ends_in_silence; /* once every message is delivered */
  void (*start)(rondo_node *node, size_t position);
  void (*deliver)(rondo_node *node, struct envelope *envelope);

  /* Whether the run must end now, and if so, with what result for all ranks. */
  bool (*is_over)(const rondo_node *node, uint64_t *result);
};

/* All ranks call this together, with no request running and with hosted nodes that were made alike.
 * A failure fails the job. */
rondo_status ring_host_run(rondo_comm *comm, const struct embedding *embedding,
                           const struct hosted_node *hosted, uint64_t *result);

#endif
