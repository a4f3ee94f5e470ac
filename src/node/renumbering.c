#include "node/renumbering.h"

#include "base/util.h"

#include <stdlib.h>

static int compare_ranks(const void *a, const void *b) {
  return COMPARE(*(const int *)a, *(const int *)b);
}

int renumbering_find_rank(const struct renumbering *renumbering, int ranks, int first) {
  if (!renumbering->first_ranks)
    return first;
  const int *found = bsearch(&first, renumbering->first_ranks, ranks, sizeof first, compare_ranks);
  return found ? (int)(found - renumbering->first_ranks) : -1;
}

rondo_status renumbering_build(const rondo_topology *first, const bool *is_member,
                               const bool *is_cut, struct renumbering *renumbering,
                               rondo_topology **left) {
  renumbering->first_ranks = POOL_NEW(&renumbering->pool, int, first->nodes);
  renumbering->first_cables = POOL_NEW(&renumbering->pool, int, first->cables);
  int *place = POOL_NEW(&renumbering->pool, int, first->nodes);
  const char *name = pool_printf(&renumbering->pool, "what is left of %s", first->name);
  TRY(pool_status(&renumbering->pool));
  for (int rank = 0, ranks = 0; rank < first->nodes; rank++) {
    place[rank] = is_member[rank] ? ranks : -1;
    if (is_member[rank])
      renumbering->first_ranks[ranks++] = rank;
  }
  /* An uncut cable has members at both ends or at neither. */
  for (int cable = 0, cables = 0; cable < first->cables; cable++)
    if (!is_cut[cable] && is_member[arc_tail(first, 2 * cable)])
      renumbering->first_cables[cables++] = cable;
  TRY(topology_copy_part(first, name, place, is_cut, left));
  if (first->hosts)
    TRY(topology_keep_hosts(first, place, is_cut, *left));
  return topology_finish(*left);
}
