/* What the drop-in learns in MPI_Init. Whatever decides who runs a call is the same on all ranks,
 * and then does not change. */
#ifndef RONDO_PMPI_WORLD_H
#define RONDO_PMPI_WORLD_H

#include "settings.h"

extern struct world {
  bool looks_at_calls; /* to run them, or only to count them */
  enum reason refusal; /* to hand every call back */

  int rank, ranks;
  struct drop_in_settings settings;
  bool handles_all; /* even the calls for which the cabling cannot help */
  bool has_rdma;    /* on every machine */
  int *machines;    /* by rank; they are numbered in the order of their first ranks */
  int machine_count;
  bool nodes_are_machines; /* and not ranks */
  bool cables_are_found;   /* and not stated */
  rondo_comm *job_comm;    /* or NULL */
  bool mpi_is_slower;
  size_t least_bytes;          /* in a call to handle, once a communicator is set up */
  _Atomic bool tcp_has_failed; /* this rank's own, so the ranks compare it */
  MPI_Comm self;               /* private, and its errors return */
} world;

/* Returns `looks_at_calls`. */
bool world_start(void);

/* For a topology of all ranks. */
bool world_spans_machines(const rondo_topology *topology, int cable);

/* Prints the last error, and what the drop-in does about it. */
void world_warn(const char *consequence);

#endif
