/* The reliable calls. The monitor's thread moves their data; the caller only waits for it.
 * Payloads are copied outside the lock, so that a large one does not hold up the heartbeats.
 *
 * They go on after any failure but one: broadcasts of different lengths stop them all. */
#include "comm/comm.h"
#include "protocol/control/control.h"

#include <string.h>

static rondo_status check_call(rondo_comm *comm, const char *call, const void *buffer, size_t bytes,
                               int rank) {
  if (!comm || (!buffer && bytes > 0))
    return FAIL(RONDO_INVALID, "%s: the %s is NULL", call, comm ? "buffer" : "communicator");
  if (rank < 0 || rank >= rondo_size(comm))
    return FAIL(RONDO_INVALID, "%s: there is no rank %d among %d", call, rank, rondo_size(comm));
  TRY(comm_require_membership(comm, call));
  return monitor_check(node_monitor(comm->node)) == RONDO_EXCLUDED ? RONDO_EXCLUDED : RONDO_OK;
}

static rondo_status check_length(size_t bytes) {
  if (bytes > MESSAGE_MAX_BYTES)
    return FAIL(RONDO_TOO_LARGE, "a reliable message of %zu bytes is past the limit of 4 GiB",
                bytes);
  return RONDO_OK;
}

static rondo_status check_peer(const rondo_comm *comm, int peer) {
  if (peer == rondo_rank(comm))
    return FAIL(RONDO_INVALID, "rank %d cannot exchange a message with itself", peer);
  return RONDO_OK;
}

static rondo_status lost_peer(struct control *control, int first) {
  if (mesh_reaches(&control->mesh, first))
    return FAIL(RONDO_PEER_FAILED, "rank %d has gone on to rondo_recover or rondo_finalize", first);
  const struct mesh *mesh = &control->mesh;
  char cause[ERROR_TEXT_SIZE] = "the other ranks have gone on without it";
  if (mesh->cuts.count > 0)
    liveness_describe_cut(&control->liveness, mesh->cuts.items[mesh->cuts.count - 1], cause,
                          sizeof cause);
  return FAIL(RONDO_PEER_FAILED, "no path is left to rank %d: %s", first, cause);
}

static bool is_stopped(const struct control *control) {
  return control->liveness.alarm.stops_delivery;
}

static rondo_status check_not_stopped(const struct control *control) {
  if (is_stopped(control))
    return FAIL(RONDO_MISMATCH, "%s", control->liveness.alarm.text);
  return RONDO_OK;
}

/* Unlocks the monitor at the end of a call, or of its wait. */
static rondo_status unlock_with(rondo_comm *comm, rondo_status status) {
  monitor_unlock(node_monitor(comm->node));
  if (status == RONDO_MISMATCH)
    return comm_fail(comm, status);
  return status;
}

static bool has_sent(struct control *control, const void *to) {
  const struct sending *sending = &control->unicast.sending;
  bool is_held_up = sending->state == SEND_WAITING && sending->was_refused;
  return sending->state == SEND_DELIVERED || sending->state == SEND_UNREACHABLE ||
         is_stopped(control) ||
         (is_held_up && liveness_departure_of(&control->liveness, *(const int *)to));
}

static rondo_status await_receipt(rondo_comm *comm, struct control *control, int first) {
  TRY(monitor_await(node_monitor(comm->node), has_sent, &first));
  if (control->unicast.sending.state == SEND_DELIVERED)
    return RONDO_OK;
  TRY(check_not_stopped(control));
  return lost_peer(control, first);
}

static rondo_status send_over_paths(rondo_comm *comm, const char *call, const void *buffer,
                                    size_t bytes, int to, int spare_paths) {
  TRY(check_call(comm, call, buffer, bytes, to));
  TRY(check_peer(comm, to));
  TRY(check_length(bytes));
  int first = first_rank(&comm->renumbering, to);
  struct control *control = monitor_lock(node_monitor(comm->node));
  rondo_status status = check_not_stopped(control);
  if (status == RONDO_OK && control_leaver(control, first))
    status = lost_peer(control, first);
  if (status == RONDO_OK) {
    unicast_send(&control->unicast, first, buffer, bytes, spare_paths);
    status = await_receipt(comm, control, first);
    unicast_end_send(&control->unicast);
  }
  return unlock_with(comm, status);
}

rondo_status rondo_reliable_send(rondo_comm *comm, const void *buffer, size_t bytes, int to) {
  return send_over_paths(comm, "rondo_reliable_send", buffer, bytes, to, ERASURE_MAX_SHARES);
}

rondo_status rondo_striped_send(rondo_comm *comm, const void *buffer, size_t bytes, int to,
                                int spare_paths) {
  if (spare_paths < 0)
    return FAIL(RONDO_INVALID, "rondo_striped_send: the number of spare paths, %d, is negative",
                spare_paths);
  return send_over_paths(comm, "rondo_striped_send", buffer, bytes, to, spare_paths);
}

/* Where a message is awaited from. */
struct origin {
  int first; /* its rank at start-up */
  bool is_broadcast;
};

