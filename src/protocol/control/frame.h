/* The messages of the control channel.
 *
 * On the wire a frame is the length of its body in four bytes, lowest first, and then the body:
 * its type, some numbers of seven bits a byte, and perhaps a payload. The version is that
 * of the connection's handshake. */
#ifndef RONDO_PROTOCOL_CONTROL_FRAME_H
#define RONDO_PROTOCOL_CONTROL_FRAME_H

#include "base/util.h"

enum { FRAME_PREFIX = 4, FRAME_MAX_BODY = 1 << 22 };

enum frame_type {
  /* liveness.c */
  FRAME_HEARTBEAT,
  FRAME_CUT,
  FRAME_ALARM,
  FRAME_DEPARTURE,
  FRAME_CLOSING,
  /* membership.c */
  FRAME_MARK,
  FRAME_PREPARE,
  FRAME_PROMISE,
  FRAME_ACCEPT,
  FRAME_ACCEPTED,
  FRAME_DECIDE,
  FRAME_NO_QUORUM,
  /* unicast.c */
  FRAME_SHARE,
  FRAME_RECEIPT,
  /* broadcast.c */
  FRAME_PIECE,
  FRAME_CREDIT,
  /* admission.c */
  FRAME_JOB_ID,
  FRAME_HELLO,
  FRAME_TYPES
};

/* Freed with free(). */
struct frame {
  struct frame *next;
  size_t size; /* with the prefix */
  uint8_t bytes[];
};

/* A frame with room for this many numbers and bytes of payload, or NULL. The functions that fill
 * a frame pass over NULL, so that only the one that sends it has to check. */
struct frame *frame_new(enum frame_type type, size_t numbers, size_t payload);
struct frame *frame_copy(const uint8_t *body, size_t size);
struct frame *frame_duplicate(const struct frame *frame);
void frame_put(struct frame *frame, uint64_t number);
void frame_put_all(struct frame *frame, const uint64_t *numbers, size_t count);

/* Returns the place for the next `size` bytes, after copying `payload` there unless it is NULL. */
uint8_t *frame_put_bytes(struct frame *frame, const void *payload, size_t size);

#define NUMBERS(...) \
  (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)

/* For example frame_of(FRAME_CREDIT, NUMBERS(root, released)). */
struct frame *frame_of(enum frame_type type, const uint64_t *numbers, size_t count);

size_t frame_body_size(const uint8_t prefix[FRAME_PREFIX]);

/* Reads a body. A number that is missing or out of range reads as 0 and sets `garbled`. */
struct reader {
  const uint8_t *body;
  size_t size, at;
  bool garbled;
};

uint64_t read_number(struct reader *reader);
uint64_t read_below(struct reader *reader, uint64_t bound);

static inline const uint8_t *reader_rest(const struct reader *r) { return r->body + r->at; }
static inline size_t reader_left(const struct reader *r) { return r->size - r->at; }

struct frame_queue {
  struct frame *first, *last;
};

void frame_queue_clear(struct frame_queue *queue);

#endif
