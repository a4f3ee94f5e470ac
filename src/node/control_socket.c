#include "node/control_socket.h"

#include "link/tcp.h"
#include "os/system.h"

#include <errno.h>
#include <string.h>

/* An urgent frame waits behind one batch here, and one in the kernel. */
enum { BATCH_BYTES = 48 << 10, BATCH_FRAMES = 64, BATCHES_A_TURN = 8 };
enum { SMALLEST_BUFFER = 4 << 10, ROOMY_BUFFER = 256 << 10 };

void control_socket_attach(struct control_socket *socket, struct link *link) {
  socket->link = link;
  tcp_limit_unsent(link->fd, BATCH_BYTES);
}

/* A buffer that a read has filled grows, up to a size that makes system calls rare. */
static bool make_room(struct control_socket *socket, bool was_filled) {
  size_t frame = socket->in_length >= FRAME_PREFIX ? FRAME_PREFIX + frame_body_size(socket->in) : 0;
  size_t wanted =
      MAX(MAX(frame, SMALLEST_BUFFER), was_filled ? MIN(4 * socket->in_capacity, ROOMY_BUFFER) : 0);
  if (wanted <= socket->in_capacity)
    return true;
  uint8_t *larger = realloc(socket->in, wanted);
  if (larger) {
    socket->in = larger;
    socket->in_capacity = wanted;
  }
  return larger;
}

/* Returns false if what follows the whole frames cannot be the start of one. */
static bool take_frames(struct control_socket *socket, struct control *control) {
  size_t at = 0;
  while (socket->in_length - at >= FRAME_PREFIX) {
    size_t size = frame_body_size(socket->in + at);
    if (size > FRAME_MAX_BODY)
      return false;
    if (socket->in_length - at - FRAME_PREFIX < size)
      break;
    control_receive(control, socket->port, socket->in + at + FRAME_PREFIX, size);
    at += FRAME_PREFIX + size;
  }
  socket->in_length -= at;
  memmove(socket->in, socket->in + at, socket->in_length);
  return true;
}

void control_socket_read(struct control_socket *socket, struct control *control, double now) {
  control->mesh.pool.failed |= !make_room(socket, false);
  if (control->mesh.pool.failed)
    return;
  size_t room = socket->in_capacity - socket->in_length;
  ssize_t got =
      link_receive(socket->link, &(struct iovec){socket->in + socket->in_length, room}, 1);
  if (got == -EBADMSG) {
    control_lose(control, socket->port, CUT_GARBLED);
  } else if (got < 0) {
    bool by_peer = got == -EPIPE || got == -ECONNRESET;
    control_lose(control, socket->port, by_peer ? CUT_CLOSED : CUT_BROKEN);
  } else if (got > 0) {
    control_hear(control, socket->port, now);
    socket->in_length += got;
    if (take_frames(socket, control))
      make_room(socket, (size_t)got == room);
    else
      control_lose(control, socket->port, CUT_GARBLED);
  }
}

static void top_up(struct control_socket *socket, struct control *control) {
  for (struct frame *frame; socket->out_count < BATCH_FRAMES && socket->out_bytes < BATCH_BYTES &&
                            (frame = control_next_frame(control, socket->port));) {
    QUEUE_PUSH(&socket->out, frame);
    socket->out_count++;
    socket->out_bytes += frame->size;
  }
}

/* A failure to send is left for the next read to find, after whatever the neighbour had to say. */
static void send_batch(struct control_socket *socket) {
  struct iovec parts[BATCH_FRAMES] = {0};
  int count = 0;
  size_t skip = socket->out_sent;
  for (struct frame *frame = socket->out.first; frame; frame = frame->next, skip = 0)
    parts[count++] = (struct iovec){frame->bytes + skip, frame->size - skip};
  ssize_t sent = link_send(socket->link, parts, count);
  socket->out_sent = sent < 0 ? socket->out_bytes : socket->out_sent + sent;
  while (socket->out.first && socket->out_sent >= socket->out.first->size) {
    struct frame *frame = QUEUE_POP(&socket->out);
    socket->out_sent -= frame->size;
    socket->out_bytes -= frame->size;
    socket->out_count--;
    free(frame);
  }
}

void control_socket_write(struct control_socket *socket, struct control *control) {
  if (!socket->link)
    return;
  top_up(socket, control);
  bool has_room = true;
  for (int batch = 0; has_room && socket->out.first && batch < BATCHES_A_TURN; batch++) {
    send_batch(socket);
    has_room = !socket->out.first;
    top_up(socket, control);
  }
}

struct pollfd control_socket_watch(const struct control_socket *socket,
                                   const struct control *control, double *seconds) {
  if (!socket->link)
    return (struct pollfd){-1, 0, 0};
  bool has_output = socket->out.first || control->mesh.ports[socket->port].urgent.first;
  return link_watch(socket->link, has_output ? POLLIN | POLLOUT : POLLIN, seconds);
}

bool control_socket_is_readable(const struct control_socket *socket, const struct pollfd *polled) {
  return socket->link && link_ready(socket->link, POLLIN, polled);
}

void control_socket_close(struct control_socket *socket) {
  link_close(&socket->link);
  frame_queue_clear(&socket->out);
  free(socket->in);
  *socket = (struct control_socket){.port = socket->port};
}
