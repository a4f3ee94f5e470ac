/* MPI as the system that a communicator is the guest of.
 *
 * All calls go to MPI's profiling names, so that the drop-in never meets its own traffic. */
#include "join.h"
#include "stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

static rondo_status status_of(int code) {
  if (code == MPI_SUCCESS)
    return RONDO_OK;
  char text[MPI_MAX_ERROR_STRING] = "MPI failed";
  PMPI_Error_string(code, text, &(int){0});
  return rondo_set_error(RONDO_SYSTEM_ERROR, text);
}

static rondo_status allgather(void *context, const void *own, void *all, size_t bytes) {
  const struct mpi_channel *channel = context;
  return status_of(
      PMPI_Allgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, channel->comm));
}

/* No message ever matches, so MPI looks at the network. */
static void progress(void *context) {
  const struct mpi_channel *channel = context;
  PMPI_Iprobe(MPI_ANY_SOURCE, 0, channel->comm, &(int){0}, MPI_STATUS_IGNORE);
}

/* A message that is left on a freed communicator could turn up on a later one. */
static void release(void *context) {
  struct mpi_channel *channel = context;
  if (streams_drain(channel))
    PMPI_Comm_free(&channel->comm);
  free(channel);
}

static rondo_status check_communicator(MPI_Comm from) {
  int started, ended, inter = 0;
  PMPI_Initialized(&started);
  PMPI_Finalized(&ended);
  if (!started || ended)
    return rondo_set_error(RONDO_INVALID, "MPI is not running; call MPI_Init first");
  if (from == MPI_COMM_NULL || PMPI_Comm_test_inter(from, &inter) != MPI_SUCCESS || inter)
    return rondo_set_error(RONDO_INVALID, "rondo_mpi_init needs an intra-communicator");
  return RONDO_OK;
}

/* Unlike MPI_Comm_dup, this runs none of the program's attribute callbacks. */
static rondo_status duplicate(MPI_Comm from, MPI_Comm *copy) {
  MPI_Group group;
  int code = PMPI_Comm_group(from, &group);
  if (code != MPI_SUCCESS)
    return status_of(code);
  code = PMPI_Comm_create(from, group, copy);
  PMPI_Group_free(&group);
  if (code == MPI_SUCCESS)
    code = PMPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN);
  return status_of(code);
}

static rondo_status choose_links(rondo_options *options, rondo_transport *transport) {
  const char *name = options->transport;
  if (name && (!strcasecmp(name, "tcp") || !strcasecmp(name, "shm"))) {
    options->transport = strcasecmp(name, "tcp") ? NULL : name;
    transport->progress = progress;
    return RONDO_OK;
  }
  if (name && strcasecmp(name, "mpi") != 0) {
    char text[128];
    snprintf(text, sizeof text, "unknown transport '%.32s'; under MPI there are mpi, tcp and shm",
             name);
    return rondo_set_error(RONDO_INVALID, text);
  }
  transport->open = stream_open;
  transport->send = stream_send;
  transport->receive = stream_receive;
  transport->ready = stream_ready;
  transport->close = stream_close;
  return RONDO_OK;
}

/* One rank must not turn back alone, or take other steps, and leave the others waiting. */
static rondo_status agree(MPI_Comm from, rondo_status own, bool uses_messages) {
  struct {
    int status, uses_messages, uses_own_links;
  } any = {own, uses_messages, !uses_messages};
  rondo_status status = status_of(PMPI_Allreduce(MPI_IN_PLACE, &any, 3, MPI_INT, MPI_MAX, from));
  if (own != RONDO_OK)
    return own;
  if (status != RONDO_OK)
    return status;
  if (any.status == RONDO_NO_MEMORY)
    return rondo_set_error(RONDO_NO_MEMORY, "another rank is out of memory");
  if (any.status != RONDO_OK)
    return rondo_set_error((rondo_status)any.status, "another rank names an unknown transport");
  if (any.uses_messages && any.uses_own_links)
    return rondo_set_error(RONDO_MISMATCH, "some ranks' transport is mpi, and others' is not");
  return RONDO_OK;
}

rondo_status mpi_join(MPI_Comm from, const rondo_topology *topology, const rondo_options *options,
                      bool has_groups, rondo_comm **comm) {
  if (comm)
    *comm = NULL;
  rondo_options own = {.size = sizeof own};
  if (options)
    memcpy(&own, options, MAX(sizeof own.size, MIN(options->size, sizeof own)));
  own.size = MIN(own.size, sizeof own);
  rondo_transport transport = {sizeof transport, "mpi", .allgather = allgather, .release = release,
                               .has_groups = has_groups};
  rondo_status status = check_communicator(from);
  if (status != RONDO_OK)
    return status;

  struct mpi_channel *channel = transport.context = calloc(1, sizeof *channel);
  status = choose_links(&own, &transport);
  if (status == RONDO_OK && !channel)
    status = rondo_set_error(RONDO_NO_MEMORY, "out of memory");
  status = agree(from, status, transport.open != NULL);
  if (status == RONDO_OK && channel)
    status = duplicate(from, &channel->comm);
  if (status != RONDO_OK) {
    free(channel);
    return status;
  }
  PMPI_Comm_rank(from, &own.rank);
  PMPI_Comm_size(from, &own.ranks);
  return rondo_init_over(&transport, topology, &own, comm);
}

rondo_status rondo_mpi_init(MPI_Comm from, const rondo_topology *topology,
                            const rondo_options *options, rondo_comm **comm) {
  return mpi_join(from, topology, options, false, comm);
}
