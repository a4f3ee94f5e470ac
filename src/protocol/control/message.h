/* A message of the reliable calls, kept until its receiver takes it. */
#ifndef RONDO_PROTOCOL_CONTROL_MESSAGE_H
#define RONDO_PROTOCOL_CONTROL_MESSAGE_H

#include "base/util.h"

#include <stdlib.h>

#define MESSAGE_MAX_BYTES (UINT64_C(1) << 32)

enum { PIECE_BYTES = 16384 }; /* the most payload in one frame */

/* Some whole messages. */
struct volume {
  uint64_t messages, bytes;
};

/* A source waits while this much of what it has sent lies untaken. */
#define BACKLOG ((struct volume){1024, 16 << 20})

static inline struct volume volume_plus(struct volume a, struct volume b) {
  return (struct volume){a.messages + b.messages, a.bytes + b.bytes};
}

/* Whether what lies between two places in a stream fills `limit`, by either measure. */
static inline bool volume_fills(struct volume from, struct volume to, struct volume limit) {
  return to.messages >= from.messages + limit.messages || to.bytes >= from.bytes + limit.bytes;
}

/* Freed with free(). */
struct reliable_message {
  struct reliable_message *next;
  uint64_t first_piece; /* of a broadcast: its place in the root's stream */
  struct volume before; /* likewise */
  bool is_of_past_era;  /* so it is in no stream, and only waits to be taken */
  uint64_t lost;        /* if not 0, it only stands for this many broadcasts that never came */
  size_t bytes;
  uint8_t data[];
};

static inline struct reliable_message *message_new(size_t bytes, size_t room) {
  struct reliable_message *message = malloc(sizeof *message + room);
  if (message)
    *message = (struct reliable_message){.bytes = bytes};
  return message;
}

static inline size_t message_pieces(const struct reliable_message *message) {
  return MAX(1, divide_up(message->bytes, PIECE_BYTES));
}

static inline struct volume message_volume(const struct reliable_message *message) {
  return (struct volume){1, message->bytes};
}

struct message_list {
  struct reliable_message *first, *last;
};

static inline void message_list_drop_last(struct message_list *list) {
  struct reliable_message **slot = &list->first;
  for (list->last = NULL; (*slot)->next; slot = &(*slot)->next)
    list->last = *slot;
  free(*slot);
  *slot = NULL;
}

#endif
