/* It has the machines' graph, and each machine's first rank. The ranks' graph follows from those by
 * the same steps as in discovery, and so gets the same plans. */
#include "join/discover/cabling_text.h"

#include <jansson.h>

static void append(json_t *list, json_t *item, bool *is_whole) {
  *is_whole &= json_array_append_new(list, item) == 0;
}

char *cabling_text_write(const rondo_topology *t) {
  const rondo_topology *machines = t->hosts ? t->hosts : t;
  json_t *cables = json_array(), *hosts = json_array();
  bool is_whole = true;
  for (int arc = 0; arc < 2 * machines->cables; arc += 2)
    append(cables,
           json_pack("[iissf]", arc_tail(machines, arc), arc_head(machines, arc),
                     machines->addresses[arc], machines->addresses[arc_reverse(arc)],
                     machines->rates[arc_cable(arc)]),
           &is_whole);
  for (int host = 0; host < machines->nodes; host++)
    append(hosts, json_pack("[si]", machines->host_names[host], host_size(t, host)), &is_whole);
  json_t *root = json_pack("[oo]", cables, hosts);
  char *text = is_whole ? json_dumps(root, JSON_COMPACT) : NULL;
  json_decref(root);
  return text;
}

static rondo_status unreadable(void) {
  return FAIL(RONDO_MISMATCH,
              "the job's account of its cabling is unreadable; is it another build?");
}

static rondo_status read_cable(json_t *json, int cable, rondo_topology *t) {
  int *ends = t->tails + 2 * cable;
  const char *addresses[2];
  if (json_unpack(json, "[iissF]", &ends[0], &ends[1], &addresses[0], &addresses[1],
                  &t->rates[cable]))
    return unreadable();
  for (int end = 0; end < 2; end++) {
    if (ends[end] < 0 || ends[end] >= t->nodes)
      return unreadable();
    t->addresses[2 * cable + end] = pool_printf(&t->pool, "%s", addresses[end]);
  }
  return RONDO_OK;
}

static rondo_status read_host(json_t *json, int host, rondo_topology *t, int *first_rank) {
  const char *name;
  int ranks;
  if (json_unpack(json, "[si]", &name, &ranks) || ranks < 1 || ranks > EXPANDED_MAX_NODES)
    return unreadable();
  t->host_names[host] = pool_printf(&t->pool, "%s", name);
  first_rank[host + 1] = first_rank[host] + ranks;
  return RONDO_OK;
}

static rondo_status build(json_t *root, rondo_topology **topology) {
  json_t *cables = json_array_get(root, 0), *hosts = json_array_get(root, 1);
  if (json_array_size(hosts) == 0 || json_array_size(hosts) > EXPANDED_MAX_NODES)
    return unreadable();
  TRY(topology_allocate("auto", (int)json_array_size(hosts), (int)json_array_size(cables),
                        topology));
  rondo_topology *t = *topology;
  int *first_rank = POOL_NEW(&t->pool, int, t->nodes + 1);
  t->rates = POOL_NEW(&t->pool, double, t->cables);
  t->addresses = POOL_NEW(&t->pool, const char *, 2 * t->cables);
  t->host_names = POOL_NEW(&t->pool, const char *, t->nodes);
  TRY(pool_status(&t->pool));
  for (int cable = 0; cable < t->cables; cable++)
    TRY(read_cable(json_array_get(cables, cable), cable, t));
  for (int host = 0; host < t->nodes; host++)
    TRY(read_host(json_array_get(hosts, host), host, t, first_rank));
  TRY(pool_status(&t->pool));
  TRY(topology_finish(t));
  t->name = t->shape ? t->shape : t->name;
  if (first_rank[t->nodes] == t->nodes)
    return RONDO_OK;
  TRY(topology_expand(topology, first_rank));
  return topology_inherit_addresses(*topology);
}

rondo_status cabling_text_read(const char *text, rondo_topology **topology) {
  json_t *root = json_loads(text, 0, NULL);
  rondo_status status = build(root, topology);
  json_decref(root);
  return status;
}

rondo_status cabling_text_of_lone_machine(int ranks, rondo_topology **topology) {
  char text[64];
  snprintf(text, sizeof text, "[[], [[\"localhost\", %d]]]", ranks);
  return cabling_text_read(text, topology);
}
