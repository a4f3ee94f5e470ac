/* The results of elections and evaluations, for people and as JSON. */
#include "rings.h"

#include <inttypes.h>
#include <math.h>

static size_t nodes_of(const struct election_report *report) {
  return report->summary ? report->summary->nodes : report->outcome->nodes;
}

static double own_bound(const struct election_report *report) {
  const rondo_protocol *protocol = report->election->protocol;
  return protocol->bound ? floor(protocol->bound(nodes_of(report))) : NAN;
}

/* With a stated number of contenders, some of the work that the bound counts is done already. */
static bool has_lower_bound(const struct election_report *report) {
  size_t contenders = report->election->contenders;
  return contenders == 0 || contenders == nodes_of(report);
}

static rondo_ring_bound lower_bound(const struct election_report *report) {
  rondo_ring_bound bound = {.size = sizeof bound};
  cli_check(rondo_ring_bound_for(report->election->protocol, nodes_of(report),
                                 report->election->epsilon, &bound));
  return bound;
}

static double predicted_failures(const struct election_report *report) {
  const rondo_election *election = report->election;
  return election->epsilon > 0
             ? election->protocol->deadlock_chance(nodes_of(report), election->epsilon)
             : 0;
}

static uint64_t failures(const rondo_summary *summary) {
  return summary->deadlocks + summary->faults;
}

static double search_mean(const rondo_search *search) {
  return (double)search->total_messages / (double)search->cases;
}

static const char *verdict_name(rondo_verdict verdict) {
  return (const char *[]){"solved", "deadlock", "wrong", "endless", "over-bound"}[verdict];
}

static void print_outcome(const rondo_outcome *outcome, const rondo_election *election) {
  if (outcome->verdict)
    printf("FAILED       %s: %s\n", verdict_name(outcome->verdict), outcome->fault);
  else if (election->goal)
    printf("goal         %c, reached\n", 'A' + __builtin_ctz(election->goal));
  if (outcome->has_answer)
    printf("answer       %" PRIu64 "\n", outcome->answer);
  if (outcome->has_leader)
    printf("leader       %" PRIu64 "\n", outcome->leader);
  if (outcome->has_elected && outcome->elected != outcome->leader)
    printf("found by     %" PRIu64 "\n", outcome->elected);
  if (election->protocol->anonymous)
    printf("contenders   %zu\n", outcome->contenders);
  printf("messages     %" PRIu64, outcome->messages);
  if (outcome->announcement)
    printf(", and %" PRIu64 " to announce", outcome->announcement);
  printf("\nbits         %" PRIu64 "\ntime         %" PRIu64 "\n", outcome->bits, outcome->time);
  if (outcome->seconds > 0)
    printf("wall clock   %s, on real processes\n", cli_time(outcome->seconds).text);
}

static void print_summary(const struct election_report *report) {
  const rondo_summary *s = report->summary;
  double nodes = (double)s->nodes;
  printf("runs         %" PRIu64 "\n", s->runs);
  if (failures(s) < s->runs) {
    printf("messages     %.2f +- %.2f, from %" PRIu64 " to %" PRIu64 "\n", s->mean_messages,
           s->standard_error, s->least_messages, s->most_messages);
    if (s->nodes > 1)
      printf("             = %.3f n = %.3f n log n\n", s->mean_messages / nodes,
             s->mean_messages / (nodes * log2(nodes)));
    printf("bits         %.1f\ntime         %.1f\n", s->mean_bits, s->mean_time);
  }
  if (failures(s))
    printf("failures     %" PRIu64 " deadlocks and %" PRIu64
           " other faults, the first with --seed %" PRIu64 "\n",
           s->deadlocks, s->faults, s->first_failed_seed);
  if (failures(s) || report->election->epsilon > 0)
    printf("error rate   %.4g, 95%% interval %.4g to %.4g; predicted %.4g\n",
           (double)failures(s) / (double)s->runs, s->failure_low, s->failure_high,
           predicted_failures(report));
}

static void print_search(const struct election_report *report) {
  const rondo_search *search = report->search;
  printf("searched     %" PRIu64 " case%s", search->cases, search->cases == 1 ? "" : "s");
  if (search->states)
    printf(" in every order, through %" PRIu64 " states", search->states);
  if (report->outcome->verdict)
    printf("\n\nThe first fault:\n");
  else
    printf(": no fault\nmean         %.6f messages%s\n\nThe worst case:\n", search_mean(search),
           search->states ? ", each case in its worst order" : "");
}

