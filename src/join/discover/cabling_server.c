/* A newcomer asks for one piece of the cabling text at a time, and whoever hears it answers. All
 * ranks have the same text, so any of them may give any piece, and none keeps any state. An answer
 * repeats the question's nonce, so one from an earlier run of the job is not believed. */
#include "join/discover/cabling_server.h"

#include "base/util.h"
#include "join/discover/cabling_text.h"
#include "join/discover/own_ports.h"
#include "os/ports.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>

#define PAUSE_BETWEEN_QUESTIONS 0.01
#define PAUSE_BETWEEN_LOOKS 0.25 /* at the ports */
#define FIRST_LOOK 0.03          /* after a loss, so that the recovery goes first */

enum { PIECE_SIZE = 1024, LONGEST_CABLING_TEXT = 16 << 20, DATAGRAMS_AT_ONCE = 64 };

struct piece_datagram {
  unsigned char proof[crypto_auth_BYTES]; /* of all that follows */
  uint64_t nonce;
  uint32_t offset, length; /* of the piece, and of the whole cabling text; 0 in a question */
  char piece[PIECE_SIZE];
};

struct cabling_server {
  struct cabling_server_plan plan;
  char *cabling_text;
  struct own_ports ports;
  struct record record;
  double look_at; /* 0 while it is not needed */
};

static const unsigned char *proven(const struct piece_datagram *d) {
  return (const void *)&d->nonce;
}

static void send_datagram(const struct cabling_server *s, int socket, struct piece_datagram *d) {
  crypto_auth(d->proof, proven(d), sizeof *d - sizeof d->proof, s->plan.key.bytes);
  multicast_send(socket, d, sizeof *d);
}

/* Passes over all that is not ours. Returns false once nothing more has come. */
static bool receive_datagram(const struct cabling_server *s, int socket, struct piece_datagram *d,
                             int *budget) {
  for (ssize_t length; (*budget)-- > 0 && (length = multicast_receive(socket, d, sizeof *d)) >= 0;)
    if (length == sizeof *d &&
        !crypto_auth_verify(d->proof, proven(d), sizeof *d - sizeof d->proof, s->plan.key.bytes))
      return true;
  return false;
}

static int list_sockets(const struct cabling_server *s, struct pollfd *fds) {
  for (int port = 0; port < s->ports.count; port++)
    fds[port] = (struct pollfd){s->ports.sockets[port], POLLIN, 0};
  return s->ports.count;
}

static rondo_status cabling_server_new(const struct cabling_server_plan *plan,
                                       struct cabling_server **cabling_server) {
  *cabling_server = calloc(1, sizeof **cabling_server);
  if (!*cabling_server)
    return FAIL_NO_MEMORY();
  (*cabling_server)->plan = *plan;
  (*cabling_server)->ports = (struct own_ports){plan->udp_port, .reaches_own_machine = true};
  return RONDO_OK;
}

void cabling_server_close(struct cabling_server *cabling_server) {
  if (!cabling_server)
    return;
  own_ports_close(&cabling_server->ports);
  sodium_memzero(&cabling_server->plan.key, sizeof cabling_server->plan.key);
  free(cabling_server->cabling_text);
  free(cabling_server);
}

/* ---- Answering ---- */

rondo_status cabling_server_open(const struct cabling_server_plan *plan, const rondo_topology *t,
                                 struct cabling_server **cabling_server) {
  *cabling_server = NULL;
  if (plan->udp_port == 0)
    return RONDO_OK;
  TRY(cabling_server_new(plan, cabling_server));
  (*cabling_server)->cabling_text = cabling_text_write(t);
  return (*cabling_server)->cabling_text ? RONDO_OK : FAIL_NO_MEMORY();
}

