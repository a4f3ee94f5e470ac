/* Carries the relay's packets over its links, without blocking.
 *
 * Arriving bytes are read into a staging buffer, many packets at a time, and the rest of a long
 * packet straight into its place. A message that a receive is waiting for is delivered from where
 * it lies. A link that takes or gives less than it was offered is stalled until a poll says
 * otherwise.
 *
 * A link that breaks, or brings something that is no packet, is only marked. Its owner then reports
 * it and closes the port.
 *
 * Invariant: every usable link is read in every round, whatever waits to be written. */
#include "node/relay_io.h"

#include "base/copy.h"
#include "os/system.h"

#include <assert.h>
#include <errno.h>

/* In one turn, so that no port waits long for its own. */
enum { READS_A_TURN = 8, WRITES_A_TURN = 8 };

static bool is_usable(const struct relay_io_port *port) {
  return port->link && port->broke_at == 0;
}

/* Returns the bytes that a send or a receive moved, and notes why if that is short. */
static size_t account(struct relay_io_port *port, short event, ssize_t result, size_t offered) {
  if (result < 0) {
    port->broke_at = clock_now();
    port->is_garbled = result == -EBADMSG;
    return 0;
  }
  if ((size_t)result < offered)
    port->stalled |= event;
  return result;
}

static size_t write_now(void *driver, int index, const struct iovec *parts, int count) {
  struct relay_io_port *port = &((struct relay_io *)driver)->ports[index];
  if (!is_usable(port) || (port->stalled & POLLOUT))
    return 0;
  size_t offered = 0;
  for (int i = 0; i < count; i++)
    offered += parts[i].iov_len;
  return account(port, POLLOUT, link_send(port->link, parts, count), offered);
}

rondo_status relay_io_init(struct relay_io *io, struct route_map map, int rank) {
  struct relay *relay = &io->relay;
  TRY(relay_init(relay, map, rank, write_now, io));
  io->ports = POOL_NEW(&relay->pool, struct relay_io_port, relay->degree);
  io->fds = POOL_NEW(&relay->pool, struct pollfd, relay->degree);
  char *staging = pool_alloc(&relay->pool, relay->degree, RELAY_IO_STAGING_BYTES);
  TRY(pool_status(&relay->pool));
  io->port_count = relay->degree;
  for (int port = 0; port < io->port_count; port++)
    io->ports[port].staging = staging + port * RELAY_IO_STAGING_BYTES;
  return RONDO_OK;
}

void relay_io_close_port(struct relay_io *io, int index) {
  struct relay_io_port *port = &io->ports[index];
  link_close(&port->link);
  if (port->arriving)
    packet_recycle(&io->relay.store, port->arriving);
  *port = (struct relay_io_port){.staging = port->staging};
  outbox_clear(&io->relay.outboxes[index], &io->relay.store);
}

void relay_io_replace_port(struct relay_io *io, int index, struct link *link) {
  if (io->ports[index].link) /* or else packets may be waiting for the new link */
    relay_io_close_port(io, index);
  io->ports[index].link = link;
}

void relay_io_free(struct relay_io *io) {
  for (int port = 0; port < io->port_count; port++)
    relay_io_close_port(io, port);
  relay_clear(&io->relay);
  *io = (struct relay_io){0};
}

/* ---- Moving ---- */

static void give_up(struct relay_io_port *port, bool is_garbled) {
  port->broke_at = clock_now();
  port->is_garbled = is_garbled;
}

/* The part of the arriving packet that has not come. */
static struct iovec missing(const struct relay_io_port *port) {
  if (!port->arriving)
    return (struct iovec){NULL, 0};
  return (struct iovec){packet_wire(port->arriving) + port->arrived,
                        packet_wire_bytes(&port->arriving->head) - port->arrived};
}

static void note_arrived(struct relay *relay, struct relay_io_port *port, size_t bytes) {
  port->arrived += bytes;
  if (missing(port).iov_len > 0)
    return;
  if (!relay_receive(relay, port->arriving))
    give_up(port, true);
  port->arriving = NULL;
}

static bool begin_packet(struct relay *relay, struct relay_io_port *port, const char *wire) {
  struct packet_head head;
  memcpy(&head, wire, sizeof head);
  bool is_sound = relay_head_is_sound(relay, &head);
  port->arriving = is_sound ? packet_new(&relay->store, &head) : NULL;
  port->arrived = sizeof head;
  if (!port->arriving)
    give_up(port, !is_sound);
  return port->arriving;
}

/* Leaves at most the start of a head. */
static void unpack(struct relay *relay, struct relay_io_port *port) {
  size_t at = 0;
  while (is_usable(port) && port->staged - at >= sizeof(struct packet_head)) {
    assert(!port->arriving);
    size_t delivered = relay_receive_in_place(relay, port->staging + at, port->staged - at);
    at += delivered;
    if (delivered > 0)
      continue;
    if (!begin_packet(relay, port, port->staging + at))
      return;
    at += sizeof(struct packet_head);
    struct iovec rest = missing(port);
    size_t bytes = MIN(rest.iov_len, port->staged - at);
    copy_bytes(rest.iov_base, port->staging + at, bytes);
    at += bytes;
    note_arrived(relay, port, bytes);
  }
  port->staged -= at;
  memmove(port->staging, port->staging + at, port->staged);
}

