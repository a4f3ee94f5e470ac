/* When a rank fails, the others soon fail too, and their processes often end first. So the culprit
 * is the earliest to fail of the ranks that have not reported the loss of another. */
#include "outcome.h"

#include "cli/cli.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

enum {
  SIGNALLED = 128,
  SECONDS_TO_EXPLAIN = 1,       /* for the others to report a failure in their own words */
  SECONDS_TO_AWAIT_CULPRIT = 5, /* while only ranks that have lost another have ended */
  SECONDS_AFTER_SIGPIPE = 3,
  SECONDS_OF_ONE_FAILURE = 15, /* in which the ranks that cannot recover from it end */
};

#define SECONDS_OF_ONE_SIGNAL 0.1 /* in which it may come twice, as from `timeout` */
#define HEAD_START_OF_CRASH 0.25

int exit_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? SIGNALLED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void policy_read(struct policy *policy, const struct policy_options *options) {
  policy->is_for_user = true;
  if (options->grace && (rondo_parse_time(options->grace, &policy->grace) || policy->grace <= 0))
    cli_exit(EXIT_USAGE, "--grace takes a time above zero, such as 90s, not '%s'", options->grace);
  if (!options->restarts)
    return;
  policy->restarts = (int)cli_number("--restarts", options->restarts, 0, INT32_MAX);
  policy->keep_going = true;
}

bool outcome_is_news(const struct outcome *o, const struct rank_end *end) {
  return o->policy.is_for_user || end->is_lost || WIFSIGNALED(end->wait_status);
}

const char *rank_end_describe(const struct rank_end *end) {
  if (end->is_lost)
    return text_format("%s was lost", end->who);
  if (!WIFSIGNALED(end->wait_status))
    return text_format("%s exited with status %d", end->who, WEXITSTATUS(end->wait_status));
  return text_format("%s was killed by signal %d (%s)", end->who, WTERMSIG(end->wait_status),
                     strsignal(WTERMSIG(end->wait_status)));
}

static const char *line(const char *news, const char *sequel) {
  return text_format("rondo %s: %s%s\n", cli_command->name, news, sequel);
}

static void enter_stage(struct outcome *o, enum stage stage) {
  o->stage = stage;
  o->stage_began = clock_now();
}

/* ---- Blame ---- */

static int status_of(const struct rank_end *end) {
  return end->is_lost ? EXIT_FAILED : exit_status(end->wait_status);
}

/* A rank that loses a peer without telling us tends to exit with 1, and may do so first. So any
 * other status counts as earlier. That holds after Ctrl-C too, since a rank can see its peer go
 * before its own signal comes. */
static double time_of(const struct outcome *o, const struct rank_end *end) {
  const double ages = 1e9;
  if (status_of(end) == EXIT_FAILED)
    return end->at;
  return end->at - (o->policy.keep_going || o->interruption ? ages : HEAD_START_OF_CRASH);
}

/* The user's signal is a cause. The signals with which the job is cleared away are not. */
static bool is_cleared_away(const struct outcome *o, const struct rank_end *end) {
  return !end->is_lost && o->stage >= (o->interruption ? STAGE_KILLED : STAGE_ENDING);
}

static bool is_more_to_blame(const struct outcome *o, const struct rank_end *end) {
  if (o->status == 0)
    return true;
  if (is_cleared_away(o, end)) /* it may only have been slow to exit */
    return end->has_raised && !end->peer_loss && o->culprit.peer_loss;
  if (!end->peer_loss != !o->culprit.peer_loss)
    return o->culprit.peer_loss;
  return time_of(o, end) < time_of(o, &o->culprit);
}

static void note_failure(struct outcome *o, const struct rank_end *end) {
  if (is_more_to_blame(o, end)) {
    o->culprit = *end;
    o->status = status_of(end);
  }
  if (o->stage == STAGE_RUNNING && !o->policy.keep_going)
    enter_stage(o, STAGE_FAILING);
}

bool outcome_has_culprit(const struct outcome *o) {
  return o->status != 0 && !o->policy.keep_going && !o->interruption;
}

/* ---- Ends and restarts ---- */

/* Once a rank has finished, or none is left, there is no job to go back to. */
static bool can_restart(const struct outcome *o) {
  return o->restarts_used < o->policy.restarts && o->stage == STAGE_RUNNING && o->running > 0 &&
         !o->any_succeeded;
}

static struct reaction restart(struct outcome *o, const char *news) {
  o->running++;
  o->restarts_used++;
  return (struct reaction){
      true, .message = line(news, text_format("; starting it again (restart %d of %d)",
                                              o->restarts_used, o->policy.restarts))};
}

/* A recovery needs most of the ranks. Without them, restarted ranks would wait for a job in vain.
 */
static bool is_beyond_recovery(struct outcome *o, const struct rank_end *end) {
  if (!end->peer_loss)
    o->last_cause = *end;
  if (end->peer_loss != PEER_LOSS_UNHANDLED || o->policy.restarts == 0 || o->stage != STAGE_RUNNING)
    return false;
  if (clock_now() > o->unrecovered_since + SECONDS_OF_ONE_FAILURE) {
    o->unrecovered = 0;
    o->unrecovered_since = clock_now();
  }
  return 2 * ++o->unrecovered >= o->ranks;
}

static struct reaction abandon_restarts(struct outcome *o, const struct rank_end *end) {
  o->policy.keep_going = false;
  note_failure(o, end);
  if (o->last_cause.who && clock_now() < o->last_cause.at + SECONDS_OF_ONE_FAILURE) {
    o->last_cause.was_restarted = true;
    note_failure(o, &o->last_cause);
  }
  return (struct reaction){.message = line("the program does not recover from the loss of a rank",
                                           ", so restarts cannot help it")};
}

