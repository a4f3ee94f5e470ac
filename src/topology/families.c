/* These are built cable by cable, as a cluster file is, and get a shape's plans if they make one.
 */
#include "topology/families.h"

#include "base/ascii.h"
#include "base/util.h"

#include <rondo/paths.h>

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct graph {
  struct pool *pool;
  int nodes;
  VECTOR(int) ends;
};

static rondo_status too_large(void) {
  return FAIL(RONDO_TOO_LARGE, "it is past the limit of %d nodes and %d cables", GRAPH_MAX_NODES,
              GRAPH_MAX_CABLES);
}

static rondo_status finish(const struct graph *g, const char *name, rondo_topology **topology) {
  TRY(pool_status(g->pool));
  return topology_of_cables(name, g->nodes, (int)g->ends.count / 2, g->ends.items, topology);
}

static rondo_status add_cable(struct graph *g, int a, int b) {
  if (g->ends.count == 2 * (size_t)GRAPH_MAX_CABLES)
    return too_large();
  VECTOR_PUSH(g->pool, &g->ends, a);
  VECTOR_PUSH(g->pool, &g->ends, b);
  return pool_status(g->pool);
}

/* Reads a separator and a number, and moves past them. Gives 0 if they are not there. */
static int take_number(const char **text, char separator) {
  if (ascii_lower(**text) != separator || !isdigit((unsigned char)(*text)[1]))
    return 0;
  char *end;
  long number = strtol(*text + 1, &end, 10);
  *text = end;
  return (int)MIN(number, GRAPH_MAX_CABLES + 1);
}

static bool is_end(const char *text) { return !text[strspn(text, " \t\r\n")]; }

/* Node i has a cable to i + j for each jump j. */
static rondo_status circulant(const char *text, struct graph *g) {
  g->nodes = take_number(&text, ':');
  if (g->nodes > GRAPH_MAX_NODES)
    return too_large();
  do {
    int jump = take_number(&text, '+');
    if (g->nodes < 2 || jump < 1 || 2 * jump > g->nodes)
      return FAIL(RONDO_INVALID, "write the number of nodes, and then jumps of at most half that "
                                 "number, as in circulant:12+2+3");
    for (int node = 0; node < (2 * jump == g->nodes ? jump : g->nodes); node++)
      TRY(add_cable(g, node, (node + jump) % g->nodes));
  } while (!is_end(text));
  return RONDO_OK;
}

/* Each node of one side has a cable to each of the other. */
static rondo_status bipartite(const char *text, struct graph *g) {
  int first = take_number(&text, ':'), second = take_number(&text, 'x');
  if (first < 1 || second < 1 || !is_end(text))
    return FAIL(RONDO_INVALID, "write the two sides as in bipartite:4x4");
  g->nodes = first + second;
  for (int a = 0; a < first; a++)
    for (int b = first; b < g->nodes; b++)
      TRY(add_cable(g, a, b));
  return RONDO_OK;
}

/* Another shape, with several cables in place of each. */
static rondo_status parallel(const char *text, struct graph *g) {
  int strands = take_number(&text, ':');
  if (strands < 1 || *text != ':' || strcasestr(text, "parallel"))
    return FAIL(RONDO_INVALID, "write the cables and the shape as in parallel:2:ring:4");
  rondo_topology *single;
  TRY(rondo_topology_parse(text + 1, &single));
  g->nodes = single->nodes;
  rondo_status status = RONDO_OK;
  for (int arc = 0; arc < 2 * single->cables && status == RONDO_OK; arc += 2)
    for (int strand = 0; strand < strands && status == RONDO_OK; strand++)
      status = add_cable(g, arc_tail(single, arc), arc_head(single, arc));
  rondo_topology_free(single);
  return status;
}

static const struct family {
  const char *name;
  rondo_status (*lay)(const char *sizes, struct graph *g);
} families[] = {{"circulant", circulant}, {"bipartite", bipartite}, {"parallel", parallel}};

static const struct family *family_of(const char *name) {
  size_t length = strcspn(name, ":");
  for (const struct family *f = families; f < families + COUNT_OF(families); f++)
    if (length == strlen(f->name) && same_start(name, f->name, length))
      return f;
  return NULL;
}