static bool deliver_from_link(struct relay *relay, struct relay_io_port *port) {
  if (port->arriving || port->staged > 0 || !port->link->methods->peek)
    return false;
  struct iovec held = port->link->methods->peek(port->link);
  size_t delivered = relay_receive_in_place(relay, held.iov_base, held.iov_len);
  if (delivered == 0)
    return false;
  link_consume(port->link, delivered);
  port->stalled |= POLLIN; /* mostly nothing follows, which a poll finds out for less than a read */
  return true;
}

static bool read_through_staging(struct relay *relay, struct relay_io_port *port) {
  struct iovec parts[] = {missing(port),
                          {port->staging + port->staged, RELAY_IO_STAGING_BYTES - port->staged}};
  int skipped = port->arriving ? 0 : 1;
  ssize_t result = link_receive(port->link, parts + skipped, 2 - skipped);
  size_t bytes = account(port, POLLIN, result, parts[0].iov_len + parts[1].iov_len);
  size_t into_packet = MIN(bytes, parts[0].iov_len);
  if (into_packet > 0)
    note_arrived(relay, port, into_packet);
  port->staged += bytes - into_packet;
  unpack(relay, port);
  return bytes > 0;
}

static bool read_once(struct relay *relay, struct relay_io_port *port) {
  return deliver_from_link(relay, port) || read_through_staging(relay, port);
}

static bool write_once(struct relay *relay, struct relay_io_port *port, struct outbox *outbox) {
  struct iovec parts[OUTBOX_MOST_PARTS];
  size_t offered;
  int count = outbox_gather(outbox, parts, &offered);
  size_t bytes = account(port, POLLOUT, link_send(port->link, parts, count), offered);
  outbox_note_sent(outbox, &relay->store, bytes);
  return bytes > 0;
}

static bool may_try(const struct relay_io_port *port, short event) {
  return is_usable(port) && !(port->stalled & event);
}

bool relay_io_advance(struct relay_io *io) {
  struct relay *relay = &io->relay;
  bool moved = false;
  for (int i = 0; i < io->port_count; i++)
    for (int turn = 0; turn < READS_A_TURN && may_try(&io->ports[i], POLLIN); turn++)
      moved |= read_once(relay, &io->ports[i]);
  for (int i = 0; i < io->port_count; i++) {
    struct outbox *outbox = &relay->outboxes[i];
    for (int turn = 0; turn < WRITES_A_TURN && outbox->count > 0 && may_try(&io->ports[i], POLLOUT);
         turn++)
      moved |= write_once(relay, &io->ports[i], outbox);
  }
  return relay_advance(relay) || moved;
}

/* ---- Waiting ---- */

static short awaited(const struct relay_io_port *port) {
  return (short)(is_usable(port) ? port->stalled : 0);
}

bool relay_io_has_unseen_work(const struct relay_io *io) {
  for (const struct relay_io_port *port = io->ports; port < io->ports + io->port_count; port++)
    if (port->link && (port->link->holds_input || port->broke_at > 0))
      return true;
  return relay_has_output(&io->relay);
}

void relay_io_watch(struct relay_io *io, struct pollfd *fds, double *seconds) {
  for (int i = 0; i < io->port_count; i++) {
    struct relay_io_port *port = &io->ports[i];
    fds[i] = (struct pollfd){.fd = -1};
    if (is_usable(port))
      fds[i] = link_watch(port->link, port->stalled, seconds);
  }
}

bool relay_io_notice(struct relay_io *io, const struct pollfd *fds) {
  bool any_ready = false;
  for (int i = 0; i < io->port_count; i++) {
    struct relay_io_port *port = &io->ports[i];
    short ready = (short)(is_usable(port) ? link_ready(port->link, port->stalled, &fds[i]) : 0);
    port->stalled &= ~ready;
    any_ready |= ready != 0;
  }
  return any_ready;
}

static bool poll_links(struct relay_io *io) {
  bool any_ready = false;
  for (struct relay_io_port *port = io->ports; port < io->ports + io->port_count; port++) {
    if (!awaited(port))
      continue;
    if (!port->link->methods->ready) {
      relay_io_watch(io, io->fds, &(double){0});
      poll_for(io->fds, io->port_count, 0);
      return relay_io_notice(io, io->fds) || any_ready;
    }
    short ready = port->link->methods->ready(port->link, port->stalled);
    port->stalled &= ~ready;
    any_ready |= ready != 0;
  }
  return any_ready;
}

/* To poll a lone socket would only put a second system call before each message. */
static bool awaits_lone_socket(const struct relay_io *io) {
  return io->port_count == 1 && awaited(io->ports) == POLLIN && !io->ports->link->methods->ready;
}

bool relay_io_poll(struct relay_io *io) {
  bool any_ready = false;
  if (awaits_lone_socket(io))
    io->ports->stalled = 0;
  else
    any_ready = poll_links(io);
  for (struct relay_io_port *port = io->ports; port < io->ports + io->port_count; port++)
    if (may_try(port, POLLIN))
      any_ready |= read_once(&io->relay, port) || !is_usable(port);
  return any_ready;
}