static const struct reliable_message *peek(const struct control *control,
                                           const struct origin *origin) {
  if (origin->is_broadcast)
    return broadcast_peek(&control->broadcast, origin->first);
  return unicast_peek(&control->unicast, origin->first);
}

/* A send ends only after delivery, but a departure can overtake a broadcast. */
static bool has_come_or_never_will(struct control *control, const void *context) {
  const struct origin *origin = context;
  const struct departure *departure = liveness_departure_of(&control->liveness, origin->first);
  return peek(control, origin) || is_stopped(control) ||
         !mesh_reaches(&control->mesh, origin->first) ||
         (departure &&
          (!origin->is_broadcast ||
           departure->broadcasts <= broadcast_count(&control->broadcast, origin->first)));
}

static rondo_status await_message(rondo_comm *comm, struct origin origin,
                                  const struct reliable_message **message) {
  struct control *control = monitor_lock(node_monitor(comm->node));
  rondo_status status = monitor_await(node_monitor(comm->node), has_come_or_never_will, &origin);
  *message = peek(control, &origin);
  if (status == RONDO_OK)
    status = check_not_stopped(control);
  if (status == RONDO_OK && !*message)
    status = lost_peer(control, origin.first);
  if (status == RONDO_OK && (*message)->lost) {
    broadcast_take(&control->broadcast, origin.first);
    status = FAIL(RONDO_PEER_FAILED, "rank %d's broadcast was still on its way at a recovery",
                  origin.first);
  }
  return unlock_with(comm, status);
}

static void take_message(rondo_comm *comm, struct origin origin,
                         const struct reliable_message *message, void *buffer) {
  if (message->bytes > 0)
    memcpy(buffer, message->data, message->bytes);
  struct control *control = monitor_lock(node_monitor(comm->node));
  if (origin.is_broadcast)
    broadcast_take(&control->broadcast, origin.first);
  else
    unicast_take(&control->unicast, origin.first);
  monitor_unlock(node_monitor(comm->node));
}

rondo_status rondo_reliable_receive(rondo_comm *comm, void *buffer, size_t capacity, int from,
                                    size_t *bytes) {
  TRY(check_call(comm, "rondo_reliable_receive", buffer, capacity, from));
  TRY(check_peer(comm, from));
  struct origin origin = {first_rank(&comm->renumbering, from), false};
  const struct reliable_message *message;
  TRY(await_message(comm, origin, &message));
  if (bytes)
    *bytes = message->bytes;
  if (message->bytes > capacity)
    return FAIL(RONDO_TOO_LARGE, "rank %d sent %zu bytes, but the buffer holds %zu", from,
                message->bytes, capacity);
  take_message(comm, origin, message, buffer);
  return RONDO_OK;
}

/* A rank that has announced its departure takes no more messages, so the backlog would never
 * shrink. */
static int find_departed(struct control *control) {
  for (int rank = 0; rank < control->mesh.topology->nodes; rank++)
    if (liveness_departure_of(&control->liveness, rank) && mesh_reaches(&control->mesh, rank))
      return rank;
  return -1;
}

static bool may_post_or_never_will(struct control *control,
                                   __attribute__((unused)) const void *context) {
  return broadcast_has_room(&control->broadcast) || is_stopped(control) ||
         find_departed(control) >= 0;
}

static rondo_status post(rondo_comm *comm, const void *buffer, size_t bytes) {
  struct reliable_message *message = message_new(bytes, bytes);
  if (!message)
    return FAIL_NO_MEMORY();
  if (bytes > 0)
    memcpy(message->data, buffer, bytes);
  struct control *control = monitor_lock(node_monitor(comm->node));
  rondo_status status = monitor_await(node_monitor(comm->node), may_post_or_never_will, NULL);
  if (status == RONDO_OK)
    status = check_not_stopped(control);
  if (status == RONDO_OK && !broadcast_has_room(&control->broadcast))
    status = lost_peer(control, find_departed(control));
  if (status == RONDO_OK)
    broadcast_post(&control->broadcast, message);
  else
    free(message);
  return unlock_with(comm, status);
}

static rondo_status report_mismatch(rondo_comm *comm, int root, size_t posted, size_t expected) {
  error_set("rank %d broadcast %zu bytes, but rank %d expects %zu", root, posted, rondo_rank(comm),
            expected);
  liveness_stop_delivery(&monitor_lock(node_monitor(comm->node))->liveness, rondo_last_error());
  return unlock_with(comm, RONDO_MISMATCH);
}

rondo_status rondo_reliable_broadcast(rondo_comm *comm, void *buffer, size_t bytes, int root) {
  TRY(check_call(comm, "rondo_reliable_broadcast", buffer, bytes, root));
  TRY(check_length(bytes));
  if (root == rondo_rank(comm))
    return post(comm, buffer, bytes);
  struct origin origin = {first_rank(&comm->renumbering, root), true};
  const struct reliable_message *message;
  TRY(await_message(comm, origin, &message));
  if (message->bytes != bytes)
    return report_mismatch(comm, root, message->bytes, bytes);
  take_message(comm, origin, message, buffer);
  return RONDO_OK;
}
