#include "notes.h"

#include "os/system.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

enum { SECONDS_TO_SEND = 10 };

int note_open(const char *socket_name, const struct llama_note *note) {
  int fd = socket_name ? named_connect(socket_name) : -1;
  if (fd >= 0 &&
      (fcntl(fd, F_SETFL, 0) || send(fd, note, sizeof *note, MSG_NOSIGNAL) != sizeof *note))
    descriptor_close(&fd);
  return fd;
}

/* A sender writes its note as soon as it has connected, and all at once. */
int note_accept(int listener, struct llama_note *note) {
  int fd = named_accept(listener);
  if (fd >= 0)
    poll_for(&(struct pollfd){fd, POLLIN, 0}, 1, SECONDS_TO_SEND);
  if (fd >= 0 && (recv(fd, note, sizeof *note, 0) != sizeof *note || fcntl(fd, F_SETFL, 0)))
    descriptor_close(&fd);
  return fd;
}

bool note_send(const char *socket_name, const struct llama_note *note) {
  int fd = note_open(socket_name, note);
  bool is_sent = fd >= 0;
  descriptor_close(&fd);
  return is_sent;
}

struct llama_note note_with_text(enum llama_note_kind kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  struct llama_note note = {.kind = kind};
  /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it errs on a file that is built twice */
  vsnprintf(note.text, sizeof note.text, format, arguments);
  va_end(arguments);
  return note;
}
