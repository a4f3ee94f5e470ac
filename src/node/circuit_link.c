#include "node/circuit_link.h"

#include "base/copy.h"

#include <errno.h>
#include <stdlib.h>

struct circuit_link {
  struct link link;
  struct circuit *circuit;
};

static struct circuit *circuit_of(struct link *link) {
  return ((struct circuit_link *)link)->circuit;
}

static ssize_t send_parts(struct link *link, const struct iovec *parts, int count) {
  struct circuit *circuit = circuit_of(link);
  return circuit->is_closed ? -EPIPE : (ssize_t)circuit_write(circuit, parts, count);
}

static size_t receive_part(struct circuit *circuit, struct iovec part) {
  size_t done = 0;
  for (;;) {
    struct iovec held = circuit_peek(circuit);
    size_t bytes = MIN(held.iov_len, part.iov_len - done);
    if (bytes == 0)
      return done;
    copy_bytes((char *)part.iov_base + done, held.iov_base, bytes);
    circuit_consume(circuit, bytes);
    done += bytes;
  }
}

static ssize_t receive_parts(struct link *link, const struct iovec *parts, int count) {
  struct circuit *circuit = circuit_of(link);
  size_t received = 0;
  for (int i = 0; i < count; i++)
    received += receive_part(circuit, parts[i]);
  return received == 0 && circuit->is_closed ? -EPIPE : (ssize_t)received;
}

static short ready(struct link *link, short events) {
  const struct circuit *circuit = circuit_of(link);
  if (circuit->is_closed)
    return events;
  short can = (short)((circuit_peek(circuit).iov_len > 0 ? POLLIN : 0) |
                      (circuit_can_write(circuit) ? POLLOUT : 0));
  return (short)(events & can);
}

static struct iovec peek(struct link *link) { return circuit_peek(circuit_of(link)); }
static void consume(struct link *link, size_t bytes) { circuit_consume(circuit_of(link), bytes); }
static void close_link(struct link *link) { free(link); }

struct link *circuit_link_open(struct circuit *circuit) {
  static const struct link_methods methods = {.send = send_parts,
                                              .receive = receive_parts,
                                              .close = close_link,
                                              .ready = ready,
                                              .peek = peek,
                                              .consume = consume};
  struct circuit_link *l = malloc(sizeof *l);
  if (!l)
    return NULL;
  *l = (struct circuit_link){{.methods = &methods, .fd = -1}, circuit};
  return &l->link;
}
