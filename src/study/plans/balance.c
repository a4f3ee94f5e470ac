/* Whether a plan loads every link alike at every step, read off its moves. */
#include "base/sized.h"
#include "base/util.h"
#include "study/plans/study.h"

#include <string.h>

rondo_status rondo_plan_balance(const rondo_plan *plan, rondo_balance *balance) {
  NEED(plan);
  const struct pattern *p = plan->plan.pattern;
  SCOPED_POOL(pool);
  rondo_balance b = {.balanced = true, .links = pattern_links(p)};
  uint64_t *load = POOL_NEW(&pool, uint64_t, b.links);
  TRY(pool_status(&pool));

  for (int step = 0; step < p->steps && b.balanced; step++) {
    memset(load, 0, b.links * sizeof *load);
    for (const struct move *move = &p->moves.items[p->first_move[step]];
         move < &p->moves.items[p->first_move[step + 1]]; move++)
      load[move_link(p, move)] += move->share.end - move->share.start;
    uint64_t total = 0, least = UINT64_MAX, most = 0;
    for (int link = 0; link < b.links; link++) {
      total += load[link];
      least = MIN(least, load[link]);
      most = MAX(most, load[link]);
    }
    if (least != most)
      b = (rondo_balance){.step = step,
                          .links = b.links,
                          .total = (double)total / WHOLE_BLOCK,
                          .least = (double)least / WHOLE_BLOCK,
                          .most = (double)most / WHOLE_BLOCK};
  }
  return sized_write(balance, &b, sizeof b, "rondo_balance");
}
