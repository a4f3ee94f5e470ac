/* The link functions of a rondo_transport, over MPI's point-to-point messages. */
#ifndef RONDO_MPI_STREAM_H
#define RONDO_MPI_STREAM_H

#include <rondo/mpi.h>

#include <stdbool.h>

/* The context of the transport. */
struct mpi_channel {
  MPI_Comm comm;             /* private, and its errors return */
  struct mpi_stream *failed; /* a list of those that were closed with messages perhaps under way */
};

rondo_status stream_open(void *context, int peer, int ordinal, void **link);
ssize_t stream_send(void *link, const struct iovec *parts, int count);
ssize_t stream_receive(void *link, const struct iovec *parts, int count);
int stream_ready(void *link, int events);
void stream_close(void *link, int failed);

/* Gives the neighbours a short while to close their ends too, and returns whether no message is
 * left. One that is can hang MPI_Finalize, and its stream stays, since MPI may yet touch it. */
bool streams_drain(struct mpi_channel *channel);

#endif
