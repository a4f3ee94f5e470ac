/* rondo set: an algorithm as the set of its full-information messages. */
#include "rings.h"

#include <inttypes.h>
#include <limits.h>

static rondo_message_set *load(const char *path, const char *nodes) {
  if (nodes)
    cli_exit(EXIT_USAGE, "a set's file states its own size, so leave out -n");
  rondo_message_set *set;
  cli_check(rondo_message_set_load(path, &set));
  return set;
}

static void print_table(const rondo_message_set *set, const rondo_message_set_report *report,
                        const uint64_t *count) {
  printf("rings             %s %zu nodes\n", report->known_size ? "known to have" : "up to",
         report->nodes);
  printf("exhaustive        %s%s\n",
         report->exhaustive ? "yes" : "no: ", report->why_not_exhaustive);
  printf("comparison-based  %s%s\n",
         report->comparison_based ? "yes" : "no: ", report->why_not_comparison_based);
  printf("N(s, E)           at most %" PRIu64 " and %.4f on average, on %zu nodes\n",
         report->worst_messages, report->mean_messages, report->nodes);
  if (count)
    printf("on the given ring %" PRIu64 "\n", *count);
  printf("\n%zu %s:", report->messages, report->ids ? "lists of ids" : "order patterns");
  rings_print_set(set);
}

static void print_json(const rondo_message_set *set, const rondo_message_set_report *report,
                       const uint64_t *count) {
  cli_print_json(json_pack(
      "{s:I,s:b,s:b,s:b,s:I,s:f,s:o?,s:o}", "nodes", (json_int_t)report->nodes, "known_size",
      report->known_size, "exhaustive", report->exhaustive, "comparison_based",
      report->comparison_based, "most_messages", (json_int_t)report->worst_messages,
      "mean_messages", report->mean_messages, "messages",
      count ? json_integer((json_int_t)*count) : NULL, "set", rings_set_json(set)));
}

/* ---- A bidirectional algorithm: what it sends to the left, and to the right ---- */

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

static void print_sides(const struct sided_sets_output *l, size_t length) {
  printf("messages          of up to %zu ids, under any schedule, on rings of 3 nodes or more\n",
         length);
  if (l->exception)
    printf("comparison-based  no: only some ids send %s\n", json_string_value(l->exception));
  else
    puts("comparison-based  yes");
  print_side("L, to the left", l->sides[RONDO_LEFT]);
  print_side("R, to the right", l->sides[RONDO_RIGHT]);
}

static void show_sided_sets(const rondo_protocol *protocol, size_t length) {
  struct sided_sets_output l = {.sides = {json_array(), json_array()}};
  cli_check(rondo_sided_sets_of(protocol, length, list_message, &l));
  if (cli_prints_table())
    print_sides(&l, length);
  cli_print_json(json_pack("{s:I,s:b,s:o,s:o}", "length", (json_int_t)length, "comparison_based",
                           !l.exception, "left", l.sides[RONDO_LEFT], "right",
                           l.sides[RONDO_RIGHT]));
}

static int run(int argc, const char **argv) {
  const char *nodes = NULL, *id_list = NULL, *path = NULL;
  const struct poptOption options[] = {
      CLI_TEXT("nodes", 'n', &nodes, "N",
               "the most ids in a message, and the size of the largest ring (default: 5)"),
      CLI_TEXT("ids", 0, &id_list, "3,1,2", "count the messages on this ring"),
      CLI_OUTPUT("write", 'o', &path, "write the message set, which 'rondo elect FILE' can run"),
      CLI_JSON, POPT_TABLEEND};
  const char *name = cli_parse(argc, argv, options, 1, 1).items[0];
  const rondo_protocol *protocol = NULL;
  if (!rings_names_file(name))
    cli_check(rondo_protocol_find(name, &protocol));
  size_t longest = nodes ? rings_nodes(nodes) : 5;
  if (protocol && protocol->bidirectional) {
    if (id_list || path)
      cli_exit(EXIT_USAGE, "--ids and --write are for unidirectional algorithms");
    show_sided_sets(protocol, longest);
    return 0;
  }
  rondo_message_set *set;
  if (protocol)
    cli_check(rondo_message_set_of(protocol, longest, &set));
  else
    set = load(name, nodes);
  uint64_t count = 0;
  if (id_list) {
    size_t length;
    uint64_t *ids = cli_numbers("an id", id_list, LLONG_MAX, &length);
    cli_check(rondo_message_set_count(set, ids, length, &count));
  }
  rondo_message_set_report report = {.size = sizeof report};
  cli_check(rondo_message_set_check(set, &report));
  CLI_WRITE(path, file, rondo_message_set_write(set, file));
  if (cli_prints_table())
    print_table(set, &report, id_list ? &count : NULL);
  else
    print_json(set, &report, id_list ? &count : NULL);
  rondo_message_set_free(set);
  return report.exhaustive ? 0 : EXIT_FAILED;
}

const struct command set_command = {
    .name = "set",
    .summary = "Find or check the full-information messages of an election",
    .description = "In an algorithm's full-information form, each message is the list of the ids\n"
                   "that it has passed. This command finds the set of such messages for an\n"
                   "algorithm, or reads a set from a file, and checks it on every small ring.\n",
    .usage = "(ALGORITHM | SET.json) [OPTION...]",
    .example = "peterson -n 5 --ids 3,5,2,4,1 --write peterson.json",
    .run = run,
};
