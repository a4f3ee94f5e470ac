#include "rank_output.h"

#include "cli/cli.h"

#include <string.h>

enum { LONGEST_ROW = 1 << 20 };

#define SECONDS_TO_HOLD 0.2
#define CURSOR_UP "\033[A"

bool output_row_shows_bar(const struct output_row *row) {
  for (size_t i = 0; row->is_drawn && i < queue_length(&row->text); i++)
    if (queue_front(&row->text)[i] != ' ')
      return true;
  return false;
}

static void finish_text(struct rank_output *o, struct output_row *row) {
  queue_add(&o->finished, queue_front(&row->text), queue_length(&row->text));
  queue_keep_last(&row->text, 0);
  o->is_redrawn |= row->is_drawn;
  row->is_drawn = false;
}

static void finish_rows_above(struct rank_output *o) {
  for (; o->cursor > 0; o->cursor--) {
    finish_text(o, &o->rows[0]);
    queue_add(&o->finished, "\n", 1);
    struct output_row emptied = o->rows[0];
    memmove(o->rows, o->rows + 1, (MOST_ROWS - 1) * sizeof *o->rows);
    o->rows[MOST_ROWS - 1] = emptied;
  }
}

static void go_down(struct rank_output *o) {
  struct output_row *row = &o->rows[o->cursor];
  bool is_plain = o->is_raw || (!row->is_drawn && queue_length(&row->text) > 0);
  if (o->has_returned && !row->is_drawn)
    queue_add(&row->text, "\r", 1);
  o->has_returned = false;
  if (++o->cursor == MOST_ROWS || is_plain)
    finish_rows_above(o);
}

static void write_text(struct rank_output *o, const char *bytes, size_t length) {
  struct output_row *row = &o->rows[o->cursor];
  if (o->has_returned) {
    queue_keep_last(&row->text, 0);
    row->is_drawn = true;
  }
  o->has_returned = false;
  o->is_redrawn |= row->is_drawn;
  queue_add(&row->text, bytes, length);
  if (queue_length(&row->text) > LONGEST_ROW) {
    finish_rows_above(o);
    finish_text(o, &o->rows[0]);
  }
}

/* Returns how many bytes it took. */
static size_t take(struct rank_output *o, const char *bytes, size_t length) {
  if (*bytes == '\n') {
    go_down(o);
    return 1;
  }
  if (!o->is_raw && *bytes == '\r') {
    o->has_returned = true;
    return 1;
  }
  if (!o->is_raw && length >= strlen(CURSOR_UP) && !memcmp(bytes, CURSOR_UP, strlen(CURSOR_UP))) {
    o->cursor = MAX(0, o->cursor - 1);
    o->has_returned = false;
    return strlen(CURSOR_UP);
  }
  size_t text = 1;
  while (text < length && bytes[text] != '\n' && bytes[text] != '\r' && bytes[text] != '\033')
    text++;
  write_text(o, bytes, text);
  return text;
}

void rank_output_add(struct rank_output *o, const char *bytes, size_t length) {
  if (memchr(bytes, '\n', length) || queue_length(&o->rows[o->cursor].text) == 0)
    o->moved_at = clock_now();
  for (size_t taken = 0; taken < length;)
    taken += take(o, bytes + taken, length - taken);
}

void rank_output_tick(struct rank_output *o, double now) {
  if (now < o->moved_at + SECONDS_TO_HOLD)
    return;
  finish_rows_above(o);
  struct output_row *row = &o->rows[0];
  if (o->has_returned && !row->is_drawn && queue_length(&row->text) > 0)
    row->is_drawn = o->is_redrawn = true;
  if (!row->is_drawn)
    finish_text(o, row);
}

void rank_output_end(struct rank_output *o) {
  finish_rows_above(o);
  for (struct output_row *row = o->rows; row < o->rows + MOST_ROWS; row++) {
    bool shows_bar = output_row_shows_bar(row);
    if (row->is_drawn && !shows_bar)
      queue_keep_last(&row->text, 0);
    finish_text(o, row);
    queue_add(&o->finished, "\n", shows_bar);
    queue_free(&row->text);
  }
  o->has_returned = false;
}
