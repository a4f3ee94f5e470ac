#include "node/failure.h"

#include "node/state.h"

bool node_is_closed(const struct node *node) { return node->is_closed; }

bool node_is_halted(const struct node *node) {
  return node->is_halted || monitor_has_failed(node->monitor);
}

bool node_notice_failure(struct node *node) {
  if (!node_is_halted(node))
    return false;
  node->is_halted = true;
  return true;
}

rondo_status node_check(struct node *node) {
  if (node->is_closed)
    return FAIL(RONDO_INVALID, "the job of this group has been finalized");
  if (!node_is_halted(node))
    return RONDO_OK;
  TRY(monitor_check(node->monitor));
  return FAIL(RONDO_PEER_FAILED, "rank %d called rondo_recover", node->job.rank);
}

rondo_status node_fail(struct node *node, rondo_status status) {
  if (node->is_closed)
    return node_check(node);
  struct pollfd bell = {monitor_failure_bell(node->monitor), POLLIN, 0};
  if (status == RONDO_PEER_FAILED)
    poll_for(&bell, 1, REASON_DELAY);
  else if (status != RONDO_MISMATCH && status != RONDO_TIMEOUT && status != RONDO_ABORTED)
    error_set("rank %d: %s", node->job.rank, rondo_last_error());
  if (status == RONDO_INVALID || status == RONDO_TOO_LARGE)
    status = RONDO_ABORTED; /* those two promise that the job is as it was */
  monitor_fail(node->monitor, status);
  return node_check(node);
}

bool node_failure_is_returned(const struct node *node) { return node->failure_returned; }

void node_set_failure_returned(struct node *node, bool is_returned) {
  node->failure_returned = is_returned;
}