bool family_has(const char *name) { return family_of(name + strspn(name, " \t")); }

rondo_status family_build(const char *name, rondo_topology **topology) {
  SCOPED_POOL(pool);
  name += strspn(name, " \t");
  char *usual = pool_printf(&pool, "%.*s", (int)strcspn(name, " \t\r\n"), name);
  TRY(pool_status(&pool));
  for (char *letter = usual; *letter; letter++)
    *letter = (char)ascii_lower(*letter);
  struct graph g = {.pool = &pool};
  rondo_status status = family_of(name)->lay(name + strcspn(name, ":"), &g);
  if (status == RONDO_OK && g.nodes > GRAPH_MAX_NODES)
    status = too_large();
  if (status == RONDO_OK)
    status = finish(&g, usual, topology);
  return status == RONDO_OK ? status : FAIL(status, "topology '%s': %s", name, rondo_last_error());
}

/* ---- The relatives of the hyper-ring in Altman, Igarashi and Motegi ---- */

rondo_status semi_hyperring_check(uint64_t nodes, uint64_t extra_jump) {
  if (nodes < 1)
    return FAIL(RONDO_INVALID, "a semi hyper-ring needs at least 1 node");
  if (extra_jump && (extra_jump >= nodes || is_power_of_two(extra_jump)))
    return FAIL(RONDO_INVALID,
                "the extra jump is %" PRId64 ", but must be below %" PRIu64 " and no power of two",
                (int64_t)extra_jump, nodes);
  return RONDO_OK;
}

static rondo_status check_size(int nodes) {
  if (nodes > GRAPH_MAX_NODES)
    return FAIL(RONDO_TOO_LARGE, "%d nodes are past the limit of %d for building this graph", nodes,
                GRAPH_MAX_NODES);
  return RONDO_OK;
}

rondo_status rondo_semi_hyperring(int nodes, int extra_jump, rondo_topology **topology) {
  NEED(topology);
  TRY(semi_hyperring_check(MAX(nodes, 0), extra_jump));
  TRY(check_size(nodes));
  SCOPED_POOL(pool);
  struct graph g = {&pool, .nodes = nodes};
  for (int jump = 1; jump < nodes; jump++)
    if (is_power_of_two(jump) || jump == extra_jump)
      for (int node = 0; node + jump < nodes; node++)
        TRY(add_cable(&g, node, node + jump));
  return finish(&g,
                extra_jump ? pool_printf(&pool, "semihyperring:%d+%d", nodes, extra_jump)
                           : pool_printf(&pool, "semihyperring:%d", nodes),
                topology);
}

static bool is_hyperring(const rondo_topology *t) {
  for (int node = 0; node < t->nodes; node++) {
    int degree = 0;
    for (int jump = 1; jump < t->nodes; jump *= 2) {
      if (arc_between(t, node, (node + jump) % t->nodes) < 0)
        return false;
      degree += is_power_of_two(t->nodes - jump) ? 1 : 2;
    }
    if (degree != topology_degree(t, node))
      return false;
  }
  return true;
}

/* The construction by doubling. shapes.c has the direct one. */
rondo_status rondo_hyperring_double(const rondo_topology *hyperring, rondo_topology **doubled) {
  NEED(hyperring, doubled);
  int nodes = 2 * hyperring->nodes;
  TRY(check_size(nodes));
  if (!is_hyperring(hyperring))
    return FAIL(RONDO_INVALID, "%s is not a hyper-ring", hyperring->name);
  SCOPED_POOL(pool);
  struct graph g = {&pool, .nodes = nodes};
  for (int copy = 0; copy < 2; copy++)
    for (int arc = 0; arc < 2 * hyperring->cables; arc += 2)
      TRY(add_cable(&g, 2 * arc_tail(hyperring, arc) + copy, 2 * arc_head(hyperring, arc) + copy));
  /* A ring of two nodes is one cable. */
  for (int node = 0; node < (nodes == 2 ? 1 : nodes); node++)
    TRY(add_cable(&g, node, (node + 1) % nodes));
  return finish(&g, pool_printf(&pool, "hyperring:%d", nodes), doubled);
}
