/* The ends take turns with one message:
 *
 *   lower -> higher   the fresh name of a local socket
 *   higher -> lower   that it has connected there, and passed the memory's descriptor
 *   lower -> higher   that it has mapped the memory
 *
 * Any of these may be an error instead. A local socket reaches only the same user's processes in
 * the same network namespace, so ranks that merely share a kernel keep to their cables. */
#include "join/connect/negotiation.h"

#include "link/shm.h"
#include "os/system.h"

#include <errno.h>
#include <sodium.h>

enum { NAME_ENTROPY = 16, TURNS = 4 };

static bool offer_name(struct shm_negotiation *n) {
  unsigned char random[NAME_ENTROPY];
  randombytes_buf(random, sizeof random);
  sodium_bin2hex(n->message.name, sizeof n->message.name, random, sizeof random);
  n->listener = named_listen(n->message.name);
  return n->listener >= 0;
}

/* Closes both descriptors, unless the link has taken the socket. */
static bool open_link(struct shm_negotiation *n, int memory, int socket, bool first) {
  n->shared = memory >= 0 ? shm_link_open(memory, socket, first) : NULL;
  descriptor_close(&memory);
  if (!n->shared)
    descriptor_close(&socket);
  return n->shared;
}

static bool send_memory(struct shm_negotiation *n) {
  n->message.name[sizeof n->message.name - 1] = '\0';
  int socket = named_connect(n->message.name);
  int memory = socket >= 0 ? shm_create(n->sharing_cables) : -1;
  if (memory >= 0 && !descriptor_send(socket, memory))
    descriptor_close(&memory);
  return open_link(n, memory, socket, true);
}

static bool receive_memory(struct shm_negotiation *n) {
  int socket;
  do
    socket = named_accept(n->listener);
  while (socket < 0 && errno == EACCES); /* another user's */
  return open_link(n, socket >= 0 ? descriptor_receive(socket) : -1, socket, false);
}

enum negotiation_state shm_negotiation_advance(struct shm_negotiation *n, struct link *tcp) {
  static bool (*const actions[])(struct shm_negotiation *) = {offer_name, send_memory,
                                                              receive_memory};
  for (; n->turn < TURNS; n->turn += 2) {
    enum negotiation_state state = NEGOTIATION_IS_OVER;
    if (n->turn > 0)
      state = negotiation_receive(tcp, &n->message, sizeof n->message, &n->received);
    if (state != NEGOTIATION_IS_OVER)
      return state;
    if (n->turn == TURNS - 1)
      continue;
    if (!n->message.error && !actions[n->turn](n))
      n->message.error = errno;
    if (!negotiation_send(tcp, &n->message, sizeof n->message))
      return NEGOTIATION_BROKE;
  }
  return NEGOTIATION_IS_OVER;
}

struct link *shm_negotiation_end(struct shm_negotiation *n) {
  descriptor_close(&n->listener);
  if (n->turn < TURNS || n->message.error)
    link_close(&n->shared);
  return n->shared;
}
