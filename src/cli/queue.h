/* Bytes that wait their turn, between descriptors that must not block. */
#ifndef RONDO_CLI_QUEUE_H
#define RONDO_CLI_QUEUE_H

#include <stdbool.h>
#include <stddef.h>

enum { QUEUE_READ_SIZE = 65536 };

/* It starts zeroed. */
struct byte_queue {
  char *memory;
  size_t start, end, capacity;
};

static inline size_t queue_length(const struct byte_queue *q) { return q->end - q->start; }
static inline const char *queue_front(const struct byte_queue *q) {
  return q->memory ? q->memory + q->start : "";
}

void queue_add(struct byte_queue *q, const void *bytes, size_t length);

/* The bytes stay where they are until more are added. */
void queue_drop(struct byte_queue *q, size_t length);

/* Drops all but so many. */
void queue_keep_last(struct byte_queue *q, size_t length);

bool queue_contains(const struct byte_queue *q, const char *text);

void queue_free(struct byte_queue *q);

/* Each moves what it can at once, and returns false at the descriptor's end or on an error. */
bool queue_read(struct byte_queue *q, int fd);
bool queue_write(struct byte_queue *q, int fd, size_t most);

#endif
