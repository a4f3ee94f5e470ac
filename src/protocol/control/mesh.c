#include "protocol/control/mesh.h"

#include <stdlib.h>

static void enqueue(struct mesh *mesh, int port, struct frame_queue *queue, struct frame *frame) {
  mesh->pool.failed |= !frame;
  if (frame && mesh->ports[port].state != PORT_CLOSED)
    QUEUE_PUSH(queue, frame);
  else
    free(frame);
}

void mesh_send(struct mesh *mesh, int port, struct frame *frame) {
  enqueue(mesh, port, &mesh->ports[port].urgent, frame);
}

void mesh_send_bulk(struct mesh *mesh, int port, struct frame *frame) {
  enqueue(mesh, port, &mesh->ports[port].bulk, frame);
  if (mesh->ports[port].state != PORT_IN_USE) /* a path may be older than the port's connection */
    frame_queue_clear(&mesh->ports[port].bulk);
}

void mesh_flood(struct mesh *mesh, int except_port, struct frame *frame) {
  mesh->pool.failed |= !frame;
  FOR_OPEN_PORTS(port, mesh) {
    if (frame && port != except_port)
      mesh_send(mesh, port, frame_duplicate(frame));
  }
  free(frame);
}

void mesh_close_port(struct mesh *mesh, int port) {
  mesh->spares_have_changed |= mesh->ports[port].state == PORT_SPARE;
  mesh->ports[port].state = PORT_CLOSED;
  frame_queue_clear(&mesh->ports[port].urgent);
  frame_queue_clear(&mesh->ports[port].bulk);
}

void mesh_close(struct mesh *mesh) {
  for (int port = 0; port < mesh->degree; port++)
    mesh_close_port(mesh, port);
}

void mesh_hang_up(struct mesh *mesh, int port, struct frame *last_frame) {
  mesh_close_port(mesh, port);
  mesh->pool.failed |= !last_frame;
  if (last_frame)
    QUEUE_PUSH(&mesh->ports[port].urgent, last_frame);
}

void mesh_connect(struct mesh *mesh, int port, uint64_t incarnation) {
  mesh_close_port(mesh, port);
  mesh->ports[port] = (struct mesh_port){PORT_WAITING, .incarnation = incarnation};
}

void mesh_open_spare(struct mesh *mesh, int port, uint64_t epoch) {
  mesh->ports[port].state = PORT_SPARE;
  mesh->ports[port].epoch = epoch;
  mesh->spares_have_changed = true;
}

bool mesh_prepare_for_cuts(struct mesh *mesh) {
  const rondo_topology *t = mesh->topology;
  if (!mesh->is_cut) {
    mesh->is_cut = POOL_NEW(&mesh->pool, bool, t->cables);
    mesh->hops = POOL_NEW(&mesh->pool, int, t->nodes);
    mesh->order = POOL_NEW(&mesh->pool, int, t->nodes);
  }
  return !mesh->pool.failed;
}

/* The other end would take a connection that just closes for this rank's death. */
static void close_for_cut(struct mesh *mesh, int port, struct cable_cut cut) {
  mesh->ports[port].lost_by = cut.cause;
  if (cut.cause == CUT_CLOSED)
    mesh_close_port(mesh, port);
  else
    mesh_hang_up(mesh, port, frame_of(FRAME_CUT, NUMBERS(cut.arc, cut.cause)));
}

void mesh_learn_cut(struct mesh *mesh, struct cable_cut cut, int from_port) {
  if (!mesh_prepare_for_cuts(mesh) || mesh->is_cut[arc_cable(cut.arc)])
    return;
  mesh->is_cut[arc_cable(cut.arc)] = true;
  mesh->changes++;
  VECTOR_PUSH(&mesh->pool, &mesh->cuts, cut);
  FOR_PORTS_IN_USE(port, mesh) {
    if (mesh_cable_at(mesh, port) == arc_cable(cut.arc))
      close_for_cut(mesh, port, cut);
  }
  mesh_flood(mesh, from_port, frame_of(FRAME_CUT, NUMBERS(cut.arc, cut.cause)));
}

bool mesh_reaches(struct mesh *mesh, int rank) {
  if (mesh->changes_searched < mesh->changes) {
    mesh->order[0] = mesh->rank;
    topology_search_uncut(mesh->topology, mesh->is_cut, 1, mesh->hops, mesh->order);
  }
  mesh->changes_searched = mesh->changes;
  return mesh->changes == 0 || mesh->hops[rank] >= 0;
}