int cabling_server_watch(struct cabling_server *s, bool is_needed, struct pollfd *fds, double now,
                         double *due) {
  if (!is_needed) {
    own_ports_close(&s->ports);
    s->ports.count = 0;
    s->look_at = 0;
    return 0;
  }
  if (s->look_at == 0)
    s->look_at = now + FIRST_LOOK;
  if (now >= s->look_at) {
    own_ports_refresh(&s->ports, &s->record); /* if it fails, the next look may do better */
    s->look_at = now + PAUSE_BETWEEN_LOOKS;
  }
  *due = MIN(*due, s->look_at);
  return list_sockets(s, fds);
}

static void answer(const struct cabling_server *s, int socket, struct piece_datagram *d) {
  size_t length = strlen(s->cabling_text);
  if (d->length > 0 || d->offset >= length)
    return;
  d->length = (uint32_t)length;
  memcpy(d->piece, s->cabling_text + d->offset, MIN(PIECE_SIZE, length - d->offset));
  send_datagram(s, socket, d);
}

void cabling_server_serve(struct cabling_server *s, const struct pollfd *fds) {
  struct piece_datagram d;
  for (int port = 0; port < s->ports.count; port++)
    for (int budget = DATAGRAMS_AT_ONCE;
         fds[port].revents && receive_datagram(s, fds[port].fd, &d, &budget);)
      answer(s, fds[port].fd, &d);
}

/* ---- Asking ---- */

/* `question` has how far the cabling text has come, and `length` how long it is, or 0. */
static rondo_status take_piece(struct cabling_server *s, const struct piece_datagram *d,
                               struct piece_datagram *question, size_t *length) {
  if (d->nonce != question->nonce || d->offset != question->offset || d->length <= d->offset ||
      d->length > LONGEST_CABLING_TEXT || (s->cabling_text && d->length != *length))
    return RONDO_OK;
  *length = d->length;
  if (!s->cabling_text)
    s->cabling_text = calloc(*length + 1, 1);
  if (!s->cabling_text)
    return FAIL_NO_MEMORY();
  size_t bytes = MIN(PIECE_SIZE, *length - d->offset);
  memcpy(s->cabling_text + d->offset, d->piece, bytes);
  question->offset += (uint32_t)bytes;
  return RONDO_OK;
}

/* Returns once the next piece has come, or it is time to ask again. */
static rondo_status ask_once(struct cabling_server *s, struct piece_datagram *question,
                             size_t *length) {
  struct pollfd fds[CABLING_SERVER_MOST_FDS];
  int count = list_sockets(s, fds);
  for (int port = 0; port < count; port++)
    send_datagram(s, fds[port].fd, question);
  uint32_t offset = question->offset;
  double until = clock_now() + PAUSE_BETWEEN_QUESTIONS;
  while (question->offset == offset && clock_now() < until) {
    poll_for(fds, count, until - clock_now());
    struct piece_datagram d;
    for (int port = 0; port < count; port++)
      for (int budget = DATAGRAMS_AT_ONCE; receive_datagram(s, fds[port].fd, &d, &budget);)
        TRY(take_piece(s, &d, question, length));
  }
  return RONDO_OK;
}

static rondo_status fetch(struct cabling_server *s, double deadline) {
  struct piece_datagram question = {0};
  randombytes_buf(&question.nonce, sizeof question.nonce);
  for (size_t length = 0; !s->cabling_text || question.offset < length;) {
    if (clock_now() >= deadline)
      return FAIL(RONDO_TIMEOUT, "no running job that lacks a rank has answered on any port");
    if (clock_now() >= s->look_at) {
      TRY(own_ports_refresh(&s->ports, &s->record));
      s->look_at = clock_now() + PAUSE_BETWEEN_LOOKS;
    }
    TRY(ask_once(s, &question, &length));
  }
  return RONDO_OK;
}

rondo_status cabling_server_ask(const struct cabling_server_plan *plan, double deadline,
                                rondo_topology **topology) {
  struct cabling_server *s;
  TRY(cabling_server_new(plan, &s));
  rondo_status status = fetch(s, deadline);
  if (status == RONDO_OK)
    status = cabling_text_read(s->cabling_text, topology);
  cabling_server_close(s);
  return status;
}
