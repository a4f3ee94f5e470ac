#include "hash_tree.h"

#include "cli/text.h"

enum { FAN_OUT = 32 };

struct level {
  const struct level *below; /* NULL at the leaves */
  size_t count;
  const struct hash *roots, *own; /* the first is NULL on other ranks */
  struct bitmap wanted;           /* the nodes above a leaf that this rank wants */
};

static const struct hash *hash_parents(const struct hash *children, size_t count) {
  struct hash *parents = lasting_alloc(divide_up(count, FAN_OUT), sizeof *parents);
  for (size_t i = 0; i < count; i += FAN_OUT)
    parents[i / FAN_OUT] = hash_bytes(children + i, MIN(FAN_OUT, count - i) * sizeof *children);
  return parents;
}

static const struct level *level_above(const struct level *below) {
  struct level *l = lasting_alloc(1, sizeof *l);
  size_t count = divide_up(below->count, FAN_OUT);
  *l = (struct level){below, count, below->roots ? hash_parents(below->roots, below->count) : NULL,
                      hash_parents(below->own, below->count), bitmap_new(count)};
  for (size_t i = 0; i < below->count; i++)
    if (bitmap_has(below->wanted, i))
      bitmap_add(l->wanted, i / FAN_OUT);
  return l;
}

struct doubt {
  size_t node;
  bool is_own; /* and not just another rank's */
};

struct doubts {
  struct doubt *items;
  size_t count, capacity;
};

/* Clears this rank's doubt of each node that equals the root's. */
static problem compare_level(const struct exchange *x, const struct level *l, struct doubts d) {
  struct byte_queue sent = {0};
  for (size_t i = 0; l->roots && i < d.count; i++)
    queue_add(&sent, &l->roots[d.items[i].node], sizeof *l->roots);
  problem why = exchange_share(x, &sent);
  const struct hash *roots = (const void *)queue_front(&sent);
  for (size_t i = 0; !why && i < d.count; i++) {
    size_t node = d.items[i].node;
    d.items[i].is_own &= bitmap_has(l->wanted, node) && !hash_equal(l->own[node], roots[i]);
  }
  queue_free(&sent);
  return why;
}

/* Replaces the doubts with the children of those that any rank still has. */
static problem descend(const struct exchange *x, const struct level *below, struct doubts *d) {
  struct bitmap anyones = bitmap_new(d->count);
  for (size_t i = 0; i < d->count; i++)
    if (d->items[i].is_own)
      bitmap_add(anyones, i);
  problem why = exchange_unite(x, anyones);
  struct doubts children = {0};
  for (size_t i = 0; i < d->count; i++) {
    size_t first = d->items[i].node * FAN_OUT, end = MIN(first + FAN_OUT, below->count);
    for (size_t child = first; bitmap_has(anyones, i) && child < end; child++)
      LASTING_PUSH(&children, (struct doubt){child, d->items[i].is_own});
  }
  *d = children;
  return why;
}

problem hash_tree_compare(const struct exchange *x, const struct hash *roots,
                          const struct hash *own, struct bitmap wanted, struct bitmap differing) {
  const struct level leaves = {NULL, wanted.count, exchange_is_root(x) ? roots : NULL, own, wanted};
  const struct level *l = &leaves;
  while (l->count > FAN_OUT)
    l = level_above(l);
  struct doubts d = {0};
  for (size_t node = 0; node < l->count; node++)
    LASTING_PUSH(&d, (struct doubt){node, true});
  problem why = compare_level(x, l, d);
  for (; !why && l->below && d.count > 0; l = l->below) {
    why = descend(x, l->below, &d);
    why = why ? why : compare_level(x, l->below, d);
  }
  for (size_t i = 0; i < d.count && !why; i++)
    if (d.items[i].is_own)
      bitmap_add(differing, d.items[i].node);
  for (size_t leaf = 0; leaf < leaves.count; leaf++)
    if (bitmap_has(wanted, leaf) && !hash_is_known(own[leaf]))
      bitmap_add(differing, leaf);
  return why;
}
