#include "topology/paths/paths.h"

#include "base/sized.h"
#include "base/util.h"
#include "topology/families.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FAILED_NODES = 1 << 21 };

static rondo_status check_node(uint64_t node, uint64_t nodes) {
  if (node < nodes)
    return RONDO_OK;
  return FAIL(RONDO_INVALID, "there is no node %" PRId64 "; the nodes are 0 to %" PRIu64,
              (int64_t)node, nodes - 1);
}

static rondo_status check_query(uint64_t nodes, uint64_t from, uint64_t to,
                                const rondo_paths_options *options) {
  if (nodes < 2)
    return FAIL(RONDO_INVALID, "a path needs a topology of at least 2 nodes");
  if (nodes > RONDO_HYPERRING_MAX_NODES)
    return FAIL(RONDO_TOO_LARGE, "%" PRIu64 " nodes are past the limit of 2^62", nodes);
  TRY(check_node(from, nodes));
  TRY(check_node(to, nodes));
  if (from == to)
    return FAIL(RONDO_INVALID, "both ends are node %" PRIu64 "; name two different nodes", from);
  if (options->failed_count > MOST_FAILED_NODES)
    return FAIL(RONDO_TOO_LARGE, "the limit is %d failed nodes", MOST_FAILED_NODES);
  if (options->failed_count && !options->failed)
    return FAIL(RONDO_INVALID, "failed_count is set, but the list of failed nodes is NULL");
  for (size_t i = 0; i < options->failed_count; i++) {
    TRY(check_node(options->failed[i], nodes));
    if (options->failed[i] == from || options->failed[i] == to)
      return FAIL(RONDO_INVALID, "node %" PRIu64 " is an end of the paths, and marked as failed",
                  options->failed[i]);
  }
  return RONDO_OK;
}

static rondo_status begin(uint64_t nodes, uint64_t from, uint64_t to,
                          const rondo_paths_options *given, rondo_paths **result) {
  rondo_paths_options options;
  TRY(sized_read(&options, sizeof options, given, "rondo_paths_options"));
  TRY(check_query(nodes, from, to, &options));
  SCOPED_POOL(pool);
  rondo_paths *paths = POOL_NEW(&pool, rondo_paths, 1);
  uint64_t *failed = POOL_NEW(&pool, uint64_t, options.failed_count);
  TRY(pool_status(&pool));
  for (size_t i = 0; i < options.failed_count; i++)
    failed[i] = options.failed[i];
  *paths = (rondo_paths){pool_take(&pool),
                         nodes,
                         from,
                         to,
                         failed,
                         options.failed_count,
                         .unshortened = options.unshortened};
  *result = paths;
  return RONDO_OK;
}

static int shortest_first(const void *left, const void *right) {
  const struct path *a = left, *b = right;
  if (a->hops != b->hops)
    return COMPARE(a->hops, b->hops);
  if (a->nodes[1] != b->nodes[1] || !a->arcs)
    return COMPARE(a->nodes[1], b->nodes[1]);
  return COMPARE(a->arcs[0], b->arcs[0]);
}

static rondo_status end(rondo_status status, rondo_paths **paths) {
  if (status != RONDO_OK) {
    rondo_paths_free(*paths);
    *paths = NULL;
  } else if ((*paths)->list.count > 0) {
    qsort((*paths)->list.items, (*paths)->list.count, sizeof(struct path), shortest_first);
  }
  return status;
}

rondo_status rondo_hyperring_paths(uint64_t nodes, uint64_t from, uint64_t to,
                                   const rondo_paths_options *options, rondo_paths **paths) {
  NEED(paths);
  TRY(begin(nodes, from, to, options, paths));
  return end(paths_in_hyperring(*paths), paths);
}

rondo_status rondo_semi_hyperring_paths(uint64_t nodes, uint64_t extra_jump,
                                        const rondo_paths_options *options, rondo_paths **paths) {
  NEED(paths);
  TRY(semi_hyperring_check(nodes, extra_jump));
  TRY(begin(nodes, 0, nodes - 1, options, paths));
  return end(paths_in_semi_hyperring(*paths, extra_jump), paths);
}

static rondo_status arcs_in_hyperring(rondo_paths *paths, const rondo_topology *t) {
  TRY(paths_in_hyperring(paths));
  for (size_t i = 0; i < paths->list.count; i++) {
    struct path *path = &paths->list.items[i];
    path->arcs = POOL_NEW(&paths->pool, int, path->hops);
    TRY(pool_status(&paths->pool));
    for (int hop = 0; hop < path->hops; hop++)
      path->arcs[hop] = arc_between(t, (int)path->nodes[hop], (int)path->nodes[hop + 1]);
  }
  return RONDO_OK;
}

rondo_status paths_avoiding(const rondo_topology *t, int from, int to, const bool *cut,
                            const rondo_paths_options *options, rondo_paths **paths) {
  TRY(begin(t->nodes, from, to, options, paths));
  bool whole_hyperring = !cut && t->shape && !strncmp(t->shape, "hyperring:", 10) &&
                         !strcmp(t->name, t->shape) && !t->order && t->strands == 1;
  return end(whole_hyperring ? arcs_in_hyperring(*paths, t) : paths_by_flow(*paths, t, cut), paths);
}

rondo_status rondo_topology_paths(const rondo_topology *topology, int from, int to,
                                  const rondo_paths_options *options, rondo_paths **paths) {
  NEED(topology, paths);
  return paths_avoiding(topology, from, to, NULL, options, paths);
}

int rondo_paths_count(const rondo_paths *paths) { return (int)paths->list.count; }

static bool has_path(const rondo_paths *paths, int path) {
  return path >= 0 && path < rondo_paths_count(paths);
}

int rondo_paths_hops(const rondo_paths *paths, int path) {
  return has_path(paths, path) ? paths->list.items[path].hops : -1;
}

const uint64_t *rondo_paths_nodes(const rondo_paths *paths, int path) {
  return has_path(paths, path) ? paths->list.items[path].nodes : NULL;
}

void rondo_paths_free(rondo_paths *paths) {
  if (paths)
    pool_free(&paths->pool);
}
