/* What the ranks agree on for an epoch. */
#ifndef RONDO_PROTOCOL_CONTROL_VIEW_H
#define RONDO_PROTOCOL_CONTROL_VIEW_H

#include "protocol/control/mesh.h"

/* A cable that is connected again, and could be taken back. */
struct cable_offer {
  int arc;              /* from the member that offers it */
  uint64_t incarnation; /* of the connection */
  uint64_t newcomer;    /* the incarnation of the rank at its far end; 0 if that is a member */
};

typedef VECTOR(struct cable_offer) offer_list;

struct broadcast_total {
  int root;
  uint64_t posted;
};

/* Its members are the ranks that uncut cables join to the leader. */
struct view {
  int leader;
  uint64_t resume;     /* the fewest collectives that any member had finished */
  bool is_growth;      /* all its old members came to it by rondo_grow, and nothing had failed */
  uint64_t generation; /* how many views up to this one were no growths */
  VECTOR(int) cut_cables;
  offer_list taken;
  VECTOR(int) joined; /* the ranks that this call of rondo_grow has let in, by any of its views */
  VECTOR(struct broadcast_total) broadcasts; /* only if it takes anything */
};

void view_copy(struct pool *pool, struct view *to, const struct view *from);

/* How many numbers view_write puts into a frame. */
size_t view_length(const struct view *view);
void view_write(struct frame *frame, const struct view *view);
void view_read(struct mesh *mesh, struct reader *reader, struct view *view);

static inline size_t offers_length(const offer_list *offers) { return 1 + 3 * offers->count; }
void offers_write(struct frame *frame, const offer_list *offers);

/* Adds to the list. */
void offers_read(struct mesh *mesh, struct reader *reader, offer_list *offers);

/* The offer by which the view takes a cable back, or NULL. */
const struct cable_offer *view_find_offer(const struct view *view, int cable);

/* The incarnation of a rank that this very view lets in, or 0. */
uint64_t view_newcomer(const struct view *view, const rondo_topology *t, int rank);

bool view_has_joined(const struct view *view, int rank);

/* A view's members and cables, spelled out. */
struct member_set {
  int size, lowest; /* of the members */
  bool *is_member;  /* by rank; NULL in epoch 0, when all are */
  bool *is_cut;     /* by cable, likewise */
};

static inline bool member_set_has(const struct member_set *members, int rank) {
  return !members->is_member || members->is_member[rank];
}

/* Both reuse the set's arrays, and leave it unusable if the mesh's pool fails. */
void view_spell_out(struct mesh *mesh, const struct view *view, struct member_set *members);

/* Gives a view that has its leader and `is_growth` its cables: those that the mesh has not lost,
 * and the offers that can be taken. `scratch` ends up with the members that it keeps. */
void view_choose_cables(struct mesh *mesh, const struct member_set *before,
                        const offer_list *offers, struct view *view, struct member_set *scratch);

#endif
