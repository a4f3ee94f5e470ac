#include "outcome.h"

#include "cli/cli.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

enum {
  SIGNALLED = 128,
  SECONDS_TO_EXPLAIN = 1, /* for the others to report a failure in their own words */
};

int exit_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? SIGNALLED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void policy_read_restarts(struct policy *policy, const char *restarts) {
  if (!restarts)
    return;
  policy->restarts = (int)cli_number("--restarts", restarts, 0, INT32_MAX);
  policy->keep_going = true;
}

static const char *describe(const char *who, int wait_status, const char *sequel) {
  const char *how = WIFSIGNALED(wait_status)
                        ? text_format("was killed by signal %d (%s)", WTERMSIG(wait_status),
                                      strsignal(WTERMSIG(wait_status)))
                        : text_format("exited with status %d", WEXITSTATUS(wait_status));
  return text_format("rondo %s: %s %s%s\n", cli_command->name, who, how, sequel);
}

/* Once a rank has finished, or none is left, there is no job to go back to. */
static bool can_restart(const struct outcome *o) {
  return o->restarts_used < o->policy.restarts && o->stage == STAGE_RUNNING && o->running > 1 &&
         !o->any_succeeded;
}

static struct reaction restart(struct outcome *o, const char *who, int wait_status) {
  const char *sequel =
      text_format("; starting it again (restart %d of %d)", ++o->restarts_used, o->policy.restarts);
  return (struct reaction){true, describe(who, wait_status, sequel)};
}

/* The user's signal is a cause. The signals with which the job is cleared away are not. */
static bool is_cleared_away(const struct outcome *o, int status) {
  return o->stage == STAGE_ENDING && (!o->was_interrupted || status == SIGNALLED + SIGKILL);
}

/* Ranks that lose a peer tend to exit with 1, and may do so first, so any other status wins. That
 * holds after Ctrl-C too, since a rank can see its peer go before its own signal comes. */
static bool is_cause(const struct outcome *o, int status) {
  if (o->status == 0)
    return true;
  return o->status == EXIT_FAILED && status != EXIT_FAILED && !is_cleared_away(o, status);
}

static void note_failure(struct outcome *o, int status) {
  o->running--;
  if (is_cause(o, status))
    o->status = status;
  if (o->stage != STAGE_RUNNING || o->policy.keep_going)
    return;
  o->stage = STAGE_FAILING;
  o->due = clock_now() + SECONDS_TO_EXPLAIN;
}

struct reaction outcome_note_end(struct outcome *o, const char *who, int wait_status) {
  int status = exit_status(wait_status);
  if (status == 0) {
    o->running--;
    o->any_succeeded = true;
    return (struct reaction){false, ""};
  }
  if (can_restart(o))
    return restart(o, who, wait_status);
  bool is_news = WIFSIGNALED(wait_status) || (is_cause(o, status) && cli_command->runs_program);
  note_failure(o, status);
  const char *sequel = o->policy.restarts ? "; it is not started again" : "";
  return (struct reaction){
      false, is_news && o->stage != STAGE_ENDING ? describe(who, wait_status, sequel) : ""};
}

void outcome_note_loss(struct outcome *o) { note_failure(o, EXIT_FAILED); }

void outcome_note_signal(struct outcome *o, int number) {
  if (number == SIGUSR1 || number == SIGUSR2 || o->stage == STAGE_ENDING)
    return;
  o->was_interrupted = o->status == 0;
  o->stage = STAGE_ENDING;
  o->due = clock_now() + SECONDS_TO_EXIT;
}

/* Stopped ranks that the others have finished without would keep the job open for ever. They get a
 * moment first, since the terminal may be about to stop this process too. */
int outcome_next_signal(struct outcome *o, bool are_all_stopped) {
  bool are_left_behind = o->policy.keep_going && o->any_succeeded && are_all_stopped;
  if (o->stage == STAGE_RUNNING)
    o->due = are_left_behind ? fmin(o->due, clock_now() + SECONDS_TO_EXPLAIN) : INFINITY;
  if (clock_now() < o->due)
    return 0;
  o->due = INFINITY;
  if (o->stage != STAGE_FAILING)
    return SIGKILL;
  outcome_note_signal(o, SIGTERM);
  return SIGTERM;
}
