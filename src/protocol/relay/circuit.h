/* A byte stream each way between two members of a group, along one route. It is what a cable is to
 * the whole job. */
#ifndef RONDO_PROTOCOL_RELAY_CIRCUIT_H
#define RONDO_PROTOCOL_RELAY_CIRCUIT_H

#include "protocol/relay/relay.h"

/* It must not move. */
struct circuit {
  struct relay *relay;
  struct source_route path;
  const struct contact *peer;
  int peers_number; /* for this circuit, among those of its endpoint */

  size_t unpaid; /* the cost of what was sent, and is not known to have been read */
  struct packet_queue unread;
  size_t first_read; /* bytes of the first of those */
  size_t owed;       /* the cost of what was read, and has not been credited */
  bool is_closed;    /* at either end, after all that is unread */
};

void circuit_init(struct circuit *circuit, struct relay *relay, struct source_route path,
                  const struct contact *peer, int peers_number);

bool circuit_can_write(const struct circuit *circuit);

/* Takes as many bytes as it can now, and returns how many. */
size_t circuit_write(struct circuit *circuit, const struct iovec *parts, int count);

/* Shows some of the next bytes where they lie, or none if none have come. */
struct iovec circuit_peek(const struct circuit *circuit);
void circuit_consume(struct circuit *circuit, size_t bytes);

/* For relay.c. */
void circuit_close(struct circuit *circuit);
bool circuit_take_packet(struct relay *relay, struct packet *packet);

#endif
