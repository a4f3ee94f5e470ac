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

static int run(int argc, const char **argv) {
  const char *nodes = NULL, *id_list = NULL, *path = NULL;
  const struct poptOption options[] = {
      CLI_TEXT("nodes", 'n', &nodes, "N", "the longest message and the largest ring (5)"),
      CLI_TEXT("ids", 0, &id_list, "3,1,2", "count the messages on this ring"),
      CLI_OUTPUT("write", 'o', &path, "write the set, for 'rondo elect FILE'"), CLI_JSON,
      POPT_TABLEEND};
  const char *name = cli_parse(argc, argv, options, 1, 1).items[0];
  const rondo_protocol *protocol = NULL;
  if (!rings_names_file(name))
    cli_check(rondo_protocol_find(name, &protocol));
  size_t longest = nodes ? rings_nodes(nodes) : 5;
  if (protocol && protocol->bidirectional) {
    if (id_list || path)
      cli_exit(EXIT_USAGE, "--ids and --write are for unidirectional algorithms");
    rings_show_sided_sets(protocol, longest);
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
    .usage = "(ALGORITHM | SET.json) [OPTION...]",
    .example = "peterson -n 5 --ids 3,5,2,4,1 --write peterson.json",
    .run = run,
};
