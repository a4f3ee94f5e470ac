#include "queue.h"

#include "cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void make_room(struct byte_queue *q, size_t room) {
  if (q->memory && q->end + room <= q->capacity)
    return;
  size_t length = queue_length(q), capacity = 2 * length + room;
  char *memory = cli_alloc(capacity, 1);
  memcpy(memory, queue_front(q), length);
  free(q->memory);
  *q = (struct byte_queue){memory, 0, length, capacity};
}

void queue_add(struct byte_queue *q, const void *bytes, size_t length) {
  if (length == 0)
    return;
  make_room(q, length);
  memcpy(q->memory + q->end, bytes, length);
  q->end += length;
}

void queue_drop(struct byte_queue *q, size_t length) {
  q->start += length;
  if (q->start == q->end)
    q->start = q->end = 0;
}

void queue_keep_last(struct byte_queue *q, size_t length) {
  queue_drop(q, queue_length(q) - MIN(length, queue_length(q)));
}

bool queue_contains(const struct byte_queue *q, const char *text) {
  return memmem(queue_front(q), queue_length(q), text, strlen(text));
}

void queue_free(struct byte_queue *q) {
  free(q->memory);
  *q = (struct byte_queue){0};
}

bool queue_read(struct byte_queue *q, int fd) {
  make_room(q, QUEUE_READ_SIZE);
  ssize_t length = read(fd, q->memory + q->end, QUEUE_READ_SIZE);
  if (length < 0)
    return errno == EAGAIN || errno == EINTR;
  q->end += length;
  return length > 0;
}

bool queue_write(struct byte_queue *q, int fd, size_t most) {
  ssize_t length = write(fd, queue_front(q), MIN(most, queue_length(q)));
  if (length < 0)
    return errno == EAGAIN || errno == EINTR;
  queue_drop(q, length);
  return true;
}
