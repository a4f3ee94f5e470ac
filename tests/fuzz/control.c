/* One rank's control channel, between neighbours that say anything: liveness, membership and
 * reliable delivery. The input is a row of events. Each is a byte for its kind and port, a byte for
 * a length, and that many bytes. */
#include "fuzz.h"

#include "link/tcp.h"
#include "node/control_socket.h"

#include <sys/socket.h>

enum { RANKS = 4, RANK = 1, PORTS = 2 };
enum event { FRAME, RAW_BYTES, SEND, BROADCAST, RECOVER, WAIT, RECONNECT, EVENTS };

struct rank {
  struct control control;
  struct control_socket sockets[PORTS];
  int neighbours[PORTS];
  double now;
};

static void happen(struct rank *r, enum event event, int port, const uint8_t *data, size_t size) {
  struct control *control = &r->control;
  if (event == FRAME) {
    uint8_t *body = memcpy(malloc(size), data, size); /* so that reading past it is caught */
    control_receive(control, port, body, size);
    free(body);
  } else if (event == RAW_BYTES && control_is_open(control, port)) {
    CHECK(write(r->neighbours[port], data, size) == (ssize_t)size);
    control_socket_read(&r->sockets[port], control, r->now);
  } else if (event == SEND) {
    unicast_end_send(&control->unicast);
    unicast_send(&control->unicast, 2 + port, data, size, (int)size % 2);
  } else if (event == BROADCAST && broadcast_has_room(&control->broadcast)) {
    struct reliable_message *message = message_new(size, size);
    CHECK(message);
    memcpy(message->data, data, size);
    broadcast_post(&control->broadcast, message);
  } else if (event == RECOVER && !control->membership.newcomer) { /* that has no comm yet */
    control_join_recovery(control, (struct view_request){size, port, size % VIEW_PURPOSES},
                          (uint64_t[PORTS]){0});
  } else if (event == WAIT) {
    r->now += 0.01 * (double)size;
  } else if (event == RECONNECT && admission_role(&control->admission, port) != RECONNECT_NONE) {
    admission_connect(&control->admission, port, size, r->now);
  }
}

static void follow_up(struct rank *r) {
  struct control *control = &r->control;
  control_tick(control, r->now);
  for (int port = 0; port < PORTS; port++)
    for (struct frame *frame; (frame = control_next_frame(control, port)); free(frame))
      CHECK(frame_body_size(frame->bytes) + FRAME_PREFIX == frame->size);
  for (int rank = 0; rank < RANKS; rank++) {
    if (unicast_peek(&control->unicast, rank))
      unicast_take(&control->unicast, rank);
    if (rank != RANK && broadcast_peek(&control->broadcast, rank))
      broadcast_take(&control->broadcast, rank);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  rondo_topology *ring;
  struct rank r = {0};
  CHECK(rondo_topology_parse("ring:4", &ring) == RONDO_OK);
  CHECK(control_init(&r.control, ring, RANK, 10, r.now) == RONDO_OK);
  control_admit_returns(&r.control, 1);
  admission_learn_job(&r.control.admission, 1, FROM_HERE);
  if (size % 8 == 0)
    control_become_newcomer(&r.control, 1);
  for (int port = 0; port < PORTS; port++) {
    int fds[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
    r.sockets[port].port = port;
    CHECK(tcp_link_open(fds[0], &r.sockets[port].link) == RONDO_OK);
    r.neighbours[port] = fds[1];
    control_hear(&r.control, port, r.now);
  }
  for (size_t at = 0; at + 2 <= size && at + 2 + data[at + 1] <= size; at += 2 + data[at + 1]) {
    happen(&r, data[at] / PORTS % EVENTS, data[at] % PORTS, data + at + 2, data[at + 1]);
    follow_up(&r);
  }
  for (int port = 0; port < PORTS; port++) {
    control_socket_close(&r.sockets[port]);
    close(r.neighbours[port]);
  }
  control_clear(&r.control);
  rondo_topology_free(ring);
  return 0;
}
