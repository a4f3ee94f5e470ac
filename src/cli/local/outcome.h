/* What a rank's end means for its job: who is to blame, who is started again, and when the other
 * ranks are made to end. `rondo run` and `rondo launch` both go by this. */
#ifndef RONDO_CLI_LOCAL_OUTCOME_H
#define RONDO_CLI_LOCAL_OUTCOME_H

#include "base/peer_loss.h"

#include <stdbool.h>
#include <stddef.h>

enum { SECONDS_OF_GRACE = 30 }; /* between a signal to end and SIGKILL, as under torchrun */

/* What to do when a rank fails. */
struct policy {
  int keep_going;
  int restarts;     /* in the whole job */
  bool is_for_user; /* whose program does not say why it exits, as rondo's own ranks do */
  double grace;     /* or 0 for the default */
};

/* The options' values, or NULL. */
struct policy_options {
  const char *restarts, *grace;
};

#define CLI_POLICY(policy, o)                                                                    \
  CLI_FLAG("keep-going", &(policy)->keep_going, "keep the other ranks running when one fails"),  \
      CLI_TEXT("restarts", 0, &(o)->restarts, "N",                                               \
               "keep going, and restart failed ranks so that they can rejoin, up to N times in " \
               "the whole job (default: 0)"),                                                    \
      CLI_TEXT(                                                                                  \
          "grace", 0, &(o)->grace, "TIME",                                                       \
          "how long ranks have to exit after a signal, before they are killed (default: 30s)")

/* Completes the policy for a user's program, or exits. */
void policy_read(struct policy *policy, const struct policy_options *options);

struct rank_end {
  int index;                /* the caller's own number for the rank */
  const char *who;          /* such as "rank 2" */
  int wait_status;          /* unless it is lost */
  bool is_lost;             /* with its machine's agent */
  enum peer_loss peer_loss; /* if any, its failure follows from another */
  bool was_restarted;
  bool has_raised; /* it has printed an exception */
  double at;       /* the first sign of its failure */
};

enum stage { STAGE_RUNNING, STAGE_FAILING, STAGE_ENDING, STAGE_KILLED };

struct outcome {
  struct policy policy;
  int ranks;
  int running, absent; /* the latter wait for their machines to come back */
  int restarts_used;
  int status;
  bool any_succeeded;
  struct rank_end culprit; /* if the status is not 0 */
  struct rank_end absentee;

  /* Under --restarts: the last rank to fail by itself, and how many could not go on without it. */
  struct rank_end last_cause;
  int unrecovered;
  double unrecovered_since;

  enum stage stage;
  double stage_began;
  double stopped_since; /* while all that are left have been stopped; else 0 */
  int interruption;     /* the signal that told it to end before any rank had failed; or 0 */
  bool has_told_of_grace;
};

struct reaction {
  bool restarts_rank;
  int signal;          /* for all the ranks; or 0 */
  const char *message; /* a line for standard error, or empty */
};

/* With `restarts_rank`, a lost rank waits for outcome_note_return. */
struct reaction outcome_note_end(struct outcome *o, struct rank_end end);

/* For a rank that waits for its machine, which is back. */
struct reaction outcome_note_return(struct outcome *o, const char *who);

/* The command has got this signal. Any but SIGUSR1 and SIGUSR2 is to end the ranks. Returns the one
 * that they should get, or 0. */
int outcome_note_signal(struct outcome *o, int number);

/* What time has brought. The caller says whether all the ranks that are left have been stopped. */
struct reaction outcome_tick(struct outcome *o, bool are_all_stopped);

/* The command has been stopped for so long, and the ranks with it. */
void outcome_note_pause(struct outcome *o, double seconds);

double outcome_grace(const struct outcome *o);

/* Once the ranks have been told to end: when they are killed, or were. */
double outcome_grace_ends(const struct outcome *o);

/* When outcome_tick is next due; or INFINITY. */
double outcome_due(const struct outcome *o);

/* Whether a failure is ending the job, and has yet to be reported. */
bool outcome_has_culprit(const struct outcome *o);

bool outcome_is_news(const struct outcome *o, const struct rank_end *end);

/* Such as "rank 2 exited with status 1". */
const char *rank_end_describe(const struct rank_end *end);

/* As a shell gives it. */
int exit_status(int wait_status);

#endif