static struct reaction react_to_failure(struct outcome *o, const struct rank_end *end) {
  if (is_beyond_recovery(o, end))
    return abandon_restarts(o, end);
  if (can_restart(o) && !end->is_lost)
    return restart(o, rank_end_describe(end));
  if (can_restart(o)) {
    o->absent++;
    o->absentee = *end;
    return (struct reaction){true, .message = line(rank_end_describe(end),
                                                   "; it starts again once its machine is back")};
  }
  note_failure(o, end);
  bool is_news = o->policy.keep_going && !o->interruption && outcome_is_news(o, end);
  const char *sequel = o->policy.restarts ? "; it is not started again" : "";
  return (struct reaction){.message = is_news ? line(rank_end_describe(end), sequel) : ""};
}

struct reaction outcome_note_end(struct outcome *o, struct rank_end end) {
  o->running--;
  o->any_succeeded |= status_of(&end) == 0;
  struct reaction reaction =
      status_of(&end) ? react_to_failure(o, &end) : (struct reaction){.message = ""};
  if (o->running == 0 && o->absent > 0)
    note_failure(o, &o->absentee);
  return reaction;
}

struct reaction outcome_note_return(struct outcome *o, const char *who) {
  if (!can_restart(o))
    return (struct reaction){.message = ""};
  o->absent--;
  return restart(o, text_format("%s has its machine back", who));
}

/* ---- Signals and time ---- */

int outcome_note_signal(struct outcome *o, int number) {
  if (number == SIGUSR1 || number == SIGUSR2)
    return number;
  bool has_ended_reader = o->stage == STAGE_ENDING && o->interruption == SIGPIPE; /* such as tee */
  if (o->stage < STAGE_ENDING || has_ended_reader) {
    o->interruption = o->status == 0 || has_ended_reader ? number : 0;
    enter_stage(o, number == SIGKILL ? STAGE_KILLED : STAGE_ENDING);
    return number;
  }
  if (number != SIGKILL && clock_now() < o->stage_began + SECONDS_OF_ONE_SIGNAL)
    return 0;
  if (number != SIGINT && number != SIGKILL)
    return number;
  enter_stage(o, STAGE_KILLED);
  return SIGKILL;
}

double outcome_grace(const struct outcome *o) {
  if (o->interruption == SIGPIPE)
    return SECONDS_AFTER_SIGPIPE;
  return o->policy.grace > 0 ? o->policy.grace : SECONDS_OF_GRACE;
}

double outcome_grace_ends(const struct outcome *o) {
  return o->stage_began + (o->stage == STAGE_ENDING ? outcome_grace(o) : 0);
}

void outcome_note_pause(struct outcome *o, double seconds) {
  o->stage_began += seconds;
  o->stopped_since = 0;
}

/* Only ranks that do not end at once need a word on their time. */
static double notice_due(const struct outcome *o) {
  if (o->stage != STAGE_ENDING || o->has_told_of_grace || o->interruption == SIGPIPE ||
      !o->policy.is_for_user)
    return INFINITY;
  return o->stage_began + (o->interruption ? SECONDS_OF_ONE_SIGNAL : SECONDS_TO_EXPLAIN);
}

/* Stopped ranks that the others have finished without would keep the job open. They get a moment
 * first, since the terminal may be about to stop this process too. */
static double stopped_due(const struct outcome *o) {
  bool are_left_behind = o->stage == STAGE_RUNNING ? o->policy.keep_going && o->any_succeeded
                                                   : o->stage == STAGE_ENDING;
  return are_left_behind && o->stopped_since ? o->stopped_since + SECONDS_TO_EXPLAIN : INFINITY;
}

static double stage_due(const struct outcome *o) {
  if (o->stage == STAGE_FAILING)
    return o->stage_began + (o->culprit.peer_loss ? SECONDS_TO_AWAIT_CULPRIT : SECONDS_TO_EXPLAIN);
  return o->stage == STAGE_ENDING ? outcome_grace_ends(o) : INFINITY;
}

double outcome_due(const struct outcome *o) {
  return fmin(notice_due(o), fmin(stopped_due(o), stage_due(o)));
}

static const char *tell_of_grace(struct outcome *o) {
  o->has_told_of_grace = true;
  if (o->interruption)
    return line(text_format("the ranks have %g s to end", outcome_grace(o)),
                "; another Ctrl-C kills them at once");
  return line(
      rank_end_describe(&o->culprit),
      text_format("; the others have %g s to end, or Ctrl-C kills them at once", outcome_grace(o)));
}

static struct reaction kill_ranks(struct outcome *o, bool is_news) {
  enter_stage(o, STAGE_KILLED);
  const char *news =
      text_format("killing the ranks that are still running after %g s", outcome_grace(o));
  return (struct reaction){.signal = SIGKILL,
                           .message = is_news ? line(news, "; --grace gives them longer") : ""};
}

struct reaction outcome_tick(struct outcome *o, bool are_all_stopped) {
  double now = clock_now();
  if (!are_all_stopped || !o->stopped_since)
    o->stopped_since = are_all_stopped ? now : 0;
  if (o->running == 0 || now < outcome_due(o))
    return (struct reaction){.message = ""};
  if (now >= notice_due(o))
    return (struct reaction){.message = tell_of_grace(o)};
  if (o->stage != STAGE_FAILING)
    return kill_ranks(o, o->has_told_of_grace && now >= stage_due(o));
  enter_stage(o, STAGE_ENDING);
  return (struct reaction){.signal = SIGTERM, .message = ""};
}
