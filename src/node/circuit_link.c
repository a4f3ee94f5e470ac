#include "node/circuit_link.h"

#include "base/copy.h"
#include "link/cursor.h"

#include <errno.h>

static struct circuit *lock_circuit(struct link *link) {
  struct circuit_link *l = (struct circuit_link *)link;
  lock_take(l->lock);
  return l->circuit;
}

static void unlock_circuit(struct link *link) { lock_release(((struct circuit_link *)link)->lock); }

static ssize_t send_parts(struct link *link, const struct iovec *parts, int count) {
  struct circuit *circuit = lock_circuit(link);
  ssize_t bytes = circuit->is_closed ? -EPIPE : (ssize_t)circuit_write(circuit, parts, count);
  unlock_circuit(link);
  return bytes;
}

static ssize_t receive_parts(struct link *link, const struct iovec *parts, int count) {
  struct circuit *circuit = lock_circuit(link);
  struct cursor c = {parts, parts + count, 0, 0};
  for (;;) {
    struct iovec part = cursor_next(&c), held = circuit_peek(circuit);
    size_t bytes = MIN(held.iov_len, part.iov_len);
    if (bytes == 0)
      break;
    copy_bytes(part.iov_base, held.iov_base, bytes);
    circuit_consume(circuit, cursor_pass(&c, bytes));
  }
  bool is_at_end = c.moved == 0 && circuit->is_closed;
  unlock_circuit(link);
  return is_at_end ? -EPIPE : (ssize_t)c.moved;
}

static short ready(struct link *link, short events) {
  const struct circuit *circuit = lock_circuit(link);
  short can = (short)((circuit->is_closed || circuit_peek(circuit).iov_len > 0 ? POLLIN : 0) |
                      (circuit->is_closed || circuit_can_write(circuit) ? POLLOUT : 0));
  unlock_circuit(link);
  return (short)(events & can);
}

/* Only the engine's owner frees what is unread, so these bytes stay without the lock. */
static struct iovec peek(struct link *link) {
  struct iovec held = circuit_peek(lock_circuit(link));
  unlock_circuit(link);
  return held;
}

static void consume(struct link *link, size_t bytes) {
  circuit_consume(lock_circuit(link), bytes);
  unlock_circuit(link);
}

void circuit_link_init(struct circuit_link *link, struct circuit *circuit,
                       struct lock *relays_lock) {
  static const struct link_methods methods = {.send = send_parts,
                                              .receive = receive_parts,
                                              .close = link_close_nothing,
                                              .ready = ready,
                                              .arm = link_arm_nothing,
                                              .peek = peek,
                                              .consume = consume};
  *link = (struct circuit_link){{.methods = &methods, .fd = -1}, circuit, relays_lock};
}
