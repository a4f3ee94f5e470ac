/* What a rank's end means for its job. `rondo run` and `rondo launch` both go by this. */
#ifndef RONDO_CLI_LOCAL_OUTCOME_H
#define RONDO_CLI_LOCAL_OUTCOME_H

#include <stdbool.h>
#include <stddef.h>

enum {
  SECONDS_TO_EXPLAIN = 1, /* for the others to report a failure in their own words */
  SECONDS_TO_EXIT = 3,    /* between a signal to end and SIGKILL */
};

/* What to do when a rank fails. */
struct policy {
  int keep_going;
  int restarts; /* in the whole job */
};

#define CLI_POLICY(policy, restarts)                                                     \
  CLI_FLAG("keep-going", &(policy)->keep_going, "spare the other ranks when one fails"), \
      CLI_TEXT("restarts", 0, restarts, "N", "also start a failed rank again, N times in all")

/* Completes a policy from the value of --restarts, or NULL. */
void policy_read_restarts(struct policy *policy, const char *restarts);

enum stage { STAGE_RUNNING, STAGE_FAILING, STAGE_ENDING };

struct outcome {
  struct policy policy;
  int running;
  int restarts_used;
  int status;
  bool any_succeeded;
  enum stage stage;
  bool was_interrupted; /* told to end before any rank had failed */
};

struct reaction {
  enum {
    CARRY_ON,
    RESTART_RANK,
    END_OTHERS, /* after SECONDS_TO_EXPLAIN */
  } action;
  const char *message; /* a line for standard error, or empty */
};

/* `who` is such as "rank 2". */
struct reaction outcome_note_end(struct outcome *o, const char *who, int wait_status);

/* The ranks have been sent a signal to end. */
void outcome_begin_ending(struct outcome *o);

/* For a rank that is out of reach, which can neither report nor be started again. */
struct reaction outcome_note_loss(struct outcome *o);

/* As a shell gives it. */
int exit_status(int wait_status);

#endif
