/* Schedules as CSV. The format is in docs/reference/files.md. */
#include "study/plans/transfers_file.h"

#include "base/ascii.h"
#include "base/text_file.h"
#include "base/util.h"
#include "study/plans/study.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_LIMIT = 1 << 29, MOST_FIELDS = 64, ABSENT = -1 };

enum column { STEP, FROM, TO, OFFSET, BYTES, ACTION, FROM_LANE, TO_LANE, TERMS, COLUMNS };

static const char *const column_names[COLUMNS] = {
    "step", "from", "to", "offset", "bytes", "action", "from_lane", "to_lane", "terms"};
static const char *const action_names[] = {
    [ACTION_COPY] = "copy", [ACTION_REDUCE] = "reduce", [ACTION_FOLD] = "fold"};

rondo_status rondo_plan_write_transfers(const rondo_plan *plan, FILE *file) {
  NEED(plan, file);
  TRY(study_need_list(plan));

  const struct schedule *s = &plan->schedule;
  bool has_lanes = false, has_folds = false;
  for (size_t i = 0; i < s->transfers.count; i++) {
    has_lanes |= s->transfers.items[i].lanes.to != 0;
    has_folds |= s->transfers.items[i].action == ACTION_FOLD;
  }
  int columns = has_folds ? COLUMNS : has_lanes ? TERMS : FROM_LANE;
  for (int column = 0; column < columns; column++)
    fprintf(file, "%s%s", column ? "," : "", column_names[column]);
  for (size_t i = 0; i < s->transfers.count; i++) {
    const struct transfer *t = &s->transfers.items[i];
    fprintf(file, "\n%d,%d,%d,%zu,%zu,%s", t->step, arc_tail(s->topology, t->arc),
            arc_head(s->topology, t->arc), t->offset, t->bytes, action_names[t->action]);
    if (has_lanes)
      fprintf(file, ",%d,%d", t->lanes.from, t->lanes.to);
    if (has_folds)
      fprintf(file, ",%d", t->lanes.terms);
  }
  fputc('\n', file);
  return file_status(file);
}

struct csv_layout {
  char separator[2];
  int fields;
  int field_of[COLUMNS];
};

static char *unquote(char *field) {
  field = text_trim(field);
  size_t length = strlen(field);
  if (length < 2 || field[0] != '"' || field[length - 1] != '"')
    return field;
  field[length - 1] = '\0';
  return text_trim(field + 1);
}

/* Returns the number of fields up to the last that is not empty. */
static int split(char *line, const char *separator, char **fields) {
  int filled = 0;
  for (int i = 0; line && i < MOST_FIELDS; i++)
    if (*(fields[i] = unquote(strsep(&line, separator))))
      filled = i + 1;
  return filled;
}

/* Spreadsheets save with semicolons or tabs as well as commas. */
static rondo_status read_header(char *line, struct csv_layout *layout) {
  char *fields[MOST_FIELDS];
  *layout = (struct csv_layout){.separator = {line[strcspn(line, ",;\t")]}};
  layout->fields = split(line, layout->separator, fields);
  for (int column = 0; column < COLUMNS; column++) {
    layout->field_of[column] = ABSENT;
    for (int i = 0; i < layout->fields; i++) {
      if (!same_word(fields[i], column_names[column]))
        continue;
      if (layout->field_of[column] != ABSENT)
        return FAIL(RONDO_INVALID, "the header has '%s' twice", column_names[column]);
      layout->field_of[column] = i;
    }
    if (layout->field_of[column] == ABSENT && column < FROM_LANE)
      return FAIL(RONDO_INVALID,
                  "expected the header step,from,to,offset,bytes,action, but '%s' "
                  "is not there",
                  column_names[column]);
  }
  return RONDO_OK;
}

static rondo_status read_number(const char *text, enum column column, size_t *number) {
  size_t most = column == OFFSET || column == BYTES ? (size_t)1 << 56 : INT32_MAX - 1;
  char *end;
  *number = strtoull(text, &end, 10);
  if (*end == '.' && end[1] == '0' && end[2] == '\0') /* as tables of floats are saved */
    end += 2;
  if (!isdigit((unsigned char)*text) || *end || *number > most)
    return FAIL(RONDO_INVALID,
                "'%s' must be a whole number up to %zu, in plain digits, not '%.40s'",
                column_names[column], most, text);
  return RONDO_OK;
}

static rondo_status read_action(const char *text, size_t *action) {
  for (*action = 0; *action < COUNT_OF(action_names); ++*action)
    if (same_word(text, action_names[*action]))
      return RONDO_OK;
  return FAIL(RONDO_INVALID, "the action must be copy, reduce or fold, not '%.40s'", text);
}

