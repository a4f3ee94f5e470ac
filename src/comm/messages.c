/* Messages between any two ranks of a communicator. The protocol is in protocol/relay/messaging.c.
 */
#include "comm/messages.h"

#include "base/float_mode.h"

_Static_assert((int)RONDO_ANY_RANK == (int)MESSAGING_ANY &&
                   (int)RONDO_ANY_TAG == (int)MESSAGING_ANY,
               "wildcards pass as they are");

enum direction { SENDS, RECEIVES };

struct party {
  int rank, tag;
};

static inline rondo_status address(rondo_comm *comm, const char *call, enum direction direction,
                                   struct iovec buffer, struct party party, struct message_op *op) {
  if (!comm || (!buffer.iov_base && buffer.iov_len > 0))
    return FAIL(RONDO_INVALID, "%s: the %s is NULL", call, comm ? "buffer" : "communicator");
  TRY(comm_require_relay(comm, call));
  bool any_rank = direction == RECEIVES && party.rank == RONDO_ANY_RANK;
  bool any_tag = direction == RECEIVES && party.tag == RONDO_ANY_TAG;
  if (!any_rank && (party.rank < 0 || party.rank >= rondo_size(comm)))
    return FAIL(RONDO_INVALID, "%s: there is no rank %d among %d", call, party.rank,
                rondo_size(comm));
  if (!any_tag && party.tag < 0)
    return FAIL(RONDO_INVALID, "%s: the tag %d is negative", call, party.tag);
  if (direction == SENDS && buffer.iov_len > CALL_MAX_BYTES)
    return FAIL(RONDO_TOO_LARGE, "%s: a message has at most %zu bytes", call, CALL_MAX_BYTES);
  /* Field by field, since a short message would feel the clearing of the rest. */
  op->endpoint = &comm->client.endpoint;
  op->purpose = PURPOSE_PROGRAM;
  op->peer = any_rank ? MESSAGING_ANY : first_rank(&comm->renumbering, party.rank);
  op->tag = party.tag;
  op->buffer = buffer.iov_base;
  op->length = buffer.iov_len;
  op->is_request = op->outlasts_leaving = false;
  op->state = MESSAGE_OP_UNMATCHED;
  return RONDO_OK;
}

static rondo_status post(rondo_comm *comm, enum direction direction, struct message_op *op) {
  struct relay *relay = node_relay(comm->node);
  rondo_status status = RONDO_OK;
  if (direction == SENDS)
    status = messaging_send(relay, op);
  else
    messaging_receive(relay, op);
  return relay_lacks_memory(relay) ? node_fail(comm->node, FAIL_NO_MEMORY()) : status;
}

rondo_status message_op_post_send(rondo_comm *comm, struct message_op *op) {
  return post(comm, SENDS, op);
}
rondo_status message_op_post_receive(rondo_comm *comm, struct message_op *op) {
  return post(comm, RECEIVES, op);
}

/* ---- How an operation ends ---- */

static bool rests_on_itself(const rondo_comm *comm, const struct message_op *op) {
  return op->peer == comm->job->rank || rondo_size(comm) == 1;
}

bool message_op_cannot_end(const rondo_comm *comm, const struct message_op *op, bool waits) {
  if (op->endpoint->has_left)
    return true;
  if (!messaging_has_no_peer_left(node_relay(comm->node), op))
    return false;
  return !rests_on_itself(comm, op) || (waits && program_has_one_thread());
}

static rondo_status give_up(rondo_comm *comm, struct message_op *op) {
  if (op->outlasts_leaving && op->state != MESSAGE_OP_WITHDRAWN)
    messaging_withdraw(node_relay(comm->node), op);
  TRY(comm_check_not_left(comm));
  if (rests_on_itself(comm, op))
    error_set("rank %d waits for a message to or from itself, which nothing matches", comm->rank);
  else if (op->peer == MESSAGING_ANY)
    error_set("rank %d waits for a message, but all the others have ended or called rondo_finalize",
              comm->rank);
  else
    error_set("rank %d waits for rank %d, which has ended or called rondo_finalize", comm->rank,
              message_op_peer_rank(op));
  return node_fail(comm->node, RONDO_PEER_FAILED);
}

