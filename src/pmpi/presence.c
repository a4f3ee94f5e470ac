/* Finds out whether every rank of MPI_COMM_WORLD has started the drop-in.
 *
 * Some ranks never pass through the drop-in: they are Fortran, or were started without it, or it
 * stood aside there. A collective of ours would pair up with their program's first one, and a
 * message could match a wildcard receive. So the ranks meet in MPI's name service, which the
 * launcher keeps:
 *
 *   rank 0                              every other rank
 *   publishes "call"                    waits for "call", or gives up
 *   waits for each answer, or gives up  publishes "answer-RANK"
 *   publishes "all", or withdraws       waits until "all" appears or "call" is gone
 *     "call" if it gave up
 *
 * Only rank 0 decides. A rank that gives up has not answered, so the decision is no; and one that
 * has answered knows that rank 0 is there, so it needs no deadline. However late any rank is, all
 * agree. Builds find out later that they differ, so these names must never change. */
#include "world.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { FIRST_PAUSE_US = 200, LONGEST_PAUSE_US = 20000 };

#define PORT "rondo" /* a name must stand for something */

struct name {
  char text[160];
};

/* Jobs may share a name service, as a spawned job does with its parent. */
static const char *job_name(void) { return getenv("PMIX_NAMESPACE"); }

static struct name name_of(const char *what, int rank) {
  struct name name;
  const char *job = job_name();
  snprintf(name.text, sizeof name.text, "rondo-%.100s-%s-%d", job ? job : "job", what, rank);
  return name;
}

static bool publish(const char *what, int rank) {
  return PMPI_Publish_name(name_of(what, rank).text, MPI_INFO_NULL, PORT) == MPI_SUCCESS;
}

static void withdraw(const char *what, int rank) {
  PMPI_Unpublish_name(name_of(what, rank).text, MPI_INFO_NULL, PORT);
}

static bool is_published(const char *what, int rank) {
  char port[MPI_MAX_PORT_NAME];
  return PMPI_Lookup_name(name_of(what, rank).text, MPI_INFO_NULL, port) == MPI_SUCCESS;
}

static void pause_longer(int *pause_us) {
  usleep(*pause_us);
  *pause_us = MIN(2 * *pause_us, LONGEST_PAUSE_US);
}

static bool await(const char *what, int rank, double start_timeout) {
  double deadline = PMPI_Wtime() + start_timeout;
  for (int pause_us = FIRST_PAUSE_US; !is_published(what, rank); pause_longer(&pause_us))
    if (PMPI_Wtime() > deadline) {
      fprintf(stderr,
              "rondo: rank %d has not started the drop-in within %g s (RONDO_MPI_START_TIMEOUT): "
              "it is Fortran, or was started without it; MPI will run all collectives\n",
              rank, start_timeout);
      return false;
    }
  return true;
}

static bool collect_answers(int ranks, double start_timeout) {
  if (!publish("call", 0))
    return false;
  int present = 1;
  while (present < ranks && await("answer", present, start_timeout))
    present++;
  bool all_are_here = present == ranks && publish("all", 0);
  if (all_are_here) {
    PMPI_Barrier(MPI_COMM_WORLD); /* all have read it */
    withdraw("all", 0);
  }
  withdraw("call", 0);
  return all_are_here;
}

static bool await_decision(void) {
  for (int pause_us = FIRST_PAUSE_US; !is_published("all", 0); pause_longer(&pause_us))
    if (!is_published("call", 0))
      return false;
  return true;
}

static bool answer(int rank, double start_timeout) {
  if (!await("call", 0, start_timeout) || !publish("answer", rank))
    return false;
  bool all_are_here = await_decision();
  if (all_are_here)
    PMPI_Barrier(MPI_COMM_WORLD);
  withdraw("answer", rank);
  return all_are_here;
}

/* A look-up fails in the same way whether the name or the service is missing. */
static bool has_name_service(int rank) {
  MPI_Comm parent;
  PMPI_Comm_get_parent(&parent);
  if (parent != MPI_COMM_NULL && !job_name())
    return false;
  /* Slurm's PMIx has none, and Open MPI would print a page about that on every rank. */
  if (job_name() && strstr(job_name(), "slurm.pmix.") == job_name())
    return false;
  if (!publish("trial", rank))
    return false;
  withdraw("trial", rank);
  return true;
}

static bool take_part(int rank, int ranks, double start_timeout, bool is_promised) {
  if (!has_name_service(rank)) {
    if (!is_promised && rank == 0)
      fprintf(stderr,
              "rondo: this launcher cannot tell whether every rank has the drop-in; MPI will run "
              "all collectives. If every rank has it, set RONDO_MPI_EVERY_RANK=1\n");
    return is_promised;
  }
  if (rank == 0)
    return collect_answers(ranks, start_timeout);
  return answer(rank, start_timeout);
}

static MPI_Errhandler let_errors_return(MPI_Comm comm) {
  MPI_Errhandler before;
  PMPI_Comm_get_errhandler(comm, &before);
  PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  return before;
}

static void restore(MPI_Comm comm, MPI_Errhandler handler) {
  PMPI_Comm_set_errhandler(comm, handler);
  PMPI_Errhandler_free(&handler);
}

bool all_ranks_have_drop_in(double start_timeout, bool is_promised) {
  int rank, ranks;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks == 1)
    return true;
  /* The name service's errors go to the first of these under MPI 3, and the second under MPI 4. */
  MPI_Errhandler of_world = let_errors_return(MPI_COMM_WORLD);
  MPI_Errhandler of_self = let_errors_return(MPI_COMM_SELF);
  bool all_are_here = take_part(rank, ranks, start_timeout, is_promised);
  restore(MPI_COMM_WORLD, of_world);
  restore(MPI_COMM_SELF, of_self);
  return all_are_here;
}
