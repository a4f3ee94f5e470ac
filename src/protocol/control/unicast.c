/* Routing. A SHARE or a RECEIPT starts with the number of hops and the arcs of its whole route. */
#include "protocol/control/unicast_frames.h"

/* A route, as seen from the rank that a frame has reached. */
struct frame_route {
  struct reader arcs;
  int hops, origin;
  int next_arc; /* -1 at the end */
};

static struct frame_route read_route(const struct mesh *mesh, int port, struct reader *reader) {
  const rondo_topology *t = mesh->topology;
  struct frame_route route = {.hops = (int)read_below(reader, t->nodes), .next_arc = -1};
  route.arcs = *reader;
  int came_by = arc_reverse(port_arc(t, mesh->rank, port)), previous = -1;
  for (int hop = 0; hop < route.hops; hop++) {
    int arc = (int)read_below(reader, 2 * t->cables);
    if (hop == 0)
      route.origin = arc_tail(t, arc);
    else
      reader->garbled |= arc_tail(t, arc) != arc_head(t, previous);
    if (previous == came_by)
      route.next_arc = arc;
    previous = arc;
  }
  reader->garbled |= route.next_arc < 0 && previous != came_by;
  return route;
}

static void answer(struct mesh *mesh, int port, struct frame_route route, struct share_id id,
                   struct share_receipt receipt) {
  int *arcs = calloc(route.hops, sizeof *arcs);
  struct frame *frame = arcs ? frame_new(FRAME_RECEIPT, route.hops + 7, 0) : NULL;
  for (int hop = 0; arcs && hop < route.hops; hop++)
    arcs[hop] = (int)read_number(&route.arcs);
  frame_put(frame, route.hops);
  for (int hop = route.hops - 1; arcs && hop >= 0; hop--)
    frame_put(frame, arc_reverse(arcs[hop]));
  frame_put_all(frame, NUMBERS(id.message, id.plan, id.path, receipt.delivered,
                               receipt.backlog_full, receipt.stripes_done));
  mesh_send(mesh, port, frame);
  free(arcs);
}

void unicast_receive(struct unicast *unicast, int port, enum frame_type type,
                     struct reader *reader) {
  struct mesh *mesh = unicast->mesh;
  struct frame_route route = read_route(mesh, port, reader);
  struct share_id id = {.message = read_number(reader)};
  id.plan = read_number(reader);
  id.path = (int)read_below(reader, ERASURE_MAX_SHARES);
  if (reader->garbled)
    return;
  if (route.next_arc >= 0) {
    int next_port = arc_port(mesh->topology, route.next_arc);
    if (mesh->ports[next_port].state != PORT_IN_USE)
      return;
    struct frame *copy = frame_copy(reader->body, reader->size);
    if (type == FRAME_SHARE)
      mesh_send_bulk(mesh, next_port, copy);
    else
      mesh_send(mesh, next_port, copy);
  } else if (type == FRAME_SHARE) {
    answer(mesh, port, route, id, receiver_take_share(unicast, route.origin, id, reader));
  } else {
    struct share_receipt receipt = {.delivered = read_below(reader, 2)};
    receipt.backlog_full = read_below(reader, 2);
    receipt.stripes_done = read_number(reader);
    if (!reader->garbled)
      sender_take_receipt(unicast, route.origin, id, receipt);
  }
}

struct unicast_peer *unicast_find_peer(const struct unicast *unicast, int rank) {
  struct unicast_peer *peer = unicast->peers;
  while (peer && peer->rank != rank)
    peer = peer->next;
  return peer;
}

struct unicast_peer *unicast_open_peer(struct unicast *unicast, int rank) {
  struct unicast_peer *peer = unicast_find_peer(unicast, rank);
  if (!peer && (peer = POOL_NEW(&unicast->mesh->pool, struct unicast_peer, 1))) {
    *peer = (struct unicast_peer){unicast->peers, .rank = rank};
    unicast->peers = peer;
  }
  return peer;
}

void unicast_note_cuts(struct unicast *unicast) {
  sender_note_cuts(unicast);
  receiver_note_cuts(unicast);
}

uint8_t *unicast_scratch(struct unicast *unicast, struct stripe_shape shape) {
  size_t bytes = shape.pieces * shape.piece_bytes;
  if (bytes > unicast->scratch_bytes) {
    free(unicast->scratch);
    unicast->scratch = malloc(bytes);
    unicast->scratch_bytes = unicast->scratch ? bytes : 0;
    unicast->mesh->pool.failed |= !unicast->scratch;
  }
  return unicast->scratch;
}

void unicast_clear(struct unicast *unicast) {
  for (struct unicast_peer *peer = unicast->peers; peer; peer = peer->next) {
    rondo_paths_free(peer->paths);
    unicast_forget(unicast, peer->rank);
  }
  free(unicast->scratch);
}
