#include "faults/faults.h"
#include "protocol/control/control.h"

#include <math.h>
#include <string.h>

static const char test_message[] = "hello";

struct lockstep {
  struct pool pool;
  const rondo_topology *t;
  const bool *dead;
  struct control *controls;
  bool *is_pending; /* by rank: whether it is in `pending` */
  VECTOR(int) pending;
  struct frame_queue in_flight;
  VECTOR(int) arcs; /* that those frames are on, in the same order */
};

static void mark_pending(struct lockstep *net, int rank) {
  if (!net->is_pending[rank])
    VECTOR_PUSH(&net->pool, &net->pending, rank);
  net->is_pending[rank] = true;
}

static void collect(struct lockstep *net, int rank) {
  net->is_pending[rank] = false;
  for (int port = 0; port < topology_degree(net->t, rank); port++)
    for (struct frame *frame; (frame = control_next_frame(&net->controls[rank], port));) {
      QUEUE_PUSH(&net->in_flight, frame);
      VECTOR_PUSH(&net->pool, &net->arcs, port_arc(net->t, rank, port));
    }
}

static void play_round(struct lockstep *net) {
  for (; net->pending.count > 0; net->pending.count--)
    collect(net, net->pending.items[net->pending.count - 1]);
  for (size_t i = 0; i < net->arcs.count; i++) {
    struct frame *frame = QUEUE_POP(&net->in_flight);
    int back = arc_reverse(net->arcs.items[i]), rank = arc_tail(net->t, back);
    if (!net->dead[rank]) {
      control_receive(&net->controls[rank], arc_port(net->t, back), frame->bytes + FRAME_PREFIX,
                      frame->size - FRAME_PREFIX);
      mark_pending(net, rank);
    }
    free(frame);
  }
  net->arcs.count = 0;
}

static bool is_test_message(const struct reliable_message *m) {
  return m && m->bytes == sizeof test_message &&
         !memcmp(m->data, test_message, sizeof test_message);
}

static rondo_status time_broadcast(struct lockstep *net, int *rounds) {
  struct reliable_message *message = message_new(sizeof test_message, sizeof test_message);
  if (!message)
    return FAIL_NO_MEMORY();
  memcpy(message->data, test_message, sizeof test_message);
  broadcast_post(&net->controls[0].broadcast, message);
  mark_pending(net, 0);
  *rounds = 0;
  for (int rank = 1; rank < net->t->nodes; rank++)
    for (; !net->dead[rank] && !is_test_message(broadcast_peek(&net->controls[rank].broadcast, 0));
         ++*rounds) {
      if (net->pending.count == 0)
        return FAIL(RONDO_FAULTY, "the broadcast never reached rank %d", rank);
      play_round(net);
    }
  return RONDO_OK;
}

static rondo_status time_send(struct lockstep *net, int target, int *rounds) {
  struct unicast *sender = &net->controls[0].unicast, *receiver = &net->controls[target].unicast;
  unicast_send(sender, target, test_message, sizeof test_message, ERASURE_MAX_SHARES);
  mark_pending(net, 0);
  for (*rounds = 0; net->pending.count > 0; play_round(net))
    *rounds += !unicast_peek(receiver, 0);
  if (!is_test_message(unicast_peek(receiver, 0)) || sender->sending.state != SEND_DELIVERED)
    return FAIL(RONDO_FAULTY, "the message to rank %d, or its receipt, never came", target);
  unicast_take(receiver, 0);
  return unicast_peek(receiver, 0) ? FAIL(RONDO_FAULTY, "rank %d got the message twice", target)
                                   : RONDO_OK;
}

rondo_status count_delivery_rounds(const rondo_topology *t, const bool *dead, const int *targets,
                                   int target_count, int *broadcast_rounds, int *send_rounds) {
  struct lockstep net = {.t = t, .dead = dead};
  net.controls = POOL_NEW(&net.pool, struct control, t->nodes);
  net.is_pending = POOL_NEW(&net.pool, bool, t->nodes);
  rondo_status status = pool_status(&net.pool);
  for (int rank = 0; status == RONDO_OK && rank < t->nodes; rank++)
    status = control_init(&net.controls[rank], t, rank, INFINITY, 0);
  if (status == RONDO_OK)
    status = time_broadcast(&net, broadcast_rounds);
  for (int i = 0; status == RONDO_OK && i < target_count; i++)
    status = time_send(&net, targets[i], &send_rounds[i]);
  for (int rank = 0; net.controls && rank < t->nodes; rank++)
    control_clear(&net.controls[rank]);
  pool_free(&net.pool);
  return status;
}
