/* rondo set, for a bidirectional algorithm: what it sends to the left, and to the right. */
#include "rings.h"

struct sided_sets_output {
  json_t *sides[2];
  json_t *exception; /* a pattern that is sent only for some ids, or NULL */
};

static void list_message(rondo_side to, const char *pattern, bool for_any_ids, void *context) {
  struct sided_sets_output *l = context;
  json_t *text = json_string(pattern);
  json_array_append_new(l->sides[to], text);
  if (!for_any_ids && !l->exception)
    l->exception = text;
}

static void print_side(const char *name, const json_t *patterns) {
  enum { WIDTH = 96 };
  size_t index, column = WIDTH;
  const json_t *pattern;
  printf("\n%s: %zu order patterns", name, json_array_size(patterns));
  json_array_foreach(patterns, index, pattern) {
    if (column + json_string_length(pattern) + 2 > WIDTH)
      column = printf("\n ");
    column += printf("  %s", json_string_value(pattern));
  }
  putchar('\n');
}

static void print_table(const struct sided_sets_output *l, size_t length) {
  printf("messages          of up to %zu ids, under any schedule, on rings of 3 nodes or more\n",
         length);
  if (l->exception)
    printf("comparison-based  no: only some ids send %s\n", json_string_value(l->exception));
  else
    puts("comparison-based  yes");
  print_side("L, to the left", l->sides[RONDO_LEFT]);
  print_side("R, to the right", l->sides[RONDO_RIGHT]);
}

void rings_show_sided_sets(const rondo_protocol *protocol, size_t length) {
  struct sided_sets_output l = {.sides = {json_array(), json_array()}};
  cli_check(rondo_sided_sets_of(protocol, length, list_message, &l));
  if (cli_prints_table())
    print_table(&l, length);
  cli_print_json(json_pack("{s:I,s:b,s:o,s:o}", "length", (json_int_t)length, "comparison_based",
                           !l.exception, "left", l.sides[RONDO_LEFT], "right",
                           l.sides[RONDO_RIGHT]));
}
