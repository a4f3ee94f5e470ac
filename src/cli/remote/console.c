#include "console.h"

#include "cli/cli.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_HELD = 1 << 20 };

/* A carriage return starts a line again, as progress bars do, so the label comes again too. */
static bool ends_line(const char *byte, const char *end) {
  return *byte == '\n' || (*byte == '\r' && byte + 1 < end && byte[1] != '\n');
}

static void put(struct console *c, const struct rank_output *s, const char *bytes, size_t length) {
  struct console_stream *o = &c->streams[s->fd - STDOUT_FILENO];
  if (length == 0 || o->error)
    return;
  if (o->in_mid_line && o->in_mid_line != s) {
    queue_add(&o->unwritten, "\n", 1);
    o->in_mid_line = NULL;
  }
  for (const char *start = bytes, *end = bytes + length; start < end;) {
    const char *last = start;
    while (last + 1 < end && !ends_line(last, end))
      last++;
    if (!o->in_mid_line)
      queue_add(&o->unwritten, s->label, strlen(s->label));
    queue_add(&o->unwritten, start, last + 1 - start);
    o->in_mid_line = ends_line(last, end) ? NULL : s;
    start = last + 1;
  }
}

void console_release(struct console *c, struct rank_output *s, double seconds) {
  if (queue_length(&s->held) == 0 || clock_now() - s->held_since < seconds)
    return;
  put(c, s, queue_front(&s->held), queue_length(&s->held));
  queue_drop(&s->held, queue_length(&s->held));
}

void console_add(struct console *c, struct rank_output *s, const char *bytes, size_t length) {
  const char *last_newline = memrchr(bytes, '\n', length);
  size_t whole = last_newline ? (size_t)(last_newline + 1 - bytes) : 0;
  queue_add(&s->held, bytes, whole);
  if (whole > 0 || queue_length(&s->held) > LONGEST_HELD)
    console_release(c, s, 0);
  if (queue_length(&s->held) == 0)
    s->held_since = clock_now();
  queue_add(&s->held, bytes + whole, length - whole);
}

void console_say(struct console *c, const char *lines) {
  static const struct rank_output launcher = {.fd = STDERR_FILENO, .label = ""};
  put(c, &launcher, lines, strlen(lines));
}

size_t console_backlog(const struct console *c) {
  return queue_length(&c->streams[0].unwritten) + queue_length(&c->streams[1].unwritten);
}

void console_watch(const struct console *c, struct pollfd *fds) {
  for (int i = 0; i < CONSOLE_FDS; i++) {
    bool has_bytes = queue_length(&c->streams[i].unwritten) > 0;
    fds[i] = (struct pollfd){has_bytes ? STDOUT_FILENO + i : -1, POLLOUT, 0};
  }
}

/* The descriptors are shared with other processes, so they stay blocking, and a pipe that polls as
 * writable takes only PIPE_BUF bytes for sure. A write ends at a line's end if it can, since both
 * streams may lead to one place. */
static size_t next_write(const struct byte_queue *q) {
  if (queue_length(q) <= PIPE_BUF)
    return queue_length(q);
  const char *front = q->memory + q->start;
  const char *newline = memrchr(front, '\n', PIPE_BUF);
  return newline ? (size_t)(newline + 1 - front) : PIPE_BUF;
}

void console_serve(struct console *c, const struct pollfd *fds) {
  for (int i = 0; i < CONSOLE_FDS; i++) {
    struct console_stream *o = &c->streams[i];
    struct pollfd room = fds[i];
    while (room.revents && queue_length(&o->unwritten) > 0 && poll(&room, 1, 0) > 0) {
      if (queue_write(&o->unwritten, room.fd, next_write(&o->unwritten)))
        continue;
      o->error = errno;
      queue_free(&o->unwritten);
    }
  }
}
