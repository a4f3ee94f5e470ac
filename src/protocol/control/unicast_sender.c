#include "protocol/control/unicast_frames.h"

#include <math.h>
#include <string.h>

enum { WINDOW_SHARES = 64 }; /* without a receipt, on one path */
#define SHORTEST_PROBE_PAUSE 1e-3
#define LONGEST_PROBE_PAUSE 64e-3

static bool is_under_way(const struct sending *sending) {
  return sending->state == SEND_WAITING || sending->state == SEND_STREAMING;
}

static const uint8_t *stripe_data(struct unicast *unicast, uint64_t stripe) {
  const struct sending *sending = &unicast->sending;
  size_t size = sending->shape.pieces * sending->shape.piece_bytes;
  size_t left = sending->bytes - stripe * size;
  if (left >= size)
    return sending->data + stripe * size;
  uint8_t *padded = unicast_scratch(unicast, sending->shape);
  if (padded) {
    memset(padded + left, 0, size - left);
    if (left > 0)
      memcpy(padded, sending->data + stripe * size, left);
  }
  return padded;
}

/* Sends a path's next share, or a probe while the send is waiting. */
static void send_share(struct unicast *unicast, int index) {
  const struct sending *sending = &unicast->sending;
  struct unicast_peer *to = sending->to;
  const struct path *path = &to->paths->list.items[index];
  bool is_probe = sending->state == SEND_WAITING;
  struct stripe_shape shape = is_probe ? (struct stripe_shape){0} : sending->shape;
  uint64_t stripe = is_probe ? 0 : to->windows[index].next_stripe++;

  struct frame *frame = frame_new(FRAME_SHARE, path->hops + 7, shape.piece_bytes);
  frame_put(frame, path->hops);
  for (int hop = 0; hop < path->hops; hop++)
    frame_put(frame, path->arcs[hop]);
  frame_put_all(frame,
                NUMBERS(to->messages, to->plan, index, sending->bytes, shape.pieces, stripe));
  const uint8_t *data = is_probe ? NULL : stripe_data(unicast, stripe);
  if (frame && data)
    erasure_encode(shape, data, index, frame_put_bytes(frame, NULL, shape.piece_bytes));
  mesh_send_bulk(unicast->mesh, arc_port(unicast->mesh->topology, path->arcs[0]), frame);
  to->windows[index].in_flight++;
}

static void fill_windows(struct unicast *unicast) {
  struct sending *sending = &unicast->sending;
  for (int i = 0; sending->state == SEND_STREAMING && i < sending->to->path_count; i++) {
    struct path_window *window = &sending->to->windows[i];
    window->next_stripe = MAX(window->next_stripe, sending->stripes_done);
    while (window->in_flight < WINDOW_SHARES && window->next_stripe < sending->stripes)
      send_share(unicast, i);
  }
}

static void plan_paths(struct mesh *mesh, struct unicast_peer *to) {
  if (to->paths && to->plan == mesh->changes)
    return;
  rondo_paths_free(to->paths);
  to->paths = NULL;
  to->plan = mesh->changes;
  mesh->pool.failed |= paths_avoiding(mesh->topology, mesh->rank, to->rank, mesh->is_cut, NULL,
                                      &to->paths) != RONDO_OK;
  to->path_count = to->paths ? MIN(rondo_paths_count(to->paths), ERASURE_MAX_SHARES) : 0;
  memset(to->windows, 0, sizeof to->windows);
}

static void start_attempt(struct unicast *unicast) {
  struct sending *sending = &unicast->sending;
  struct unicast_peer *to = sending->to;
  plan_paths(unicast->mesh, to);
  sending->shape = shape_for(sending->bytes, MAX(1, to->path_count - sending->spare_paths));
  sending->stripes = count_stripes(sending->bytes, sending->shape);
  sending->stripes_done = 0;
  for (int index = 0; index < to->path_count; index++)
    to->windows[index].next_stripe = 0;
  sending->state = !to->path_count    ? SEND_UNREACHABLE
                   : to->backlog_full ? SEND_WAITING
                                      : SEND_STREAMING;
  fill_windows(unicast);
}

void unicast_send(struct unicast *unicast, int to, const void *data, size_t bytes,
                  int spare_paths) {
  struct unicast_peer *destination = unicast_open_peer(unicast, to);
  if (!destination)
    return;
  destination->messages++;
  unicast->sending = (struct sending){.to = destination,
                                      .data = data,
                                      .bytes = bytes,
                                      .spare_paths = spare_paths,
                                      .next_probe = -INFINITY,
                                      .probe_pause = SHORTEST_PROBE_PAUSE};
  start_attempt(unicast);
}

void unicast_end_send(struct unicast *unicast) { unicast->sending = (struct sending){0}; }

double unicast_tick(struct unicast *unicast, double now) {
  struct sending *sending = &unicast->sending;
  if (sending->state != SEND_WAITING)
    return INFINITY;
  if (now >= sending->next_probe) {
    for (int index = 0; index < sending->to->path_count; index++)
      if (sending->to->windows[index].in_flight < WINDOW_SHARES)
        send_share(unicast, index);
    sending->next_probe = now + sending->probe_pause;
    sending->probe_pause = MIN(2 * sending->probe_pause, LONGEST_PROBE_PAUSE);
  }
  return sending->next_probe;
}

static bool is_intact(const struct mesh *mesh, const struct path *path) {
  for (int hop = 0; hop < path->hops; hop++)
    if (mesh->is_cut[arc_cable(path->arcs[hop])])
      return false;
  return true;
}

void sender_note_cuts(struct unicast *unicast) {
  const struct sending *sending = &unicast->sending;
  if (!is_under_way(sending))
    return;
  int intact = 0;
  for (int index = 0; index < sending->to->path_count; index++)
    intact += is_intact(unicast->mesh, &sending->to->paths->list.items[index]);
  if (intact < sending->shape.pieces)
    start_attempt(unicast);
}

void unicast_begin_era(struct unicast *unicast) {
  if (is_under_way(&unicast->sending))
    start_attempt(unicast);
}

void sender_take_receipt(struct unicast *unicast, int from, struct share_id id,
                         struct share_receipt receipt) {
  struct sending *sending = &unicast->sending;
  struct unicast_peer *to = unicast_find_peer(unicast, from);
  if (!to || to->messages == 0 || id.plan != to->plan)
    return;
  to->windows[id.path].in_flight--;
  if (sending->to != to || !is_under_way(sending))
    return;
  if (id.message == to->messages && receipt.delivered) {
    to->backlog_full = receipt.backlog_full;
    sending->state = SEND_DELIVERED;
  } else if (id.message == to->messages && !receipt.backlog_full) {
    to->backlog_full = false;
    sending->state = SEND_STREAMING;
  } else if (id.message == to->messages) {
    sending->was_refused = true;
  }
  if (id.message == to->messages)
    sending->stripes_done = MAX(sending->stripes_done, receipt.stripes_done);
  fill_windows(unicast);
}