static rondo_status read_row(char **fields, int count, const struct csv_layout *layout,
                             struct row *row) {
  if (count > layout->fields)
    return FAIL(RONDO_INVALID, "it has %d fields, but the header has %d", count, layout->fields);
  size_t n[COLUMNS] = {0};
  for (enum column column = 0; column < COLUMNS; column++) {
    int field = layout->field_of[column];
    const char *text = field != ABSENT && field < count ? fields[field] : "";
    if (column == ACTION)
      TRY(read_action(text, &n[ACTION]));
    else if (column < FROM_LANE || (*text && (column != TERMS || n[ACTION] == ACTION_FOLD)))
      TRY(read_number(text, column, &n[column]));
  }
  if (MAX(n[FROM_LANE], n[TO_LANE]) > GRAPH_MAX_NODES)
    return FAIL(RONDO_INVALID, "a lane must be at most %d", GRAPH_MAX_NODES);
  if (n[ACTION] == ACTION_FOLD && (n[TERMS] < 2 || n[TERMS] > GRAPH_MAX_NODES))
    return FAIL(RONDO_INVALID, "a fold needs from 2 to %d in the column 'terms'", GRAPH_MAX_NODES);
  row->from = (int)n[FROM];
  row->to = (int)n[TO];
  row->transfer =
      (struct transfer){n[OFFSET], n[BYTES], (int)n[STEP],
                        .lanes = {(uint16_t)n[FROM_LANE], (uint16_t)n[TO_LANE], (uint16_t)n[TERMS]},
                        .action = (enum action)n[ACTION]};
  return RONDO_OK;
}

static int by_step(const void *a, const void *b) {
  const struct row *x = a, *y = b;
  return x->transfer.step != y->transfer.step ? COMPARE(x->transfer.step, y->transfer.step)
                                              : COMPARE(x->line, y->line);
}

/* A spreadsheet's errors, such as #REF! and #N/A, start with the same sign. */
static bool is_comment(const char *line) {
  line += strspn(line, " \t");
  static const char *const errors[] = {"#N/A",   "#REF!", "#DIV/0!", "#VALUE!",
                                       "#NAME?", "#NUM!", "#NULL!"};
  for (size_t i = 0; *line == '#' && i < COUNT_OF(errors); i++)
    if (!strncmp(line, errors[i], strlen(errors[i])))
      return false;
  return *line == '#';
}

struct csv_line {
  char *text;
  int number;
};
typedef VECTOR(struct csv_line) line_list;

/* Finds the header and the rows without reading them, so that too many are refused quickly. */
static rondo_status find_lines(struct pool *pool, const char *path, line_list *lines) {
  char *text, *line;
  TRY(text_file_read(pool, path, FILE_LIMIT, &text));
  for (int number = 1; (line = text_next_line(&text)); number++) {
    if (!line[strspn(line, " \t,;\"")] || is_comment(line) ||
        (number == 1 && same_start(line, "sep=", 4)))
      continue;
    if (lines->count > SCHEDULE_MAX_TRANSFERS)
      return FAIL(RONDO_TOO_LARGE, "%s is past the limit of %d transfers", path,
                  SCHEDULE_MAX_TRANSFERS);
    VECTOR_PUSH(pool, lines, (struct csv_line){line, number});
    TRY(pool_status(pool));
  }
  return lines->count ? RONDO_OK : FAIL(RONDO_INVALID, "%s is empty", path);
}

rondo_status transfers_file_read(struct pool *pool, const char *path, row_list *rows) {
  SCOPED_POOL(scratch);
  line_list lines = {0};
  TRY(find_lines(&scratch, path, &lines));
  *rows = (row_list){POOL_NEW(pool, struct row, lines.count), 0, lines.count};
  TRY(pool_status(pool));

  struct csv_layout layout;
  const struct csv_line *line = lines.items;
  rondo_status status = read_header(line->text, &layout);
  while (status == RONDO_OK && ++line < lines.items + lines.count) {
    char *fields[MOST_FIELDS];
    struct row *row = &rows->items[rows->count++];
    row->line = line->number;
    status = read_row(fields, split(line->text, layout.separator, fields), &layout, row);
  }
  if (status != RONDO_OK)
    return FAIL(status, "%s, line %d: %s", path, line->number, rondo_last_error());
  qsort(rows->items, rows->count, sizeof *rows->items, by_step);
  return RONDO_OK;
}
