/* The wait of a rank that rejoins a running job. */
#include "join/connect/wrong_machine.h"
#include "node/reconnect.h"
#include "node/state.h"

static bool is_settled(struct control *control, const void *failure) {
  return !control->membership.newcomer || control->admission.job_has_ended ||
         ((const struct dial_failure *)failure)->status != RONDO_OK;
}

static rondo_status explain(const struct job *job, const struct control *control,
                            const struct dial_failure *failure) {
  if (control->admission.job_has_ended)
    return FAIL(RONDO_EXCLUDED, "rank %d cannot rejoin: the job ended without calling rondo_grow",
                job->rank);
  if (failure->status != RONDO_OK)
    return FAIL(failure->status, "rank %d cannot rejoin: %s", job->rank, failure->text);
  if (admission_is_near_job(&control->admission))
    return FAIL(RONDO_TIMEOUT,
                "rank %d cannot rejoin: the job is running, but has not called rondo_grow for "
                "%g s; RONDO_CONNECT_TIMEOUT allows more time",
                job->rank, job->connect_plan.timeout);
  return FAIL(RONDO_TIMEOUT,
              "rank %d cannot rejoin: in %g s (RONDO_CONNECT_TIMEOUT), it found no running job "
              "that lacks it (%s)",
              job->rank, job->connect_plan.timeout,
              *failure->text ? failure->text : "its neighbours are waiting to rejoin too");
}

rondo_status node_await_admission(struct node *node, const struct membership **first) {
  SCOPED_POOL(pool);
  if (node->job.connect_plan.cable_count == 0)
    return FAIL(RONDO_INVALID, "a job of one rank cannot be rejoined; unset RONDO_REJOIN");
  TRY(wrong_machine_check(&pool, &node->job.connect_plan, &(struct connect_plan){0}));
  TRY(monitor_open_connector(node->monitor, &node->job));
  monitor_admit_returns(node->monitor, true);
  struct control *control = monitor_lock(node->monitor);
  const struct dial_failure *failure = &monitor_reconnect(node->monitor)->failure;
  rondo_status status = monitor_await(node->monitor, is_settled, failure);
  if (control->membership.newcomer && (status == RONDO_OK || status == RONDO_TIMEOUT))
    status = explain(&node->job, control, failure);
  *first = &control->membership;
  monitor_unlock(node->monitor);
  if (status == RONDO_OK)
    node_catch_up(node, *first);
  return status;
}
