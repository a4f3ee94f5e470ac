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

/* ---- The steps of world_start, each in a file of its own ---- */

/* All ranks that call this get the same answer, and the others notice nothing. It waits at most
 * `start_timeout` seconds for a rank. If the launcher gives no way to ask, the answer is
 * `is_promised`. Whoever finds a rank missing says so. */
bool all_ranks_have_drop_in(double start_timeout, bool is_promised);

/* A communicator of all ranks on the cables, from MPI_Init to MPI_Finalize. It shows that the
 * cables work, and relays for communicators whose members share none.
 *
 * All ranks call these together. The first settles the world's cabling, `job_comm` and sizes. */
void job_comm_start(void);
void job_comm_finish(void);

/* All ranks call this together, once the job's communicator is made. It sets `mpi_is_slower`, and
 * if MPI is, lowers the least size of a call to handle. Neither counts for an inexact reduction. */
void speed_test_run(void);

#endif
