#include "study/plans/covers.h"

#include "base/util.h"

enum { MOST_COVERS = 1 << 26, MOST_RECENT_BITS = 16 };

/* Many ranks cut at the same places. Remembering the latest keeps most repeats out of the sort. */
static rondo_status cut_at_transfers(struct pool *pool, const struct schedule *s, cuts *c) {
  SCOPED_POOL(scratch);
  int bits = MIN(log2_up(s->transfers.count + 2), MOST_RECENT_BITS);
  size_t *recent = POOL_NEW(&scratch, size_t, (size_t)1 << bits);
  TRY(pool_status(&scratch));
  for (size_t i = 0; i < 2 * s->transfers.count; i++) {
    size_t cut = s->transfers.items[i / 2].offset + i % 2 * s->transfers.items[i / 2].bytes;
    size_t *seen = &recent[cut * 0x9e3779b97f4a7c15 >> (64 - bits)];
    if (*seen != cut)
      VECTOR_PUSH(pool, c, cut);
    *seen = cut;
  }
  return cuts_sort(pool, c);
}

rondo_status covers_build(struct pool *pool, const struct schedule *schedule,
                          struct covers *covers) {
  const struct transfer *transfers = schedule->transfers.items;
  const cuts *c = &covers->cuts;
  TRY(cut_at_transfers(pool, schedule, &covers->cuts));
  SCOPED_POOL(scratch);
  uint32_t *first_atom = POOL_NEW(&scratch, uint32_t, schedule->transfers.count);
  size_t *ends = covers->first = POOL_NEW(pool, size_t, c->count + 1), total = 0;
  TRY(pool_status(&scratch));
  TRY(pool_status(pool));

  for (size_t i = 0; i < schedule->transfers.count; i++) {
    struct atom_span span = cuts_find(c, transfers[i].offset, transfers[i].bytes);
    first_atom[i] = (uint32_t)span.first;
    total += span.end - span.first;
    if (total > MOST_COVERS)
      return FAIL(RONDO_TOO_LARGE, "the transfers cut each other into more than %d pieces",
                  MOST_COVERS);
    for (size_t atom = span.first; atom < span.end; atom++)
      ends[atom]++;
  }
  for (size_t atom = 1; atom <= c->count; atom++)
    ends[atom] += ends[atom - 1];
  covers->transfers = POOL_NEW(pool, uint32_t, total);
  TRY(pool_status(pool));
  for (size_t i = schedule->transfers.count; i-- > 0;)
    for (size_t atom = first_atom[i]; c->items[atom] < transfers[i].offset + transfers[i].bytes;)
      covers->transfers[--ends[atom++]] = (uint32_t)i;
  return RONDO_OK;
}
