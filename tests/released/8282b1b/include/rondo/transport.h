/* Communicators inside another system, such as MPI, that has started the ranks and joins them
 * already. rondo/mpi.h is built on this. */
#ifndef RONDO_TRANSPORT_H
#define RONDO_TRANSPORT_H

#include <rondo.h>

#include <poll.h>
#include <sys/types.h>
#include <sys/uio.h>

/* What the other system lends to rondo. Each function runs inside a call on the communicator. */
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

  /* The links: all five functions, or none. With none, rondo opens its own links, and the ranks
   * trade addresses and a key through `allgather`.
   *
   * A link is a byte stream each way. `lane` counts the cables to one peer from 0, alike at both
   * ends. `send` and `receive` never wait: they return the bytes moved, or a negated errno. Bytes
   * that `send` leaves are offered again, and those that it counts must arrive with no further
   * call. `ready` says which of the events POLLIN and POLLOUT are worth a try. After `close` with
   * `failed` set, the peer's calls should give -EPIPE. */
  rondo_status (*open)(void *context, int peer, int lane, void **link);
  ssize_t (*send)(void *link, const struct iovec *parts, int count);
  ssize_t (*receive)(void *link, const struct iovec *parts, int count);
  int (*ready)(void *link, int events);
  void (*close)(void *link, int failed);

  /* If not 0, and the links are rondo's own, the communicator has groups and messages. It then has
   * threads that relay for them and spread the news of a failure, and that call none of the above.
   * End it with rondo_finalize. */
  size_t has_groups;
} rondo_transport;

/* As rondo_options_from_environment, but reads no rank or size: the other system knows those. */
RONDO_API rondo_status rondo_options_from_variables(rondo_options *options);

/* Makes a communicator of `options->ranks` ranks, which all call this; it succeeds on all or on
 * none. The cabling is `topology`, which is copied, or if that is NULL the options'. Its nodes are
 * the ranks; or the hosts, if each host's ranks are consecutive. No host file or secret is read.
 *
 * Watching for dead ranks is left to the other system. A rank's failure reaches its neighbours
 * when it frees the communicator, and there is no recovery. */
RONDO_API rondo_status rondo_init_over(const rondo_transport *transport,
                                       const rondo_topology *topology, const rondo_options *options,
                                       rondo_comm **comm);

/* Frees a communicator from rondo_init_over without waiting for the other ranks. Its requests must
 * have ended, and either all ranks end it this way or none. Accepts NULL. */
RONDO_API void rondo_detach(rondo_comm *comm);

/* As rondo_detach, for a rank that cannot go on although none of its calls has failed. Its
 * neighbours' calls fail, where they would have waited for it. */
RONDO_API void rondo_abandon(rondo_comm *comm);

/* Sets the last error and returns `status`, for a transport's functions to fail with. */
RONDO_API rondo_status rondo_set_error(rondo_status status, const char *cause);

#endif