static void print_bounds(const struct election_report *report) {
  const rondo_protocol *protocol = report->election->protocol;
  if (protocol->bound)
    printf("own bound    %.0f = %s, %s\n", own_bound(report), protocol->bound_text,
           protocol->bound_is_proved ? "proved" : "observed only");
  else if (protocol->bound_text)
    printf("own bound    %s\n", protocol->bound_text);
  if (!has_lower_bound(report))
    return;
  rondo_ring_bound bound = lower_bound(report);
  if (isnan(bound.messages))
    printf("lower bound  %s (%s)\n", bound.formula, bound.claim);
  else
    printf("lower bound  %.1f = %s (%s)\n", bound.messages, bound.formula, bound.claim);
}

void report_print(const struct election_report *report) {
  const rondo_protocol *protocol = report->election->protocol;
  printf("algorithm    %s%s (%s)\nnodes        %zu\n", protocol->name,
         report->election->time_n ? " in time n" : "", rings_model(protocol), nodes_of(report));
  if (report->search)
    print_search(report);
  if (report->summary)
    print_summary(report);
  else
    print_outcome(report->outcome, report->election);
  print_bounds(report);
  if (report->replay)
    printf("replay       %s --trace\n", report->replay);
}

static json_t *integer_if(bool present, uint64_t value) {
  return present ? json_integer((json_int_t)value) : json_null();
}

static json_t *integer(uint64_t value) { return integer_if(true, value); }

static json_t *outcome_json(const rondo_outcome *o) {
  return json_pack(
      "{s:s,s:s?,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o}", "verdict", verdict_name(o->verdict),
      "fault", o->verdict ? o->fault : NULL, "leader", integer_if(o->has_leader, o->leader),
      "elected", integer_if(o->has_elected, o->elected), "answer",
      integer_if(o->has_answer, o->answer), "contenders", integer(o->contenders), "messages",
      integer(o->messages), "announcement", integer(o->announcement), "bits", integer(o->bits),
      "time", integer(o->time), "wall_time_s", rings_real(o->seconds > 0 ? o->seconds : NAN));
}

static json_t *summary_json(const struct election_report *report) {
  const rondo_summary *s = report->summary;
  bool any = failures(s) < s->runs;
  return json_pack(
      "{s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:f,s:[ff],s:f}", "runs", integer(s->runs),
      "mean_messages", rings_real(any ? s->mean_messages : NAN), "standard_error",
      rings_real(any ? s->standard_error : NAN), "least_messages",
      integer_if(any, s->least_messages), "most_messages", integer_if(any, s->most_messages),
      "mean_bits", rings_real(any ? s->mean_bits : NAN), "mean_time",
      rings_real(any ? s->mean_time : NAN), "deadlocks", integer(s->deadlocks), "faults",
      integer(s->faults), "first_failed_seed", integer_if(failures(s), s->first_failed_seed),
      "error_rate", (double)failures(s) / (double)s->runs, "error_interval", s->failure_low,
      s->failure_high, "predicted_error_rate", predicted_failures(report));
}

static json_t *search_json(const struct election_report *report) {
  const rondo_search *search = report->search;
  json_t *ids = json_array();
  for (size_t i = 0; i < report->election->nodes; i++)
    json_array_append_new(ids, integer(report->election->ids[i]));
  return json_pack("{s:o,s:o,s:o,s:f,s:o,s:s}", "cases", integer(search->cases), "states",
                   integer(search->states), "total_messages", integer(search->total_messages),
                   "mean_messages", search_mean(search), "ids", ids, "replay", report->replay);
}

json_t *report_json(const struct election_report *report) {
  const rondo_protocol *protocol = report->election->protocol;
  json_t *object = json_pack(
      "{s:s,s:o,s:o,s:b,s:o}", "algorithm", protocol->name, "nodes", integer(nodes_of(report)),
      "bound", rings_real(own_bound(report)), "bound_is_proved", protocol->bound_is_proved,
      "lower_bound", rings_real(has_lower_bound(report) ? lower_bound(report).messages : NAN));
  if (json_object_update_new(object, report->summary ? summary_json(report)
                                                     : outcome_json(report->outcome)) ||
      (report->search && json_object_update_new(object, search_json(report))))
    return NULL;
  return object;
}
