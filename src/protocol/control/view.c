#include "protocol/control/view.h"

#include <string.h>

#define COPY_LIST(pool, to, from)              \
  do {                                         \
    (to)->count = 0;                           \
    for (size_t i = 0; i < (from)->count; i++) \
      VECTOR_PUSH(pool, to, (from)->items[i]); \
  } while (0)

/* A list in a frame is its length and then its items. */
#define FOR_LISTED(reader, most) \
  for (uint64_t left = read_below(reader, (most) + 1); left > 0 && !(reader)->garbled; left--)

void view_copy(struct pool *pool, struct view *to, const struct view *from) {
  to->leader = from->leader;
  to->resume = from->resume;
  to->is_growth = from->is_growth;
  to->generation = from->generation;
  COPY_LIST(pool, &to->cut_cables, &from->cut_cables);
  COPY_LIST(pool, &to->taken, &from->taken);
  COPY_LIST(pool, &to->joined, &from->joined);
  COPY_LIST(pool, &to->broadcasts, &from->broadcasts);
}

/* ---- In frames ---- */

void offers_write(struct frame *frame, const offer_list *offers) {
  frame_put(frame, offers->count);
  for (size_t i = 0; i < offers->count; i++) {
    struct cable_offer offer = offers->items[i];
    frame_put_all(frame, NUMBERS(offer.arc, offer.incarnation, offer.newcomer));
  }
}

void offers_read(struct mesh *mesh, struct reader *reader, offer_list *offers) {
  int arcs = 2 * mesh->topology->cables;
  FOR_LISTED(reader, arcs) {
    struct cable_offer offer = {.arc = (int)read_below(reader, arcs)};
    offer.incarnation = read_number(reader);
    offer.newcomer = read_number(reader);
    VECTOR_PUSH(&mesh->pool, offers, offer);
  }
}

size_t view_length(const struct view *view) {
  return 7 + view->cut_cables.count + offers_length(&view->taken) + view->joined.count +
         2 * view->broadcasts.count;
}

static void write_numbers(struct frame *frame, const int *numbers, size_t count) {
  frame_put(frame, count);
  for (size_t i = 0; i < count; i++)
    frame_put(frame, numbers[i]);
}

void view_write(struct frame *frame, const struct view *view) {
  frame_put_all(frame, NUMBERS(view->leader, view->resume, view->is_growth, view->generation));
  write_numbers(frame, view->cut_cables.items, view->cut_cables.count);
  offers_write(frame, &view->taken);
  write_numbers(frame, view->joined.items, view->joined.count);
  frame_put(frame, view->broadcasts.count);
  for (size_t i = 0; i < view->broadcasts.count; i++)
    frame_put_all(frame, NUMBERS(view->broadcasts.items[i].root, view->broadcasts.items[i].posted));
}

void view_read(struct mesh *mesh, struct reader *reader, struct view *view) {
  const rondo_topology *t = mesh->topology;
  view_copy(&mesh->pool, view, &(struct view){0});
  view->leader = (int)read_below(reader, t->nodes);
  view->resume = read_number(reader);
  view->is_growth = read_below(reader, 2);
  view->generation = read_number(reader);
  FOR_LISTED(reader, t->cables) {
    VECTOR_PUSH(&mesh->pool, &view->cut_cables, (int)read_below(reader, t->cables));
  }
  offers_read(mesh, reader, &view->taken);
  FOR_LISTED(reader, t->nodes) {
    VECTOR_PUSH(&mesh->pool, &view->joined, (int)read_below(reader, t->nodes));
  }
  FOR_LISTED(reader, t->nodes) {
    struct broadcast_total total = {.root = (int)read_below(reader, t->nodes)};
    total.posted = read_number(reader);
    VECTOR_PUSH(&mesh->pool, &view->broadcasts, total);
  }
}

/* ---- Questions ---- */

const struct cable_offer *view_find_offer(const struct view *view, int cable) {
  for (size_t i = 0; i < view->taken.count; i++)
    if (arc_cable(view->taken.items[i].arc) == cable)
      return &view->taken.items[i];
  return NULL;
}

