/* The life of a request, and the calls that wait for one. */
#include "comm/request.h"

#include "base/float_mode.h"

rondo_status request_new(rondo_comm *comm, rondo_request **request) {
  TRY(comm_check(comm));
  rondo_request *r = comm->spare_requests;
  if (r) {
    comm->spare_requests = r->next_spare;
  } else {
    r = pool_alloc(&comm->pool, 1, sizeof *r + (comm_most_ranks(comm) + 1) * sizeof *r->starts);
    if (!r)
      return FAIL_NO_MEMORY();
    r->comm = comm;
    r->next = comm->requests;
    comm->requests = r;
  }
  r->generation = comm->node->generation;
  *request = r;
  return RONDO_OK;
}

void request_recycle(rondo_request *request) {
  if (!request->is_message)
    collective_release(&request->collective);
  request->next_spare = request->comm->spare_requests;
  request->comm->spare_requests = request;
}

void requests_release_all(rondo_comm *comm) {
  for (rondo_request *r = comm->requests; r; r = r->next)
    if (!r->is_message)
      collective_release(&r->collective);
}

/* ---- How a request ends ---- */

static bool has_run_its_course(const rondo_request *r) {
  return r->is_message ? message_op_has_ended(&r->op) : r->task.is_done;
}

/* The node has let go of it. */
static bool is_abandoned(const rondo_request *r) {
  const struct node *node = r->comm->node;
  return node->is_halted || node->is_closed || node->generation != r->generation;
}

static bool has_ended(const rondo_request *r) { return has_run_its_course(r) || is_abandoned(r); }

static bool is_hopeless(const rondo_request *r, bool waits) {
  return r->is_message && message_op_is_hopeless(r->comm, &r->op, waits);
}

static rondo_status status_of(rondo_request *r) {
  if (!has_run_its_course(r) && r->comm->node->generation != r->generation)
    return FAIL(RONDO_PEER_FAILED, "the request was still unfinished at a recovery");
  if (!has_run_its_course(r) && is_abandoned(r))
    return node_check(r->comm->node);
  return r->is_message ? message_op_conclude(r->comm, &r->op, r->arrival) : RONDO_OK;
}

static rondo_status conclude(rondo_request *request) {
  rondo_status status = status_of(request);
  request_recycle(request);
  return status;
}

static bool wait_is_over(void *request) { return has_ended(request) || is_hopeless(request, true); }
static bool test_is_over(void *request) {
  return has_ended(request) || is_hopeless(request, false);
}
static bool poll_is_over(void *request) {
  const rondo_request *r = request;
  return has_ended(r) || (r->is_message && r->op.endpoint->has_left && !r->op.outlasts_leaving);
}

void request_set_off(rondo_request *request) {
  struct node *node = request->comm->node;
  if (!request->is_message)
    atomic_store_explicit(&node->starter, thread_identity(), memory_order_relaxed);
  /* A thread of the node's own is there so that the caller can get on with its work. */
  int rounds = node->background.runs_tasks ? 1 : ROUNDS_A_TEST;
  node_try(node,
           &(struct wait){
               .is_over = test_is_over, .subject = request, .needs_relay = request->is_message},
           rounds);
}

/* A wait that fails has halted the node, so the request has ended either way. */
rondo_status request_finish(rondo_request *request, bool has_spun) {
  rondo_status status = RONDO_OK;
  if (!wait_is_over(request))
    status = comm_wait(request->comm, (struct wait){.is_over = wait_is_over,
                                                    .subject = request,
                                                    .needs_relay = request->is_message,
                                                    .has_spun = has_spun});
  if (status == RONDO_OK)
    return conclude(request);
  request_recycle(request);
  return status;
}

rondo_status rondo_wait(rondo_request **request) {
  DEFAULT_FLOAT_MODE();
  if (!request)
    return FAIL(RONDO_INVALID, "rondo_wait needs the address of a request");
  rondo_request *r = *request;
  if (!r)
    return RONDO_OK;
  *request = NULL;
  rondo_comm *comm = r->comm;
  node_enter(comm->node);
  return comm_leave(comm, request_finish(r, false));
}

static rondo_status conclude_if_over(const char *call, bool (*is_over)(void *request),
                                     rondo_request **request, int *done) {
  DEFAULT_FLOAT_MODE();
  if (!request || !done)
    return FAIL(RONDO_INVALID, "%s needs the addresses of a request and of a flag", call);
  rondo_request *r = *request;
  *done = true;
  if (!r)
    return RONDO_OK;
  rondo_comm *comm = r->comm;
  node_enter(comm->node);
  if (!is_over(r))
    node_try(comm->node,
             &(struct wait){.is_over = is_over, .subject = r, .needs_relay = r->is_message},
             ROUNDS_A_TEST);
  *done = is_over(r);
  if (!*done)
    return comm_leave(comm, RONDO_OK);
  *request = NULL;
  return comm_leave(comm, conclude(r));
}

rondo_status rondo_test(rondo_request **request, int *done) {
  return conclude_if_over(__func__, test_is_over, request, done);
}

rondo_status rondo_poll(rondo_request **request, int *done) {
  return conclude_if_over(__func__, poll_is_over, request, done);
}

/* ---- Any of several ---- */

struct choice {
  rondo_request **requests;
  int count;
};

/* The first request that has ended; or the first of all, if all are hopeless; or -1. */
static int choose(const struct choice *choice) {
  int first = -1;
  bool has_hope = false;
  for (int i = 0; i < choice->count; i++) {
    const rondo_request *r = choice->requests[i];
    if (r && has_ended(r))
      return i;
    if (r && first < 0)
      first = i;
    has_hope = has_hope || (r && !is_hopeless(r, true));
  }
  return has_hope ? -1 : first;
}

static bool has_choice(void *choice) { return choose(choice) >= 0; }

rondo_status rondo_wait_any(rondo_request **requests, int count, int *index) {
  DEFAULT_FLOAT_MODE();
  NEED(index);
  *index = -1;
  if (count < 0 || (count > 0 && !requests))
    return FAIL(RONDO_INVALID, "rondo_wait_any needs an array of 0 or more requests");
  rondo_comm *comm = NULL;
  bool any_message = false;
  for (int i = count - 1; i >= 0; i--) {
    if (!requests[i])
      continue;
    if (comm && comm->node != requests[i]->comm->node)
      return FAIL(RONDO_INVALID, "rondo_wait_any needs requests of one job");
    comm = requests[i]->comm;
    any_message |= requests[i]->is_message;
  }
  if (!comm)
    return RONDO_OK;

  struct choice choice = {requests, count};
  node_enter(comm->node);
  if (!has_choice(&choice))
    comm_wait(comm, (struct wait){.is_over = has_choice,
                                  .subject = &choice,
                                  .needs_relay = any_message}); /* a failure ends them all */
  *index = choose(&choice);
  rondo_request *chosen = requests[*index];
  requests[*index] = NULL;
  return comm_leave(comm, conclude(chosen));
}
