/* One stream of one rank, as a terminal of its own would show it: finished lines, and below them
 * the rows that a progress bar may still draw again. It does no I/O.
 *
 * A bar redraws its row after a carriage return. Nested bars, as tqdm draws them, go down by a
 * newline and at once come back up by an escape. So a row that was drawn, or is empty, is finished
 * only when the cursor has stayed below it for a moment, or has ended a plain line. */
#ifndef RONDO_CLI_CONSOLE_RANK_OUTPUT_H
#define RONDO_CLI_CONSOLE_RANK_OUTPUT_H

#include "cli/queue.h"

enum { MOST_ROWS = 8 };

struct output_row {
  struct byte_queue text;
  bool is_drawn; /* after a carriage return */
};

/* All but the first three start zeroed. */
struct rank_output {
  int fd; /* where it goes: 1 or 2 */
  const char *label;
  bool is_raw; /* so that no byte is dropped: only a newline means anything */

  struct byte_queue finished; /* for the caller to take; it may end in the middle of a line */
  struct output_row rows[MOST_ROWS];
  int cursor;
  bool has_returned; /* by a carriage return, and nothing has been drawn since */
  double moved_at;   /* when the cursor's row was entered, or last finished in part */
  bool is_redrawn;   /* for the caller to clear */
  struct rank_output *next;
};

void rank_output_add(struct rank_output *o, const char *bytes, size_t length);

/* Finishes what has waited for long enough, such as a prompt. */
void rank_output_tick(struct rank_output *o, double now);

/* Finishes everything. */
void rank_output_end(struct rank_output *o);

/* Whether a row has a bar with anything to see. */
bool output_row_shows_bar(const struct output_row *row);

#endif
