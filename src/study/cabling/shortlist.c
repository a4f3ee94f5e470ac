/* All the grids, since they have plans of their own. Of the circulants, which are too many, only
 * the few whose nodes are closest. */
#include "base/random.h"
#include "base/util.h"
#include "study/cabling/cabling.h"

#include <string.h>

enum { CIRCULANTS_DRAWN = 3000, CIRCULANTS_KEPT = 3 };

struct shortlist {
  struct pool *pool;
  int nodes, ports;
  name_list *names;
};

/* Ports to spare go to cables beside the others. A torus with many to spare stands no chance, and
 * is slow to plan on. */
static void add(struct shortlist *l, const char *name, int degree) {
  if (degree > l->ports || !name)
    return;
  VECTOR_PUSH(l->pool, l->names, name);
  if (2 * degree <= l->ports && (l->ports < 3 * degree || !strstr(name, "torus")))
    VECTOR_PUSH(l->pool, l->names, pool_printf(l->pool, "parallel:%d:%s", l->ports / degree, name));
}

/* Goes on from a name with rising sides, whose product is `rest`. */
static void add_tori(struct shortlist *l, const char *name, int degree, int least, int rest) {
  if (rest == 1)
    add(l, name, degree);
  for (int side = least; name && side <= rest && side < l->nodes; side++)
    if (rest % side == 0)
      add_tori(l, pool_printf(l->pool, "%s%c%d", name, degree ? 'x' : ':', side),
               degree + MIN(side - 1, 2), side, rest / side);
}

struct circulant {
  spread spread;
  bool has_jump[ADVICE_MOST_NODES / 2 + 1];
};

/* Every node sees the same, so one search does. */
static spread measure(const struct circulant *c, int nodes) {
  int hops[ADVICE_MOST_NODES], queue[ADVICE_MOST_NODES] = {0}, reached = 1, total = 0;
  memset(hops, -1, sizeof hops);
  hops[0] = 0;
  for (int next = 0; next < reached; next++)
    for (int jump = 1; jump < nodes; jump++) {
      int peer = (queue[next] + jump) % nodes;
      if (!c->has_jump[MIN(jump, nodes - jump)] || hops[peer] >= 0)
        continue;
      hops[peer] = hops[queue[next]] + 1;
      total += hops[peer];
      queue[reached++] = peer;
    }
  return reached < nodes ? INT64_MAX : spread_of(hops[queue[nodes - 1]], total);
}

static struct circulant draw_circulant(const struct shortlist *l, struct random *chance) {
  struct circulant c = {0};
  c.has_jump[l->nodes / 2] = l->nodes % 2 == 0 && l->ports % 2 == 1;
  for (int drawn = 0; drawn < l->ports / 2;) {
    int jump = 1 + (int)random_below(chance, (l->nodes - 1) / 2);
    drawn += !c.has_jump[jump];
    c.has_jump[jump] = true;
  }
  c.spread = measure(&c, l->nodes);
  return c;
}

/* Two of equal spread are most likely one graph, and then the shorter jumps are easier to cable. */
static void keep_if_good(struct circulant kept[CIRCULANTS_KEPT], struct circulant c) {
  for (int i = 0; i < CIRCULANTS_KEPT; i++) {
    if (c.spread == kept[i].spread) {
      if (memcmp(c.has_jump, kept[i].has_jump, sizeof c.has_jump) > 0)
        kept[i] = c;
      return;
    }
    if (c.spread < kept[i].spread) {
      struct circulant worse = kept[i];
      kept[i] = c;
      c = worse;
    }
  }
}

static void add_circulants(struct shortlist *l) {
  struct random chance = {1};
  struct circulant kept[CIRCULANTS_KEPT];
  for (int i = 0; i < CIRCULANTS_KEPT; i++)
    kept[i] = (struct circulant){.spread = INT64_MAX};
  for (int i = 0; i < CIRCULANTS_DRAWN; i++)
    keep_if_good(kept, draw_circulant(l, &chance));
  for (int i = 0; i < CIRCULANTS_KEPT && kept[i].spread < INT64_MAX; i++) {
    const char *name = pool_printf(l->pool, "circulant:%d", l->nodes);
    for (int jump = 1; name && jump <= l->nodes / 2; jump++)
      if (kept[i].has_jump[jump])
        name = pool_printf(l->pool, "%s+%d", name, jump);
    add(l, name, l->ports);
  }
}

rondo_status shortlist_make(struct pool *pool, int nodes, int ports, name_list *names) {
  struct shortlist l = {pool, nodes, ports, names};
  add(&l, pool_printf(pool, "ring:%d", nodes), MIN(nodes - 1, 2));
  add(&l, pool_printf(pool, "full:%d", nodes), nodes - 1);
  add_tori(&l, "torus", 0, 2, nodes);
  add(&l, pool_printf(pool, "hyperring:%d", nodes), ports);
  add(&l, pool_printf(pool, "bipartite:%dx%d", nodes / 2, nodes - nodes / 2), nodes - nodes / 2);
  if (ports > 2 && ports < nodes - 1)
    add_circulants(&l);
  return pool_status(pool);
}
