/* The ranks' output on this machine's standard streams, in whole lines with a label each. On a
 * terminal, their progress bars stay below those lines, each on a row of its own. Elsewhere a bar
 * becomes a line every few seconds.
 *
 * It never blocks, since the agents must go on hearing from the launcher while a pager waits for a
 * key, or a terminal stalls. The ranks wait instead. A rank that waited for long would make the
 * others time out, so a terminal that takes nothing for minutes loses output; nothing else does. */
#ifndef RONDO_CLI_CONSOLE_CONSOLE_H
#define RONDO_CLI_CONSOLE_CONSOLE_H

#include "rank_output.h"

#include <poll.h>

struct console_stream {
  struct byte_queue unwritten;
  const struct rank_output *in_mid_line; /* or NULL */
  int error;                             /* an errno, after which all is thrown away */
  bool is_terminal;
  double kept_up_at; /* when it last took bytes, or had none to take */
  size_t left_out;   /* since it was given up as stalled */
  int bars_shown;    /* the rows at the foot of the terminal, with the cursor in the last */
  double next_drawing;
};

struct console {
  struct console_stream streams[2];
  bool is_one_file; /* so the first stream takes both, in their order */
  struct rank_output *outputs;
};

void console_open(struct console *c);

/* Bars are shown in the order of their labels. */
void console_join(struct console *c, struct rank_output *o);

bool console_is_terminal(struct console *c, int fd);

void console_add(struct console *c, struct rank_output *o, const char *bytes, size_t length);

/* Shows all that is left of an output, which may then be used again. */
void console_end(struct console *c, struct rank_output *o);

/* Whole lines of the launcher's own, for standard error. */
void console_say(struct console *c, const char *lines);

/* Shows what has waited for long enough, and draws the bars. */
void console_tick(struct console *c);

size_t console_backlog(const struct console *c);

/* Whether the ranks may go on printing. */
bool console_has_room(const struct console *c);

/* As for a channel. */
enum { CONSOLE_FDS = 2 };
void console_watch(const struct console *c, struct pollfd *fds);
void console_serve(struct console *c, const struct pollfd *fds);

#endif
