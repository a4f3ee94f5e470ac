#include "outcome.h"

#include "cli/cli.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

enum { SIGNALLED = 128 };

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
  return (struct reaction){RESTART_RANK, describe(who, wait_status, sequel)};
}

void outcome_begin_ending(struct outcome *o) {
  if (o->stage != STAGE_ENDING)
    o->was_interrupted = o->status == 0;
  o->stage = STAGE_ENDING;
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

static struct reaction note_failure(struct outcome *o, int status) {
  o->running--;
  if (is_cause(o, status))
    o->status = status;
  if (o->stage != STAGE_RUNNING || o->policy.keep_going)
    return (struct reaction){CARRY_ON, ""};
  o->stage = STAGE_FAILING;
  return (struct reaction){END_OTHERS, ""};
}

struct reaction outcome_note_end(struct outcome *o, const char *who, int wait_status) {
  int status = exit_status(wait_status);
  if (status == 0) {
    o->running--;
    o->any_succeeded = true;
    return (struct reaction){CARRY_ON, ""};
  }
  if (can_restart(o))
    return restart(o, who, wait_status);
  bool is_news = WIFSIGNALED(wait_status) || (is_cause(o, status) && cli_command->runs_program);
  struct reaction reaction = note_failure(o, status);
  if (is_news && o->stage != STAGE_ENDING)
    reaction.message =
        describe(who, wait_status, o->policy.restarts ? "; it is not started again" : "");
  return reaction;
}

struct reaction outcome_note_loss(struct outcome *o) {
  return note_failure(o, EXIT_FAILED);
}