uint64_t view_newcomer(const struct view *view, const rondo_topology *t, int rank) {
  for (size_t i = 0; i < view->taken.count; i++)
    if (view->taken.items[i].newcomer && arc_head(t, view->taken.items[i].arc) == rank)
      return view->taken.items[i].newcomer;
  return 0;
}

bool view_has_joined(const struct view *view, int rank) {
  for (size_t i = 0; i < view->joined.count; i++)
    if (view->joined.items[i] == rank)
      return true;
  return false;
}

/* ---- Members and cables ---- */

static bool clear_members(struct mesh *mesh, struct member_set *members) {
  const rondo_topology *t = mesh->topology;
  if (!members->is_member) {
    members->is_member = POOL_NEW(&mesh->pool, bool, t->nodes);
    members->is_cut = POOL_NEW(&mesh->pool, bool, t->cables);
  }
  if (!mesh_prepare_for_cuts(mesh))
    return false;
  memset(members->is_cut, 0, t->cables * sizeof *members->is_cut);
  return true;
}

static void find_members(struct mesh *mesh, int leader, struct member_set *members) {
  mesh->changes_searched = 0; /* this search takes the place of the mesh's own */
  mesh->order[0] = leader;
  members->size =
      topology_search_uncut(mesh->topology, members->is_cut, 1, mesh->hops, mesh->order);
  for (int rank = mesh->topology->nodes - 1; rank >= 0; rank--) {
    members->is_member[rank] = mesh->hops[rank] >= 0;
    members->lowest = members->is_member[rank] ? rank : members->lowest;
  }
}

void view_spell_out(struct mesh *mesh, const struct view *view, struct member_set *members) {
  if (!clear_members(mesh, members))
    return;
  for (size_t i = 0; i < view->cut_cables.count; i++)
    members->is_cut[view->cut_cables.items[i]] = true;
  find_members(mesh, view->leader, members);
}

static void take(struct mesh *mesh, struct cable_offer offer, struct view *view,
                 struct member_set *members) {
  if (members->is_cut[arc_cable(offer.arc)]) /* a spare is offered by both its ends */
    VECTOR_PUSH(&mesh->pool, &view->taken, offer);
  members->is_cut[arc_cable(offer.arc)] = false;
}

/* Of two processes that both say they are one rank, only the first is let in. */
static void take_newcomer(struct mesh *mesh, struct cable_offer offer, struct view *view,
                          struct member_set *members) {
  int rank = arc_head(mesh->topology, offer.arc);
  uint64_t chosen = view_newcomer(view, mesh->topology, rank);
  if (!chosen)
    VECTOR_PUSH(&mesh->pool, &view->joined, rank);
  if (!chosen || chosen == offer.newcomer)
    take(mesh, offer, view, members);
}

void view_choose_cables(struct mesh *mesh, const struct member_set *before,
                        const offer_list *offers, struct view *view, struct member_set *scratch) {
  const rondo_topology *t = mesh->topology;
  if (!clear_members(mesh, scratch))
    return;
  view->cut_cables.count = 0;
  memcpy(scratch->is_cut, mesh->is_cut, t->cables * sizeof *mesh->is_cut);
  for (size_t i = 0; i < offers->count; i++)
    if (!offers->items[i].newcomer)
      take(mesh, offers->items[i], view, scratch);
  find_members(mesh, view->leader, scratch);

  /* Nobody saw the cable between two lost ranks fail, but it must not bring one back with the
   * other. */
  for (int cable = 0; cable < t->cables; cable++)
    scratch->is_cut[cable] |= !scratch->is_member[arc_tail(t, 2 * cable)];
  for (size_t i = 0; view->is_growth && i < offers->count; i++) {
    struct cable_offer offer = offers->items[i];
    if (offer.newcomer && !member_set_has(before, arc_head(t, offer.arc)))
      take_newcomer(mesh, offer, view, scratch);
  }
  for (int cable = 0; cable < t->cables; cable++)
    if (scratch->is_cut[cable])
      VECTOR_PUSH(&mesh->pool, &view->cut_cables, cable);
}
