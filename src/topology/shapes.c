/* The named shapes. Each is a grid of ranks and a set of jumps along its dimensions. */
#include "base/ascii.h"
#include "base/text_file.h"
#include "base/util.h"
#include "topology/families.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_SIZE = 256 };

enum size_form { NODE_COUNT, SIDE_LIST, DIMENSION_COUNT };

/* Each returns the jump length that follows `length`. The first length is 1. */
static int only_one(int length) { return length + TOPOLOGY_MAX_NODES; }
static int doubled(int length) { return 2 * length; }
static int every_length(int length) { return length + 1; }

static const struct shape {
  const char *name;
  enum size_form form;
  bool wraps;
  int (*next_length)(int length);
} shapes[] = {
    {"ring", NODE_COUNT, true, only_one},     {"torus", SIDE_LIST, true, only_one},
    {"hyperring", NODE_COUNT, true, doubled}, {"hypercube", DIMENSION_COUNT, true, only_one},
    {"line", NODE_COUNT, false, only_one},    {"mesh", SIDE_LIST, false, only_one},
    {"full", NODE_COUNT, true, every_length},
};

struct grid {
  const struct shape *shape;
  char name[NAME_SIZE];
  int nodes, dimensions, sides[TOPOLOGY_MAX_DIMENSIONS];
};

/* One way of a pair of opposite jumps. A jump half way round is its own opposite. */
struct jump {
  int stride, side, length;
};
typedef VECTOR(struct jump) jump_list;

static rondo_status add_side(struct grid *grid, const char *text, long side) {
  if (side < 1)
    return FAIL(RONDO_INVALID, "topology '%s': a size must be at least 1", text);
  if (side > TOPOLOGY_MAX_NODES / grid->nodes || grid->dimensions == TOPOLOGY_MAX_DIMENSIONS)
    return FAIL(RONDO_TOO_LARGE, "topology '%s' is past the limit of %d nodes in %d dimensions",
                text, TOPOLOGY_MAX_NODES, TOPOLOGY_MAX_DIMENSIONS);
  grid->sides[grid->dimensions++] = (int)side;
  grid->nodes *= (int)side;
  return RONDO_OK;
}

static rondo_status parse_sizes(struct grid *grid, const char *text, const char *sizes) {
  enum size_form form = grid->shape->form;
  snprintf(grid->name, NAME_SIZE, "%s", grid->shape->name);
  char separator = ':';
  for (char *end; isdigit((unsigned char)*sizes); sizes = end + 1, separator = 'x') {
    long number = strtol(sizes, &end, 10);
    for (long i = 0; i < (form == DIMENSION_COUNT ? number : 1); i++)
      TRY(add_side(grid, text, form == DIMENSION_COUNT ? 2 : number));
    APPEND(grid->name, "%c%ld", separator, number);
    if (!end[strspn(end, " \t\r\n")])
      return RONDO_OK;
    if (form != SIDE_LIST || ascii_lower(*end) != 'x')
      break;
  }
  return FAIL(RONDO_INVALID, "topology '%s': write the size as in %s:%s", text, grid->shape->name,
              form == SIDE_LIST ? "3x4" : "4");
}

static rondo_status parse_grid(const char *text, struct grid *grid) {
  text += strspn(text, " \t");
  size_t length = strcspn(text, ":");
  for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++)
    if (length == strlen(shape->name) && same_start(text, shape->name, length)) {
      *grid = (struct grid){.shape = shape, .nodes = 1};
      return parse_sizes(grid, text, text + length + (text[length] == ':'));
    }
  return FAIL(RONDO_INVALID,
              "unknown topology '%s'; the shapes are ring:8, torus:3x4x5, hyperring:11, "
              "hypercube:4, line:5, mesh:3x4, full:4, circulant:12+2+3, bipartite:4x4 and "
              "parallel:2:ring:4",
              text);
}

static rondo_status list_jumps(struct pool *pool, const struct grid *grid, jump_list *jumps) {
  for (int d = 0, stride = grid->nodes; d < grid->dimensions; d++) {
    int side = grid->sides[d];
    stride /= side;
    bool *taken = POOL_NEW(pool, bool, side);
    TRY(pool_status(pool));
    for (int length = 1; length < side; length = grid->shape->next_length(length))
      if (!taken[length]) {
        taken[side - length] = true;
        VECTOR_PUSH(pool, jumps, (struct jump){stride, side, length});
      }
  }
  return pool_status(pool);
}

static bool is_own_opposite(struct jump jump) { return 2 * jump.length == jump.side; }

static long count_cables(const struct grid *grid, const jump_list *jumps) {
  long cables = 0;
  for (size_t j = 0; j < jumps->count; j++) {
    struct jump jump = jumps->items[j];
    cables += !grid->shape->wraps     ? grid->nodes - grid->nodes / jump.side
              : is_own_opposite(jump) ? grid->nodes / 2
                                      : grid->nodes;
  }
  return cables;
}

/* Symmetric shapes number their ports by jump, so that a port means the same at every node. */
static void lay_cables(rondo_topology *t, const jump_list *jumps) {
  int degree = 2 * t->cables / t->nodes;
  for (int node = 0, arc = 0; node < t->nodes; node++)
    for (int j = 0, port = 0; j < (int)jumps->count; j++) {
      struct jump jump = jumps->items[j];
      int out = port, back = port + !is_own_opposite(jump);
      port = back + 1;
      bool wraps = node / jump.stride % jump.side + jump.length >= jump.side;
      if (wraps && (!t->symmetric || is_own_opposite(jump)))
        continue;
      int peer = node + (jump.length - (wraps ? jump.side : 0)) * jump.stride;
      t->tails[arc] = node;
      t->tails[arc + 1] = peer;
      if (t->symmetric) {
        t->ports[node * degree + out] = arc;
        t->ports[peer * degree + back] = arc + 1;
      }
      arc += 2;
    }
  if (!t->symmetric)
    topology_number_ports(t);
  else
    for (int node = 0; node <= t->nodes; node++)
      t->first_port[node] = node * degree;
}

rondo_status rondo_topology_parse(const char *name, rondo_topology **topology) {
  NEED(name, topology);
  if (family_has(name))
    return family_build(name, topology);
  SCOPED_POOL(pool);
  struct grid grid;
  jump_list jumps = {0};
  TRY(parse_grid(name, &grid));
  TRY(list_jumps(&pool, &grid, &jumps));
  long cables = count_cables(&grid, &jumps);
  if (cables > TOPOLOGY_MAX_CABLES)
    return FAIL(RONDO_TOO_LARGE, "topology '%s' has %ld cables; the limit is %d", grid.name, cables,
                TOPOLOGY_MAX_CABLES);
  int *hops = POOL_NEW(&pool, int, grid.nodes);
  int *order = POOL_NEW(&pool, int, grid.nodes);
  TRY(pool_status(&pool));

  rondo_topology *t;
  TRY(topology_allocate(grid.name, grid.nodes, (int)cables, &t));
  t->shape = t->name;
  t->symmetric = t->wraps = grid.shape->wraps;
  t->strands = 1;
  t->dimensions = grid.dimensions;
  memcpy(t->sides, grid.sides, sizeof t->sides);
  lay_cables(t, &jumps);

  /* Node 0 is a corner, if there are corners, so no node is farther from the rest. */
  topology_search(t, 0, hops, order);
  t->diameter = hops[order[t->nodes - 1]];
  for (int d = 0; d < t->dimensions && !t->symmetric; d++)
    t->centre = t->centre * t->sides[d] + (t->sides[d] - 1) / 2;
  *topology = t;
  return RONDO_OK;
}
