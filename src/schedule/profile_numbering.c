/* A launcher gives rank 0 to the machine where it runs, so one cluster has several numberings. A
 * profile that lists its hosts is matched by their names. One that does not is in the numbering of
 * a job that was started by hand. Parallel cables are in the same order in all of them. */
#include "schedule/profile_numbering.h"

#include "base/util.h"

#include <string.h>

enum { NONE = -1 };

struct profile_numbering {
  const rondo_topology *topology;
  int *ranks, *cables; /* the topology's, by the profile's */
  bool *is_taken;      /* by the topology's rank, and then by its cable */
};

/* Namesakes keep their order. Returns whether these are the topology's hosts. */
static bool match_hosts(struct profile_numbering *n, const json_t *hosts) {
  const rondo_topology *t = n->topology;
  if (!t->host_names || json_array_size(hosts) != (size_t)t->nodes)
    return false;
  for (int listed = 0; listed < t->nodes; listed++) {
    const char *name = json_string_value(json_array_get(hosts, listed));
    int rank = 0;
    while (name && rank < t->nodes && (n->is_taken[rank] || strcmp(name, t->host_names[rank]) != 0))
      rank++;
    if (!name || rank == t->nodes)
      return false;
    n->is_taken[rank] = true;
    n->ranks[listed] = rank;
  }
  return true;
}

/* Returns whether any rank has another number. */
static bool match_ranks(struct profile_numbering *n, const json_t *hosts) {
  const rondo_topology *t = n->topology;
  if (hosts ? !match_hosts(n, hosts) : !t->unlaunched_ranks)
    return false;
  bool differs = false;
  for (int rank = 0; !hosts && rank < t->nodes; rank++)
    n->ranks[t->unlaunched_ranks[rank]] = rank;
  for (int rank = 0; rank < t->nodes; rank++)
    differs |= n->ranks[rank] != rank;
  return differs;
}

static int look_up(const int *table, int count, const json_t *number) {
  double value = json_is_number(number) ? json_number_value(number) : NONE;
  return value >= 0 && value < count ? table[(int)value] : NONE;
}

struct machine_ranks {
  int first, end;
};

static struct machine_ranks machine_of(const rondo_topology *t, int rank) {
  int host = 0;
  while (t->hosts && t->first_rank[host + 1] <= rank)
    host++;
  return t->hosts ? (struct machine_ranks){t->first_rank[host], t->first_rank[host + 1]}
                  : (struct machine_ranks){rank, rank + 1};
}

static bool is_within(struct machine_ranks range, int rank) {
  return rank >= range.first && rank < range.end;
}

/* Which of a machine's ranks has a cable depends on the numbering too. */
static int take_cable(struct profile_numbering *n, int a, int b) {
  const rondo_topology *t = n->topology;
  struct machine_ranks near = machine_of(t, a), far = machine_of(t, b);
  if (near.first == far.first) {
    near = (struct machine_ranks){a, a + 1};
    far = (struct machine_ranks){b, b + 1};
  }
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    bool *is_taken = &n->is_taken[t->nodes + arc_cable(arc)];
    if (!*is_taken && is_within(near, arc_tail(t, arc)) && is_within(far, arc_head(t, arc))) {
      *is_taken = true;
      return arc_cable(arc);
    }
  }
  return NONE;
}

static rondo_status renumber_cables(struct profile_numbering *n, json_t *cables) {
  const rondo_topology *t = n->topology;
  json_auto_t *listed = json_copy(cables);
  if (json_array_size(listed) != json_array_size(cables))
    return FAIL_NO_MEMORY();
  for (int i = 0; i < t->cables; i++) {
    json_t *object = json_array_get(listed, i), *ends = json_object_get(object, "ranks");
    int a = look_up(n->ranks, t->nodes, json_array_get(ends, 0));
    int b = look_up(n->ranks, t->nodes, json_array_get(ends, 1));
    int cable = n->cables[i] = a == NONE || b == NONE ? NONE : take_cable(n, a, b);
    if (cable == NONE)
      return FAIL(RONDO_INVALID, "cable %d: it needs the \"ranks\" of two machines that %s joins",
                  i, t->name);
    if (json_array_set_new(ends, 0, json_integer(t->tails[2 * cable])) ||
        json_array_set_new(ends, 1, json_integer(t->tails[2 * cable + 1])) ||
        json_array_set(cables, cable, object))
      return FAIL_NO_MEMORY();
  }
  return RONDO_OK;
}

static rondo_status renumber_list(json_t *list, const int *table, int count) {
  for (size_t i = 0; i < json_array_size(list); i++) {
    int number = look_up(table, count, json_array_get(list, i));
    if (number != NONE && json_array_set_new(list, i, json_integer(number)))
      return FAIL_NO_MEMORY();
  }
  return RONDO_OK;
}

/* A limit with its cables listed may name any ranks of its machine, so it gets them all. */
static rondo_status renumber_limit(const struct profile_numbering *n, json_t *limit) {
  const rondo_topology *t = n->topology;
  json_t *ranks = json_object_get(limit, "ranks"), *cables = json_object_get(limit, "cables");
  int rank = look_up(n->ranks, t->nodes, json_array_get(ranks, 0));
  TRY(renumber_list(cables, n->cables, t->cables));
  if (!t->hosts || !cables || rank == NONE)
    return renumber_list(ranks, n->ranks, t->nodes);
  json_array_clear(ranks);
  for (struct machine_ranks all = machine_of(t, rank); all.first < all.end; all.first++)
    if (json_array_append_new(ranks, json_integer(all.first)))
      return FAIL_NO_MEMORY();
  return RONDO_OK;
}

rondo_status profile_renumber(const rondo_topology *t, const json_t *hosts, json_t *cables,
                              json_t *limits) {
  if (hosts && !json_is_array(hosts))
    return FAIL(RONDO_INVALID, "\"hosts\" must list a name for each rank");
  SCOPED_POOL(pool);
  struct profile_numbering n = {t, POOL_NEW(&pool, int, t->nodes), POOL_NEW(&pool, int, t->cables),
                                POOL_NEW(&pool, bool, t->nodes + t->cables)};
  TRY(pool_status(&pool));
  if (!match_ranks(&n, hosts))
    return RONDO_OK;
  TRY(renumber_cables(&n, cables));
  for (size_t i = 0; i < json_array_size(limits); i++)
    TRY(renumber_limit(&n, json_array_get(limits, i)));
  return RONDO_OK;
}
