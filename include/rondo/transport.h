/* Makes communicators inside another system, such as MPI, that has already started and connected
 * the ranks. rondo/mpi.h is built on this. */
#ifndef RONDO_TRANSPORT_H
#define RONDO_TRANSPORT_H

#include <rondo.h>

#include <poll.h>
#include <sys/types.h>
#include <sys/uio.h>

/* The callbacks that the other system provides. Each runs inside a call on the communicator. */
typedef struct rondo_transport {
  size_t size;      /* sizeof(rondo_transport) */
  const char *name; /* for link descriptions */
  void *context;

  /* Gives every rank each rank's bytes, in rank order. Only rondo_init_over calls it. */
  rondo_status (*allgather)(void *context, const void *own, void *all, size_t bytes);

  /* If not NULL, called about every millisecond, or more often, while rondo waits. */
  void (*progress)(void *context);

  /* If not NULL, called last of all, even if rondo_init_over fails. */
  void (*release)(void *context);

  /* The link functions: give all five, or none. With none, rondo opens its own links, and the ranks
   * exchange addresses and a key through `allgather`.
   *
   * A link is a byte stream in each direction. `lane` numbers the cables to one peer from 0, in the
   * same order at both ends. `send` and `receive` must not block. They return the number of bytes
   * moved, or a negated errno. Bytes that `send` does not accept are offered again, and bytes that
   * it accepts must arrive without any further call. `ready` returns those of the events POLLIN and
   * POLLOUT for which a call may make progress. After `close` with `failed` set, the peer's calls
   * should return -EPIPE. */
  rondo_status (*open)(void *context, int peer, int lane, void **link);
  ssize_t (*send)(void *link, const struct iovec *parts, int count);
  ssize_t (*receive)(void *link, const struct iovec *parts, int count);
  int (*ready)(void *link, int events);
  void (*close)(void *link, int failed);

  /* If this is nonzero and rondo opens its own links, the communicator supports groups and
   * messages. It then has threads that relay data and report failures, and that call none of the
   * functions above. Such a communicator must be ended with rondo_finalize. */
  size_t has_groups;
} rondo_transport;

/* Works like rondo_options_from_environment, but reads no rank or size, which the other system
 * provides. */
RONDO_API rondo_status rondo_options_from_variables(rondo_options *options);

/* Makes a communicator of `options->ranks` ranks, all of which call this. It succeeds on all ranks
 * or on none. The cabling is a copy of `topology`, or comes from the options if `topology` is NULL.
 * The topology's nodes are the ranks. They may instead be the hosts, if each host's ranks are
 * consecutive. No host file or secret is read.
 *
 * The other system must detect dead ranks. The neighbours of a rank that has failed learn of the
 * failure when that rank frees its communicator. There is no recovery. */
RONDO_API rondo_status rondo_init_over(const rondo_transport *transport,
                                       const rondo_topology *topology, const rondo_options *options,
                                       rondo_comm **comm);

/* Frees a communicator from rondo_init_over without waiting for the other ranks. Its requests must
 * have ended, and either all ranks end it this way or none. Accepts NULL. */
RONDO_API void rondo_detach(rondo_comm *comm);

/* Works like rondo_detach, for a rank that cannot go on although none of its calls has failed.
 * Calls on its neighbours that would have waited for this rank fail instead. */
RONDO_API void rondo_abandon(rondo_comm *comm);

/* Sets the last error and returns `status`, for a transport's functions to fail with. */
RONDO_API rondo_status rondo_set_error(rondo_status status, const char *cause);

#endif
