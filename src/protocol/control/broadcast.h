/* Reliable broadcast. */
#ifndef RONDO_PROTOCOL_CONTROL_BROADCAST_H
#define RONDO_PROTOCOL_CONTROL_BROADCAST_H

#include "protocol/control/mesh.h"
#include "protocol/control/message.h"

struct broadcast {
  struct mesh *mesh;
  struct broadcast_stream *streams; /* a list, with one for each root that has sent anything */
  bool is_flushing; /* so neighbours get all that they lack, whatever their backlog */
};

void broadcast_receive(struct broadcast *broadcast, int port, enum frame_type type,
                       struct reader *reader);

/* The next piece that a neighbour lacks and has room for, or NULL. */
struct frame *broadcast_next_frame(struct broadcast *broadcast, int port);

/* Frees what only closed ports were waiting for, and what can never arrive whole. */
void broadcast_note_cuts(struct broadcast *broadcast);

/* Starts every stream afresh. The second function then leaves a gap for whatever has not come of
 * the messages that a root had posted. */
void broadcast_begin_era(struct broadcast *broadcast);
void broadcast_expect(struct broadcast *broadcast, int root, uint64_t posted);

/* Frees a lost rank's messages, and expects its next incarnation to number its own afresh. */
void broadcast_forget(struct broadcast *broadcast, int root);

/* Whether this rank may post another message, which the second function then takes over. */
bool broadcast_has_room(const struct broadcast *broadcast);
void broadcast_post(struct broadcast *broadcast, struct reliable_message *message);

/* A root's next message if it is whole, or NULL. It stays valid until it is taken. */
const struct reliable_message *broadcast_peek(const struct broadcast *broadcast, int root);
void broadcast_take(struct broadcast *broadcast, int root);

/* Nobody will take the first `count` messages of a root, whether or not they have come. */
void broadcast_discard(struct broadcast *broadcast, int root, uint64_t count);

/* The messages of a root that have been taken or discarded here, or posted if it is this rank. */
uint64_t broadcast_count(const struct broadcast *broadcast, int root);

/* Likewise, with those that have come whole and wait to be taken. */
uint64_t broadcast_count_arrived(const struct broadcast *broadcast, int root);

void broadcast_clear(struct broadcast *broadcast);

#endif
