/* A stream of bytes in each direction between a launcher and an agent, which outlasts the
 * connections that carry it.
 *
 * The bytes go in packets. Each states where in the stream its bytes belong, and how much of the
 * other direction has arrived. An end keeps what it has sent until that is acknowledged, and sends
 * it all again on a new connection; the other end drops what it has already. So every byte arrives
 * once and in order, and a new connection needs no handshake. An empty packet is a heartbeat.
 *
 * A connection that just ends may have been cut, so only a goodbye ends the stream. That is a
 * newline in place of a packet. A packet fits one atomic write to a pipe, so another process can
 * add the goodbye for a launcher that was killed. */
#ifndef RONDO_CLI_CHANNEL_CHANNEL_H
#define RONDO_CLI_CHANNEL_CHANNEL_H

#include "cli/queue.h"

#include <poll.h>
#include <stdint.h>

enum { SECONDS_A_HEARTBEAT = 1 };

/* The descriptors must not block, and the process must ignore SIGPIPE. */
struct agent_connection {
  int in, out; /* -1 once closed */
  struct byte_queue received, unsent;
};

/* It starts zeroed, but for its connection. */
struct agent_channel {
  struct agent_connection connection;
  bool is_open;   /* packets have begun on this connection, after any other text */
  bool has_ended; /* it has brought a goodbye, or something else that is no packet */

  struct byte_queue outgoing; /* from `acknowledged` on */
  uint64_t acknowledged, sent;

  struct byte_queue incoming; /* for the owner to take */
  uint64_t arrived;
  uint64_t accepted, reported; /* what we are willing to acknowledge, and have */

  double heard_at, watched_at, next_heartbeat;
};

void connection_close(struct agent_connection *c);

/* Begins packets on the connection. */
void channel_open(struct agent_channel *ch);

/* Goes on over another connection, and returns the old one. */
struct agent_connection channel_move(struct agent_channel *ch, struct agent_connection to);

/* For a launcher, whose goodbye follows by itself. */
void channel_close_output(struct agent_channel *ch);

/* Closes the connection, and drops both streams. */
void channel_close(struct agent_channel *ch);

/* Sends what has been added to `outgoing`, as far as the connection takes it now. */
void channel_flush(struct agent_channel *ch);

/* Acknowledges all that has been accepted, without waiting for a heartbeat. */
void channel_acknowledge(struct agent_channel *ch);

/* Fills in CHANNEL_FDS entries for poll; and afterwards moves the bytes that they allow. Call both
 * at least once a heartbeat. Without `has_room`, nothing more is acknowledged, which holds the
 * sender back. */
enum { CHANNEL_FDS = 2 };
void channel_watch(struct agent_channel *ch, struct pollfd *fds);
void channel_serve(struct agent_channel *ch, const struct pollfd *fds, bool has_room);

/* Seconds since the last packet. A time in which this process did not look does not count. */
double channel_silence(const struct agent_channel *ch);

#endif
