#include "protocol/control/frame.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 10 };

static struct frame *empty_frame(size_t room) {
  struct frame *frame = malloc(sizeof *frame + FRAME_PREFIX + room);
  if (frame) {
    frame->next = NULL;
    frame->size = FRAME_PREFIX;
  }
  return frame;
}

struct frame *frame_new(enum frame_type type, size_t numbers, size_t payload) {
  struct frame *frame = empty_frame(1 + numbers * LONGEST_NUMBER + payload);
  frame_put(frame, type);
  return frame;
}

struct frame *frame_copy(const uint8_t *body, size_t size) {
  struct frame *frame = empty_frame(size);
  frame_put_bytes(frame, body, size);
  return frame;
}

struct frame *frame_duplicate(const struct frame *frame) {
  return frame ? frame_copy(frame->bytes + FRAME_PREFIX, frame->size - FRAME_PREFIX) : NULL;
}

struct frame *frame_of(enum frame_type type, const uint64_t *numbers, size_t count) {
  struct frame *frame = frame_new(type, count, 0);
  frame_put_all(frame, numbers, count);
  return frame;
}

uint8_t *frame_put_bytes(struct frame *frame, const void *payload, size_t size) {
  if (!frame)
    return NULL;
  uint8_t *place = frame->bytes + frame->size;
  if (payload)
    memcpy(place, payload, size);
  frame->size += size;
  memcpy(frame->bytes, &(uint32_t){htole32(frame->size - FRAME_PREFIX)}, FRAME_PREFIX);
  return place;
}

void frame_put(struct frame *frame, uint64_t number) {
  uint8_t digits[LONGEST_NUMBER];
  size_t count = 0;
  for (; number >= 0x80; number >>= 7)
    digits[count++] = (uint8_t)(number | 0x80);
  digits[count++] = (uint8_t)number;
  frame_put_bytes(frame, digits, count);
}

void frame_put_all(struct frame *frame, const uint64_t *numbers, size_t count) {
  for (size_t i = 0; i < count; i++)
    frame_put(frame, numbers[i]);
}

size_t frame_body_size(const uint8_t prefix[FRAME_PREFIX]) {
  uint32_t size;
  memcpy(&size, prefix, sizeof size);
  return le32toh(size);
}

uint64_t read_number(struct reader *reader) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && reader->at < reader->size; shift += 7) {
    uint8_t digit = reader->body[reader->at++];
    number |= (uint64_t)(digit & 0x7f) << shift;
    if (digit < 0x80)
      return number;
  }
  reader->garbled = true;
  return 0;
}

uint64_t read_below(struct reader *reader, uint64_t bound) {
  uint64_t number = read_number(reader);
  reader->garbled |= number >= bound;
  return number < bound ? number : 0;
}

void frame_queue_clear(struct frame_queue *queue) {
  while (queue->first)
    free(QUEUE_POP(queue));
}