rondo_status message_op_conclude(rondo_comm *comm, struct message_op *op, rondo_arrival *arrival) {
  if (!message_op_has_ended(op))
    return give_up(comm, op);
  if (arrival)
    *arrival = (rondo_arrival){message_op_peer_rank(op), op->tag, op->length};
  if (op->state == MESSAGE_OP_TOO_LONG)
    return FAIL(RONDO_TOO_LARGE,
                "rank %d sent %zu bytes with tag %d, which the buffer cannot hold; the message is "
                "still there",
                message_op_peer_rank(op), op->length, op->tag);
  return RONDO_OK;
}

struct pending {
  rondo_comm *comm;
  struct message_op *op;
};

static bool is_settled(void *subject) {
  const struct pending *p = subject;
  return message_op_has_ended(p->op) ||
         (!node_is_halted(p->comm->node) && message_op_cannot_end(p->comm, p->op, true));
}

static rondo_status await(rondo_comm *comm, struct message_op *op, bool (*is_over)(void *pending)) {
  return comm_wait(
      comm, (struct wait){WAIT_FOR_MESSAGE, is_over, .subject = &(struct pending){comm, op}});
}

rondo_status message_op_finish(rondo_comm *comm, struct message_op *op, rondo_arrival *arrival) {
  if (!message_op_has_ended(op))
    TRY(await(comm, op, is_settled));
  return message_op_conclude(comm, op, arrival);
}

/* ---- Blocking ---- */

static rondo_status run(rondo_comm *comm, enum direction direction, struct message_op *op,
                        rondo_arrival *arrival) {
  TRY(comm_check(comm));
  TRY(post(comm, direction, op));
  return message_op_finish(comm, op, arrival);
}

rondo_status rondo_send(rondo_comm *comm, const void *buffer, size_t bytes, int to, int tag) {
  DEFAULT_FLOAT_MODE();
  struct message_op op;
  TRY(address(comm, __func__, SENDS, (struct iovec){(void *)buffer, bytes}, (struct party){to, tag},
              &op));
  comm_lock_relay(comm);
  return comm_unlock_relay(comm, run(comm, SENDS, &op, NULL));
}

rondo_status rondo_receive(rondo_comm *comm, void *buffer, size_t capacity, int from, int tag,
                           rondo_arrival *arrival) {
  DEFAULT_FLOAT_MODE();
  struct message_op op;
  TRY(address(comm, __func__, RECEIVES, (struct iovec){buffer, capacity}, (struct party){from, tag},
              &op));
  comm_lock_relay(comm);
  return comm_unlock_relay(comm, run(comm, RECEIVES, &op, arrival));
}

static rondo_status exchange(rondo_comm *comm, struct message_op *out, struct message_op *in,
                             rondo_arrival *arrival) {
  TRY(comm_check(comm));
  TRY(post(comm, SENDS, out));
  TRY(post(comm, RECEIVES, in));
  TRY(message_op_finish(comm, out, NULL));
  return message_op_finish(comm, in, arrival);
}

rondo_status rondo_send_receive(rondo_comm *comm, const void *send, size_t bytes, int to,
                                int send_tag, void *recv, size_t capacity, int from, int recv_tag,
                                rondo_arrival *arrival) {
  DEFAULT_FLOAT_MODE();
  struct message_op out, in;
  TRY(address(comm, __func__, SENDS, (struct iovec){(void *)send, bytes},
              (struct party){to, send_tag}, &out));
  TRY(address(comm, __func__, RECEIVES, (struct iovec){recv, capacity},
              (struct party){from, recv_tag}, &in));
  uintptr_t a = (uintptr_t)send, b = (uintptr_t)recv;
  if (bytes > 0 && capacity > 0 && a < b + capacity && b < a + bytes)
    return FAIL(RONDO_INVALID, "rondo_send_receive: the buffers overlap");
  comm_lock_relay(comm);
  return comm_unlock_relay(comm, exchange(comm, &out, &in, arrival));
}

