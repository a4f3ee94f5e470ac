/* The ends take turns with one note:
 *
 *   lower -> higher   the fresh name of a local socket
 *   higher -> lower   that it has connected there, and passed the memory's descriptor
 *   lower -> higher   that it has mapped the memory
 *
 * Any of these may be an error instead. A local socket reaches only the same user's processes in
 * the same network namespace, so ranks that merely share a kernel keep to their cables. */
#include "join/connect/shm_negotiation.h"

#include "link/shm.h"
#include "os/system.h"

#include <errno.h>
#include <sodium.h>

enum { NAME_ENTROPY = 16, TURNS = 4 };

static bool invite(struct shm_meeting *m) {
  unsigned char random[NAME_ENTROPY];
  randombytes_buf(random, sizeof random);
  sodium_bin2hex(m->note.name, sizeof m->note.name, random, sizeof random);
  m->listener = named_listen(m->note.name);
  return m->listener >= 0;
}

/* Closes both descriptors, unless the link has taken the socket. */
static bool open_link(struct shm_meeting *m, int memory, int socket, bool first) {
  m->shared = memory >= 0 ? shm_link_open(memory, socket, first) : NULL;
  descriptor_close(&memory);
  if (!m->shared)
    descriptor_close(&socket);
  return m->shared;
}

static bool visit(struct shm_meeting *m) {
  m->note.name[sizeof m->note.name - 1] = '\0';
  int socket = named_connect(m->note.name);
  int memory = socket >= 0 ? shm_create(m->sharing_wires) : -1;
  if (memory >= 0 && !descriptor_send(socket, memory))
    descriptor_close(&memory);
  return open_link(m, memory, socket, true);
}

static bool welcome(struct shm_meeting *m) {
  int socket;
  do
    socket = named_accept(m->listener);
  while (socket < 0 && errno == EACCES); /* another user's */
  return open_link(m, socket >= 0 ? descriptor_receive(socket) : -1, socket, false);
}

enum meeting_state shm_meeting_advance(struct shm_meeting *m, struct link *tcp) {
  static bool (*const actions[])(struct shm_meeting *) = {invite, visit, welcome};
  for (; m->turn < TURNS; m->turn += 2) {
    enum meeting_state state = MEETING_IS_OVER;
    if (m->turn > 0)
      state = note_hear(tcp, &m->note, sizeof m->note, &m->heard);
    if (state != MEETING_IS_OVER)
      return state;
    if (m->turn == TURNS - 1)
      continue;
    if (!m->note.error && !actions[m->turn](m))
      m->note.error = errno;
    if (!note_send(tcp, &m->note, sizeof m->note))
      return MEETING_BROKE;
  }
  return MEETING_IS_OVER;
}

struct link *shm_meeting_end(struct shm_meeting *m) {
  descriptor_close(&m->listener);
  if (m->turn < TURNS || m->note.error)
    link_close(&m->shared);
  return m->shared;
}
