/* One rank's side of the relay channels, which carry all that is no collective of the whole job:
 * the circuits of groups (circuit.h) and messages (messaging.h).
 *
 * It does no I/O and reads no clock. Its driver hands it the packets that arrive, empties its
 * outboxes, and calls relay_advance. Ranks and ports are numbered as at start-up. */
#ifndef RONDO_PROTOCOL_RELAY_RELAY_H
#define RONDO_PROTOCOL_RELAY_RELAY_H

#include "protocol/relay/matching.h"
#include "protocol/relay/outbox.h"
#include "topology/routes.h"

/* The most that one circuit, or one path of a pair's messages, has under way or unread. */
enum { RELAY_WINDOW = 1 << 20 };

/* A route as its sender uses it. */
struct source_route {
  int port; /* the rank's degree, for the route to itself */
  int relays;
  const uint16_t *onward; /* as a packet carries them */
  uint64_t last_added;    /* the number in the outbox of its latest long packet */
};

/* What an endpoint knows of another rank. */
struct contact {
  uint64_t endpoint; /* the id that this rank gave its own side of the communicator */
  int rank;          /* in the communicator, or -1 */
  bool is_watched, watches_us, is_gone;
};

/* One rank's side of a communicator. Its owner fills in the first three fields, and opens it. */
struct endpoint {
  struct contact *contacts; /* by rank at start-up */
  struct circuit *circuits;
  int circuit_count;

  struct multimap_entry item; /* by its id, while it is open */
  uint64_t id;
  bool is_open;
  bool has_left; /* so it has no receives, and is open only for its circuits */
  bool has_news; /* a request has ended, or a contact has gone */
  LIST_ENTRY(endpoint) news_entry;
  struct matching matching;
  uint64_t collectives;         /* that its owner has started; set before it leaves */
  uint64_t leavers_collectives; /* the fewest that a member had started when it left */
  int earliest_leaver;          /* that member, as a rank of the communicator */
};

enum { JOB_ENDPOINT = 0 }; /* the id of every rank's first endpoint */

/* Writes as much as a port takes at once, and returns how much that was. It spares a packet that
 * would not have to wait its copy into the outbox. */
typedef size_t relay_writer(void *driver, int port, const struct iovec *parts, int count);

/* It must not move. */
struct relay {
  struct pool pool;
  struct route_map map;
  int rank, degree;
  uint16_t generation;
  struct packet_queue early; /* packets of the next generation */
  struct outbox *outboxes;   /* by port, and one more to this rank itself */
  struct packet_store store;
  relay_writer *write;
  void *driver;
  struct multimap endpoints;
  LIST_HEAD(, endpoint) news;
  uint64_t next_endpoint;
  uint64_t forwarded; /* packets, from the start */
  struct messaging *messaging;
};

/* The map may lose cables between relay_end_generation and the first send of the next. It may gain
 * some at any time, with a call of relay_note_growth. The relay needs clearing even if this fails.
 */
rondo_status relay_init(struct relay *relay, struct route_map map, int rank, relay_writer *write,
                        void *driver);
void relay_clear(struct relay *relay);

/* Whether a head that has arrived could be a packet's. */
bool relay_head_is_sound(const struct relay *relay, const struct packet_head *head);

/* Takes over a packet that has arrived. Returns false if it makes no sense. */
bool relay_receive(struct relay *relay, struct packet *packet);

/* If these bytes begin with a whole message that a receive is waiting for, this delivers it from
 * where it lies, and returns its bytes on the wire. Otherwise it does nothing, and returns 0. */
size_t relay_receive_in_place(struct relay *relay, const char *wire, size_t bytes);

/* Does a bounded amount of sending, and returns whether there was any. */
bool relay_advance(struct relay *relay);

/* Whether anything waits in an outbox, or could be sent by relay_advance. */
bool relay_has_output(const struct relay *relay);

/* Once memory has run out, a packet is lost, and the generation cannot go on. */
bool relay_lacks_memory(const struct relay *relay);

/* Forgets every operation and all that is under path, and closes all endpoints but the job's. From
 * here on only packets of generation `next` count. */
void relay_end_generation(struct relay *relay, uint16_t next);

/* The map has gained cables, and the job's endpoint may have gained members. Nothing is lost. */
void relay_note_growth(struct relay *relay);

/* An endpoint that has news, which it then no longer has; or NULL. */
struct endpoint *relay_take_news(struct relay *relay);

void endpoint_open(struct relay *relay, struct endpoint *endpoint);

/* Forgets its operations, but for those that outlast this, and tells those who wait for a message.
 */
void endpoint_leave(struct relay *relay, struct endpoint *endpoint);

/* Likewise, and closes its circuits, after which it is no longer open. */
void endpoint_close_circuits(struct relay *relay, struct endpoint *endpoint);

/* Likewise, and withdraws the rest of its sends, and frees what its circuits have not read. Each of
 * these three may be repeated. */
void endpoint_close(struct relay *relay, struct endpoint *endpoint);

/* ---- For circuits and messages ---- */

/* NULL if it has been closed. */
struct endpoint *endpoint_find(const struct relay *relay, uint64_t id);

void endpoint_note_news(struct relay *relay, struct endpoint *endpoint);

/* `route` leads from this rank or, if `backwards`, to it. */
rondo_status source_route_make(struct pool *pool, const rondo_topology *t,
                               const struct route *route, bool backwards,
                               struct source_route *path);

static inline size_t source_route_most_bytes(const struct source_route *path) {
  return path->relays > 0 ? PACKET_MOST_RELAYED_BYTES : PACKET_MOST_BYTES;
}

/* A route has one long packet in its outbox at most, so the routes through a port take turns. */
static inline bool source_route_is_clear(const struct relay *relay,
                                         const struct source_route *path) {
  return path->last_added <= relay->outboxes[path->port].own_taken;
}

enum { RELAY_MOST_PARTS = 128 };

/* Sends a packet, and adds to its head what the route and the relay know. The payload is copied or
 * written before this returns. */
void relay_send(struct relay *relay, struct source_route *path, enum traffic traffic,
                struct packet_head *head, const struct iovec *payload, int parts);

#endif
