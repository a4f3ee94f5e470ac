/* rondo elect: a leader election on a ring, simulated or real. */
#include "rings.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

static struct label goals_of(const rondo_protocol *protocol) {
  struct label goals = {""};
  for (int goal = 0, count = 0; goal < 5; goal++)
    if (protocol->solves >> goal & 1)
      goals.text[count++] = (char)('A' + goal);
  return goals;
}

static void list_algorithms(void) {
  json_t *list = json_array();
  if (!cli_json)
    printf("%-23s %-35s %-22s %-7s %-15s %s\n", "name", "algorithm", "model", "solves", "rules",
           "messages");
  const rondo_protocol *p;
  for (size_t i = 0; (p = rondo_protocol_at(i)); i++) {
    if (p->solves & RONDO_GOAL_VALUE)
      continue;
    json_array_append_new(list, json_pack("{s:s,s:s,s:s,s:s,s:s,s:s,s:b}", "name", p->name, "title",
                                          p->title, "model", rings_model(p), "solves",
                                          goals_of(p).text, "provenance", p->provenance, "bound",
                                          p->bound_text, "bound_is_proved", p->bound_is_proved));
    if (!cli_json)
      printf("%-23s %-35s %-22s %-7s %-15s %s%s\n", p->name, p->title, rings_model(p),
             goals_of(p).text, p->provenance, p->bound_text,
             p->bound && !p->bound_is_proved ? " (observed)" : "");
  }
  cli_print_json(json_pack("{s:o}", "algorithms", list));
  if (!cli_json)
    puts("\nLogarithms are base 2, c counts the contenders, and J is the largest j with "
         "Fibonacci(j) <= n.");
}

static rondo_goal read_goal(const char *text) {
  if (!text)
    return 0;
  int letter = toupper((unsigned char)text[0]);
  if (letter < 'A' || letter > 'E' || text[1])
    cli_exit(EXIT_USAGE, "--goal must be A, B, C, D or E, not '%s'", text);
  return 1 << (letter - 'A');
}

static int run(int argc, const char **argv) {
  struct run_options how = {0};
  rondo_election election = {0};
  const char *id_list = NULL, *goal = NULL;
  int list = 0, time_n = 0;
  const struct poptOption options[] = {
      CLI_FLAG("list", &list, "list the algorithms"),
      CLI_TEXT("ids", 0, &id_list, "3,1,2",
               "the nodes' ids, in the direction in which messages travel"),
      CLI_TEXT("ring", 0, &election.ring, "SHAPE",
               "with -n, the order of the ids: random (the default), ascending, descending, "
               "bit-reversed, fibonacci, alternating, pieces:3x5 or composed:3,1,2/2,1"),
      CLI_TEXT("goal", 0, &goal, "A-E",
               "the problem to solve, with an announcement added if needed. A: all know the "
               "maximum id. B: some node knows it. C: its owner knows. D: one node is leader. E: "
               "all know the leader. (default: the algorithm's own)"),
      CLI_FLAG("time-n", &time_n, "run the form that solves B or D in time n"),
      CLI_FLAG("every-ring", &how.every_ring,
               "search every ring of N nodes for a fault or the worst case"),
      run_options_table(&how),
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 0, 1);
  if (list) {
    list_algorithms();
    return 0;
  }
  if (words.count == 0)
    cli_exit(EXIT_USAGE, "name an algorithm; --list shows them");

  const char *name = words.items[0];
  rondo_message_set *set = NULL;
  if (rings_names_file(name)) {
    cli_check(rondo_message_set_load(name, &set));
    election.protocol = rondo_message_set_protocol(set);
  } else {
    cli_check(rondo_protocol_find(name, &election.protocol));
  }
  if (election.protocol->solves & RONDO_GOAL_VALUE)
    cli_exit(EXIT_USAGE, "%s is a function; try 'rondo evaluate'", name);
  if (!id_list && !how.nodes && !(election.ring && strchr(election.ring, ':')))
    cli_exit(EXIT_USAGE, "give the ring, as in --ids 3,1,2 or -n 16");

  election.ids = id_list ? cli_numbers("an id", id_list, LLONG_MAX, &election.nodes) : NULL;
  election.goal = read_goal(goal);
  election.time_n = time_n;
  int status = run_and_report(election, &how, name);
  rondo_message_set_free(set);
  return status;
}

const struct command elect_command = {
    .name = "elect",
    .summary = "Run, sample, check or draw a leader election on a ring",
    .description = "Runs an election algorithm in a simulator, checks the result, and counts the\n"
                   "messages. It can also sample many runs, search all rings and orders of\n"
                   "delivery for the worst case, or run on real processes.\n",
    .usage = "(ALGORITHM | SET.json) (--ids 3,1,2 | -n N) [OPTION...]",
    .example = "franklin -n 6 --every-ring --every-order --svg worst.svg",
    .run = run,
};
