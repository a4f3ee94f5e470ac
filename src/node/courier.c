#include "node/courier.h"

#include "base/copy.h"
#include "os/system.h"

#include <assert.h>

/* In one turn, so that no port waits long for its own. */
enum { READS_A_TURN = 8, WRITES_A_TURN = 8 };

static bool is_usable(const struct courier_port *port) { return port->link && port->broke_at == 0; }

/* Returns the bytes that a send or a receive moved, and notes why if that is short. */
static size_t account(struct courier_port *port, short event, ssize_t result, size_t offered) {
  if (result < 0) {
    port->broke_at = clock_now();
    return 0;
  }
  if ((size_t)result < offered)
    port->stalled |= event;
  return result;
}

static size_t write_now(void *driver, int index, const struct iovec *parts, int count) {
  struct courier_port *port = &((struct courier *)driver)->ports[index];
  if (!is_usable(port) || (port->stalled & POLLOUT))
    return 0;
  size_t offered = 0;
  for (int i = 0; i < count; i++)
    offered += parts[i].iov_len;
  return account(port, POLLOUT, link_send(port->link, parts, count), offered);
}

rondo_status courier_init(struct courier *courier, struct roadmap map, int rank) {
  struct relay *relay = &courier->relay;
  TRY(relay_init(relay, map, rank, write_now, courier));
  courier->ports = POOL_NEW(&relay->pool, struct courier_port, relay->degree);
  courier->fds = POOL_NEW(&relay->pool, struct pollfd, relay->degree);
  char *staging = pool_alloc(&relay->pool, relay->degree, COURIER_STAGING_BYTES);
  TRY(pool_status(&relay->pool));
  courier->port_count = relay->degree;
  for (int port = 0; port < courier->port_count; port++)
    courier->ports[port].staging = staging + port * COURIER_STAGING_BYTES;
  return RONDO_OK;
}

void courier_close_port(struct courier *courier, int index) {
  struct courier_port *port = &courier->ports[index];
  link_close(&port->link);
  if (port->arriving)
    parcel_recycle(&courier->relay.store, port->arriving);
  *port = (struct courier_port){.staging = port->staging};
  outbox_clear(&courier->relay.outboxes[index], &courier->relay.store);
}

void courier_replace_port(struct courier *courier, int index, struct link *link) {
  if (courier->ports[index].link) /* or else parcels may be waiting for the new link */
    courier_close_port(courier, index);
  courier->ports[index].link = link;
}

void courier_free(struct courier *courier) {
  for (int port = 0; port < courier->port_count; port++)
    courier_close_port(courier, port);
  relay_clear(&courier->relay);
  *courier = (struct courier){0};
}

/* ---- Moving ---- */

static void give_up(struct courier_port *port, bool is_garbled) {
  port->broke_at = clock_now();
  port->is_garbled = is_garbled;
}

/* The part of the arriving parcel that has not come. */
static struct iovec missing(const struct courier_port *port) {
  if (!port->arriving)
    return (struct iovec){NULL, 0};
  return (struct iovec){parcel_wire(port->arriving) + port->arrived,
                        parcel_wire_bytes(&port->arriving->head) - port->arrived};
}

static void note_arrived(struct relay *relay, struct courier_port *port, size_t bytes) {
  port->arrived += bytes;
  if (missing(port).iov_len > 0)
    return;
  if (!relay_receive(relay, port->arriving))
    give_up(port, true);
  port->arriving = NULL;
}

static bool begin_parcel(struct relay *relay, struct courier_port *port, const char *wire) {
  struct parcel_head head;
  memcpy(&head, wire, sizeof head);
  bool is_sound = relay_head_is_sound(relay, &head);
  port->arriving = is_sound ? parcel_new(&relay->store, &head) : NULL;
  port->arrived = sizeof head;
  if (!port->arriving)
    give_up(port, !is_sound);
  return port->arriving;
}

/* Leaves at most the start of a head. */
static void unpack(struct relay *relay, struct courier_port *port) {
  size_t at = 0;
  while (is_usable(port) && port->staged - at >= sizeof(struct parcel_head)) {
    assert(!port->arriving);
    size_t delivered = relay_receive_in_place(relay, port->staging + at, port->staged - at);
    at += delivered;
    if (delivered > 0)
      continue;
    if (!begin_parcel(relay, port, port->staging + at))
      return;
    at += sizeof(struct parcel_head);
    struct iovec rest = missing(port);
    size_t bytes = MIN(rest.iov_len, port->staged - at);
    copy_bytes(rest.iov_base, port->staging + at, bytes);
    at += bytes;
    note_arrived(relay, port, bytes);
  }
  port->staged -= at;
  memmove(port->staging, port->staging + at, port->staged);
}

