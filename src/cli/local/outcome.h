/* What a rank's end means for its job, and when the other ranks are made to end. `rondo run` and
 * `rondo launch` both go by this. */
#ifndef RONDO_CLI_LOCAL_OUTCOME_H
#define RONDO_CLI_LOCAL_OUTCOME_H

#include <stdbool.h>
#include <stddef.h>

enum { SECONDS_TO_EXIT = 3 }; /* between a signal to end and SIGKILL */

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
  double due;           /* of the next signal to the ranks; it starts as INFINITY */
};

struct reaction {
  bool restarts_rank;
  const char *message; /* a line for standard error, or empty */
};

/* `who` is such as "rank 2". */
struct reaction outcome_note_end(struct outcome *o, const char *who, int wait_status);

/* For a rank that is out of reach, which can neither report nor be started again. */
void outcome_note_loss(struct outcome *o);

/* The ranks have been sent this signal. Any but SIGUSR1 and SIGUSR2 is to end them. */
void outcome_note_signal(struct outcome *o, int number);

/* The signal to send to all the ranks now, or 0. The caller says whether all that are left have
 * been stopped. */
int outcome_next_signal(struct outcome *o, bool are_all_stopped);

/* As a shell gives it. */
int exit_status(int wait_status);

#endif
