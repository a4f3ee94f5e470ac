/* The ranks' output on this machine's standard streams, in whole lines with a label each. It never
 * blocks, since the agents must go on hearing from the launcher while a pager waits for a key. */
#ifndef RONDO_CLI_REMOTE_CONSOLE_H
#define RONDO_CLI_REMOTE_CONSOLE_H

#include "cli/queue.h"

#include <poll.h>

/* One stream of one rank. */
struct rank_output {
  int fd; /* where it goes: 1 or 2 */
  const char *label;
  struct byte_queue held; /* the start of a line */
  double held_since;
};

struct console_stream {
  struct byte_queue unwritten;
  const struct rank_output *in_mid_line; /* or NULL */
  int error;                             /* an errno, after which all is thrown away */
};

/* It starts zeroed. */
struct console {
  struct console_stream streams[2];
};

void console_add(struct console *c, struct rank_output *s, const char *bytes, size_t length);

/* Shows the start of a line, such as a prompt, if it has waited for this long. */
void console_release(struct console *c, struct rank_output *s, double seconds);

/* Whole lines of the launcher's own, for standard error. */
void console_say(struct console *c, const char *lines);

size_t console_backlog(const struct console *c);

/* As for a channel. */
enum { CONSOLE_FDS = 2 };
void console_watch(const struct console *c, struct pollfd *fds);
void console_serve(struct console *c, const struct pollfd *fds);

#endif