static bool deliver_from_link(struct relay *relay, const struct courier_port *port) {
  if (port->arriving || port->staged > 0 || !port->link->methods->peek)
    return false;
  struct iovec held = port->link->methods->peek(port->link);
  size_t delivered = relay_receive_in_place(relay, held.iov_base, held.iov_len);
  if (delivered > 0)
    link_consume(port->link, delivered);
  return delivered > 0;
}

static bool read_through_staging(struct relay *relay, struct courier_port *port) {
  struct iovec parts[] = {missing(port),
                          {port->staging + port->staged, COURIER_STAGING_BYTES - port->staged}};
  int skipped = port->arriving ? 0 : 1;
  ssize_t result = link_receive(port->link, parts + skipped, 2 - skipped);
  size_t bytes = account(port, POLLIN, result, parts[0].iov_len + parts[1].iov_len);
  size_t into_parcel = MIN(bytes, parts[0].iov_len);
  if (into_parcel > 0)
    note_arrived(relay, port, into_parcel);
  port->staged += bytes - into_parcel;
  unpack(relay, port);
  return bytes > 0;
}

static bool read_once(struct relay *relay, struct courier_port *port) {
  return deliver_from_link(relay, port) || read_through_staging(relay, port);
}

static bool write_once(struct relay *relay, struct courier_port *port, struct outbox *outbox) {
  struct iovec parts[OUTBOX_MOST_PARTS];
  size_t offered;
  int count = outbox_gather(outbox, parts, &offered);
  size_t bytes = account(port, POLLOUT, link_send(port->link, parts, count), offered);
  outbox_note_sent(outbox, &relay->store, bytes);
  return bytes > 0;
}

static bool may_try(const struct courier_port *port, short event) {
  return is_usable(port) && !(port->stalled & event);
}

bool courier_advance(struct courier *courier) {
  struct relay *relay = &courier->relay;
  bool moved = false;
  for (int i = 0; i < courier->port_count; i++)
    for (int turn = 0; turn < READS_A_TURN && may_try(&courier->ports[i], POLLIN); turn++)
      moved |= read_once(relay, &courier->ports[i]);
  for (int i = 0; i < courier->port_count; i++) {
    struct outbox *outbox = &relay->outboxes[i];
    for (int turn = 0;
         turn < WRITES_A_TURN && outbox->count > 0 && may_try(&courier->ports[i], POLLOUT); turn++)
      moved |= write_once(relay, &courier->ports[i], outbox);
  }
  return relay_advance(relay) || moved;
}

/* ---- Waiting ---- */

static short awaited(const struct courier_port *port) {
  return (short)(is_usable(port) ? port->stalled : 0);
}

void courier_watch(struct courier *courier, struct pollfd *fds, double *seconds) {
  for (int i = 0; i < courier->port_count; i++) {
    struct courier_port *port = &courier->ports[i];
    fds[i] = (struct pollfd){.fd = -1};
    if (is_usable(port))
      fds[i] = link_watch(port->link, port->stalled, seconds);
  }
}

bool courier_notice(struct courier *courier, const struct pollfd *fds) {
  bool any_ready = false;
  for (int i = 0; i < courier->port_count; i++) {
    struct courier_port *port = &courier->ports[i];
    short ready = (short)(is_usable(port) ? link_ready(port->link, port->stalled, &fds[i]) : 0);
    port->stalled &= ~ready;
    any_ready |= ready != 0;
  }
  return any_ready;
}

bool courier_poll(struct courier *courier) {
  bool any_ready = false;
  for (int i = 0; i < courier->port_count; i++) {
    struct courier_port *port = &courier->ports[i];
    if (!awaited(port))
      continue;
    if (!port->link->methods->ready) {
      courier_watch(courier, courier->fds, &(double){0});
      poll_for(courier->fds, courier->port_count, 0);
      return courier_notice(courier, courier->fds) || any_ready;
    }
    short ready = port->link->methods->ready(port->link, port->stalled);
    port->stalled &= ~ready;
    any_ready |= ready != 0;
  }
  return any_ready;
}

/* To poll a lone socket would only put a second system call before each message. */
static bool has_lone_socket(const struct courier *courier) {
  return courier->port_count == 1 && is_usable(courier->ports) &&
         !courier->ports->link->methods->ready;
}

bool courier_listen(struct courier *courier) {
  if (has_lone_socket(courier))
    courier->ports->stalled &= ~POLLIN;
  else
    courier_poll(courier);
  bool moved = false;
  for (int i = 0; i < courier->port_count; i++)
    if (may_try(&courier->ports[i], POLLIN))
      moved |= read_once(&courier->relay, &courier->ports[i]);
  return moved;
}