/* ---- Without blocking ---- */

static rondo_status start(rondo_comm *comm, enum direction direction, const struct message_op *op,
                          rondo_arrival *arrival, rondo_request **request) {
  rondo_request *r;
  TRY(request_new(comm, true, &r));
  r->op = *op;
  r->op.is_request = true;
  r->op.outlasts_leaving = direction == SENDS;
  r->arrival = arrival;
  rondo_status status = post(comm, direction, &r->op);
  if (status == RONDO_OK)
    *request = r;
  else
    request_recycle(r);
  return status;
}

rondo_status rondo_isend(rondo_comm *comm, const void *buffer, size_t bytes, int to, int tag,
                         rondo_request **request) {
  DEFAULT_FLOAT_MODE();
  NEED(request);
  *request = NULL;
  struct message_op op;
  TRY(address(comm, __func__, SENDS, (struct iovec){(void *)buffer, bytes}, (struct party){to, tag},
              &op));
  comm_lock_relay(comm);
  return comm_unlock_relay(comm, start(comm, SENDS, &op, NULL, request));
}

rondo_status rondo_ireceive(rondo_comm *comm, void *buffer, size_t capacity, int from, int tag,
                            rondo_arrival *arrival, rondo_request **request) {
  DEFAULT_FLOAT_MODE();
  NEED(request);
  *request = NULL;
  struct message_op op;
  TRY(address(comm, __func__, RECEIVES, (struct iovec){buffer, capacity}, (struct party){from, tag},
              &op));
  comm_lock_relay(comm);
  return comm_unlock_relay(comm, start(comm, RECEIVES, &op, arrival, request));
}

/* ---- Probing ---- */

static bool finds_message(void *subject) {
  const struct pending *p = subject;
  return message_op_has_ended(p->op) || (!node_is_halted(p->comm->node) && messaging_probe(p->op));
}

static bool probe_is_settled(void *subject) {
  return finds_message(subject) || is_settled(subject);
}

static rondo_status probe(rondo_comm *comm, struct message_op *op, rondo_arrival *arrival) {
  TRY(comm_check(comm));
  messaging_watch(node_relay(comm->node), op);
  TRY(await(comm, op, probe_is_settled));
  return message_op_conclude(comm, op, arrival);
}

rondo_status rondo_probe(rondo_comm *comm, int from, int tag, rondo_arrival *arrival) {
  DEFAULT_FLOAT_MODE();
  struct message_op op;
  TRY(address(comm, __func__, RECEIVES, (struct iovec){0}, (struct party){from, tag}, &op));
  comm_lock_relay(comm);
  return comm_unlock_relay(comm, probe(comm, &op, arrival));
}

static rondo_status probe_once(rondo_comm *comm, struct message_op *op, rondo_arrival *arrival,
                               int *found) {
  TRY(comm_check(comm));
  struct pending pending = {comm, op};
  client_try(&comm->client, &(struct wait){WAIT_FOR_MESSAGE, finds_message, .subject = &pending});
  *found = finds_message(&pending);
  return *found ? message_op_conclude(comm, op, arrival) : comm_check(comm);
}

rondo_status rondo_iprobe(rondo_comm *comm, int from, int tag, rondo_arrival *arrival, int *found) {
  DEFAULT_FLOAT_MODE();
  NEED(found);
  *found = false;
  struct message_op op;
  TRY(address(comm, __func__, RECEIVES, (struct iovec){0}, (struct party){from, tag}, &op));
  comm_lock_relay(comm);
  return comm_unlock_relay(comm, probe_once(comm, &op, arrival, found));
}
