#include "node/lineage.h"

#include "base/util.h"

#include <stdlib.h>

static int compare_ranks(const void *a, const void *b) {
  return COMPARE(*(const int *)a, *(const int *)b);
}

int lineage_find_rank(const struct lineage *lineage, int ranks, int first) {
  if (!lineage->first_ranks)
    return first;
  const int *found = bsearch(&first, lineage->first_ranks, ranks, sizeof first, compare_ranks);
  return found ? (int)(found - lineage->first_ranks) : -1;
}

rondo_status lineage_build(const rondo_topology *first, const bool *is_member, const bool *is_cut,
                           struct lineage *lineage, rondo_topology **left) {
  lineage->first_ranks = POOL_NEW(&lineage->pool, int, first->nodes);
  lineage->first_cables = POOL_NEW(&lineage->pool, int, first->cables);
  int *place = POOL_NEW(&lineage->pool, int, first->nodes);
  const char *name = pool_printf(&lineage->pool, "what is left of %s", first->name);
  TRY(pool_status(&lineage->pool));
  for (int rank = 0, ranks = 0; rank < first->nodes; rank++) {
    place[rank] = is_member[rank] ? ranks : -1;
    if (is_member[rank])
      lineage->first_ranks[ranks++] = rank;
  }
  /* An uncut cable has members at both ends or at neither. */
  for (int cable = 0, cables = 0; cable < first->cables; cable++)
    if (!is_cut[cable] && is_member[arc_tail(first, 2 * cable)])
      lineage->first_cables[cables++] = cable;
  TRY(topology_copy_part(first, name, place, is_cut, left));
  if (first->hosts)
    TRY(topology_keep_hosts(first, place, is_cut, *left));
  return topology_finish(*left);
}
