/* What the commands for ring algorithms share. */
#ifndef RONDO_CLI_RINGS_RINGS_H
#define RONDO_CLI_RINGS_RINGS_H

#include "cli/cli.h"

#include <rondo/election.h>
#include <rondo/message_set.h>

/* How to run an election or an evaluation, as typed. */
struct run_options {
  const char *nodes, *seed, *starters, *schedule, *order, *coins, *contenders, *epsilon;
  const char *runs, *svg, *topology;
  int every_ring, every_order, processes, trace;
};

/* The options above, except --every-ring, as a table to include in a command's own. */
struct poptOption run_options_table(struct run_options *options);

/* Completes a description that has its protocol, runs it as the options say, and prints the result.
 * `name` is the algorithm as it was typed. Returns the exit status. */
int run_and_report(rondo_election election, const struct run_options *options, const char *name);

/* The three kinds of report. */
struct election_report {
  const rondo_election *election;
  const rondo_outcome *outcome; /* of the one run, or of a search's worst */
  const rondo_summary *summary;
  const rondo_search *search;
  const char *replay; /* a command for the search's worst run */
};
void report_print(const struct election_report *report);
json_t *report_json(const struct election_report *report);

/* These give the default for NULL. */
size_t rings_nodes(const char *text);
uint64_t rings_seed(const char *text);
double rings_epsilon(const char *text);

/* Whether an algorithm's name is really the path of a message set. */
bool rings_names_file(const char *name);

const char *rings_model(const rondo_protocol *protocol);

/* The set's messages, as lists in JSON, or in lines for people. */
json_t *rings_set_json(const rondo_message_set *set);
void rings_print_set(const rondo_message_set *set);

/* Null for NaN. */
json_t *rings_real(double value);

#endif
