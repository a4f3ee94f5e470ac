/* Prints the bytes a second that one core encrypts, and decrypts, through a link with no socket. */
#include "link/cursor.h"
#include "link/encrypted.h"
#include "os/system.h"

#include <stdio.h>
#include <stdlib.h>

enum { BATCH_BYTES = 512 << 10, BATCHES = 2000 };

static char wire[2 * BATCH_BYTES], batch[BATCH_BYTES];
static size_t wire_start, wire_end;

static ssize_t wire_send(__attribute__((unused)) struct link *link, const struct iovec *parts,
                         int count) {
  struct cursor c = {.part = parts, .end = parts + count};
  wire_end += cursor_gather(&c, wire + wire_end, sizeof wire - wire_end);
  return (ssize_t)c.moved;
}

static ssize_t wire_receive(__attribute__((unused)) struct link *link, const struct iovec *parts,
                            int count) {
  struct cursor c = {.part = parts, .end = parts + count};
  wire_start += cursor_scatter(&c, wire + wire_start, wire_end - wire_start);
  return (ssize_t)c.moved;
}

static void wire_close(__attribute__((unused)) struct link *link) {}

int main(void) {
  static const struct link_methods methods = {wire_send, wire_receive, .close = wire_close};
  struct link plain = {.methods = &methods}, *link = &plain;
  /* With one key for both ways, the link hears itself. */
  if (sodium_init() < 0 || encrypted_link_wrap(&link, &(struct link_keys){0}) != RONDO_OK)
    return EXIT_FAILURE;
  double sending = 0, receiving = 0;
  for (int i = 0; i < BATCHES; i++) {
    wire_start = wire_end = 0;
    double start = clock_now();
    link_send(link, &(struct iovec){batch, sizeof batch}, 1);
    double middle = clock_now();
    link_receive(link, &(struct iovec){batch, sizeof batch}, 1);
    sending += middle - start;
    receiving += clock_now() - middle;
  }
  printf("%.0f %.0f\n", (double)link->sent / sending, (double)link->received / receiving);
  bool is_whole = link->received == (uint64_t)BATCHES * BATCH_BYTES;
  link_close(&link);
  return is_whole ? EXIT_SUCCESS : EXIT_FAILURE;
}
