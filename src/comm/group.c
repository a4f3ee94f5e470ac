/* Making a group.
 *
 * Each member works out the group's network alone, opens an endpoint with a circuit for each of its
 * cables there, and then sends every other member a card: the endpoint's id, and a fingerprint of
 * the members. Nobody can address an endpoint before it has that card, so nothing arrives early.
 * Ranks on the way are told nothing, since packets carry their routes. */
#include "base/float_mode.h"
#include "base/random.h"
#include "base/util.h"
#include "comm/messages.h"
#include "node/circuit_link.h"
#include "schedule/group_network.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_GROUPS = 1024 };

struct card {
  uint64_t endpoint, members;
};

/* The trade of cards with one other member. */
struct trade {
  struct message_op out, in;
  struct card theirs;
};

struct founding {
  rondo_comm *parent;
  struct group_request request; /* in ranks as at start-up */
  enum purpose purpose;
  int tag;
  rondo_comm *group;
  struct card own;
  struct trade *trades; /* by rank in the group */
};

static rondo_status open_circuit(rondo_comm *group, const struct route *routes, int index) {
  struct relay *relay = &group->node->relay_io.relay;
  struct endpoint *endpoint = &group->client.endpoint;
  struct port *port = &group->client.engine.ports[index];
  int arc = port_arc(group->topology, group->rank, index);
  const struct route *route = &routes[arc_cable(arc)];
  struct way way;
  TRY(way_make(&group->pool, relay, route, arc != 2 * arc_cable(arc), &way));
  circuit_init(&endpoint->circuits[index], relay, way,
               &endpoint->contacts[first_rank(&group->renumbering, port->peer)],
               arc_port(group->topology, arc_reverse(arc)));
  endpoint->circuit_count++;
  port->link = circuit_link_open(&endpoint->circuits[index]);
  if (!port->link)
    return FAIL_NO_MEMORY();
  snprintf(port->link->description, LINK_DESCRIPTION_SIZE, "a circuit of %d hop%s", route->hops,
           route->hops == 1 ? "" : "s");
  link_describe(port->link, port->cable, port->peer);
  return RONDO_OK;
}

/* A group outlasts a growth, which its members enter at different times. So that they still agree
 * on the groups that they make from it, it keeps the map that it began with. */
static rondo_status keep_map(rondo_comm *group, struct route_map map) {
  bool *is_cut = POOL_NEW(&group->pool, bool, map.topology->cables);
  TRY(pool_status(&group->pool));
  group->map = map;
  group->map.is_cut = memcpy(is_cut, map.is_cut, map.topology->cables * sizeof *is_cut);
  return RONDO_OK;
}

static rondo_status build(struct founding *f) {
  rondo_comm *group = f->group;
  int count = f->request.count;
  struct group_network network = {0};
  rondo_status status = group_network_make(&group->pool, &f->request, &network);
  group->own_topology = network.topology;
  TRY(status);
  TRY(keep_map(group, f->parent->map));
  group->topology = network.topology;
  group->network = network.network;
  group->renumbering.first_ranks = POOL_NEW(&group->pool, int, count);
  TRY(pool_status(&group->pool));
  memcpy(group->renumbering.first_ranks, f->request.members, count * sizeof(int));
  while (f->request.members[group->rank] != group->node->job.rank)
    group->rank++;
  TRY(comm_equip(group));

  int ports = group->client.engine.port_count;
  group->client.endpoint.circuits = POOL_NEW(&group->pool, struct circuit, ports);
  TRY(pool_status(&group->pool));
  for (int port = 0; port < ports; port++)
    TRY(open_circuit(group, network.routes, port));
  node_add_client(group->node, &group->client);
  group->is_client = true;
  return RONDO_OK;
}

/* ---- Trading cards ---- */

static rondo_status send_cards(struct founding *f) {
  f->own.endpoint = f->group->client.endpoint.id;
  for (int rank = 0; rank < f->request.count; rank++)
    f->own.members = fingerprint(f->own.members, f->request.members[rank]);
  for (int rank = 0; rank < f->request.count; rank++) {
    struct trade *trade = &f->trades[rank];
    trade->out = (struct message_op){
        &f->parent->client.endpoint, f->purpose, f->request.members[rank], f->tag, (char *)&f->own,
        .length = sizeof f->own};
    trade->in = trade->out;
    trade->in.buffer = (char *)&trade->theirs;
    if (rank == f->group->rank)
      continue;
    TRY(message_op_post_receive(f->parent, &trade->in));
    TRY(message_op_post_send(f->parent, &trade->out));
  }
  return RONDO_OK;
}

static bool disagrees(const struct founding *f, const struct trade *trade) {
  return trade->in.state == MESSAGE_OP_DONE && trade->theirs.members != f->own.members;
}

/* A member whose card shows that the group will never form, or -1. */
static int find_obstacle(const struct founding *f) {
  for (int rank = 0; rank < f->request.count; rank++) {
    const struct trade *trade = &f->trades[rank];
    if (rank == f->group->rank)
      continue;
    if (message_op_has_ended(&trade->in) ? disagrees(f, trade)
                                         : message_op_is_hopeless(f->parent, &trade->in, true))
      return rank;
  }
  return -1;
}

static bool cards_are_in(void *founding) {
  const struct founding *f = founding;
  if (f->parent->node->is_halted)
    return false;
  for (int rank = 0; rank < f->request.count; rank++)
    if (rank != f->group->rank && !message_op_has_ended(&f->trades[rank].in))
      return find_obstacle(f) >= 0;
  return true;
}

static rondo_status take_card(struct founding *f, int rank) {
  struct trade *trade = &f->trades[rank];
  TRY(message_op_finish(f->parent, &trade->in, NULL));
  if (disagrees(f, trade))
    return FAIL(RONDO_MISMATCH,
                "ranks %d and %d differ in the members, or their order, of the group with tag %d",
                f->parent->rank, message_op_peer_rank(&trade->in), f->tag);
  struct contact *contact = &f->group->client.endpoint.contacts[f->request.members[rank]];
  contact->endpoint = trade->theirs.endpoint;
  contact->is_watched = contact->watches_us = true;
  return message_op_finish(f->parent, &trade->out, NULL);
}

static rondo_status trade_cards(struct founding *f) {
  TRY(send_cards(f));
  TRY(comm_wait(f->parent,
                (struct wait){.is_over = cards_are_in, .subject = f, .needs_relay = true}));
  int obstacle = find_obstacle(f);
  if (obstacle >= 0)
    return take_card(f, obstacle);
  struct contact *contacts = f->group->client.endpoint.contacts;
  contacts[f->group->node->job.rank].endpoint = f->own.endpoint;
  for (int rank = 0; rank < f->request.count; rank++)
    if (rank != f->group->rank)
      TRY(take_card(f, rank));
  return RONDO_OK;
}

/* ---- The calls ---- */

static rondo_status build_and_meet(struct founding *f) {
  if (!f->group || !f->trades)
    return FAIL_NO_MEMORY();
  TRY(build(f));
  return trade_cards(f);
}

static rondo_status found(struct founding *f, rondo_comm **group) {
  rondo_comm *parent = f->parent;
  struct node *node = parent->node;
  assert(f->request.count > 0);
  f->request.whole = &node->job.network;
  f->request.map = &parent->map;
  f->trades = calloc(rondo_size(parent), sizeof *f->trades);
  f->group = malloc(sizeof *f->group);
  if (f->group) {
    *f->group = (rondo_comm){
        .node = node, .client = {.is_group = true, .bell = -1}, .timeout = parent->timeout};
    memcpy(f->group->user_ops, parent->user_ops, sizeof parent->user_ops);
  }

  node_enter(node);
  rondo_status status = comm_check(parent);
  if (status == RONDO_OK) {
    uint32_t generation = node->generation;
    status = build_and_meet(f);
    if (status != RONDO_OK &&
        node->generation == generation) /* which also lets go of the operations */
      status = node_fail(node, status);
  }
  comm_leave(parent, status);

  free(f->trades);
  if (status == RONDO_OK)
    *group = f->group;
  else if (f->group)
    comm_destroy(f->group);
  return status;
}

static rondo_status check_room(rondo_comm *comm, const char *call) {
  TRY(comm_require_relay(comm, call));
  node_enter(comm->node);
  bool is_full = comm->node->client_count > MOST_GROUPS;
  node_leave(comm->node);
  return is_full ? FAIL(RONDO_TOO_LARGE, "a rank is in at most %d groups at once", MOST_GROUPS)
                 : RONDO_OK;
}

static rondo_status list_members(const rondo_comm *comm, const int *ranks, int count,
                                 int *members) {
  bool is_listed[JOB_MAX_RANKS] = {0};
  if (count < 1 || count > rondo_size(comm))
    return FAIL(RONDO_INVALID, "a group of these ranks has 1 to %d, not %d", rondo_size(comm),
                count);
  for (int i = 0; i < count; i++) {
    if (ranks[i] < 0 || ranks[i] >= rondo_size(comm))
      return FAIL(RONDO_INVALID, "rondo_group: there is no rank %d among %d", ranks[i],
                  rondo_size(comm));
    if (is_listed[ranks[i]])
      return FAIL(RONDO_INVALID, "rondo_group: rank %d is listed twice", ranks[i]);
    is_listed[ranks[i]] = true;
    members[i] = first_rank(&comm->renumbering, ranks[i]);
  }
  if (!is_listed[comm->rank])
    return FAIL(RONDO_INVALID, "only members call rondo_group, and rank %d is none", comm->rank);
  return RONDO_OK;
}

rondo_status rondo_group(rondo_comm *comm, const int *ranks, int count, int tag,
                         rondo_comm **group) {
  DEFAULT_FLOAT_MODE();
  NEED(group);
  *group = NULL;
  NEED(comm, ranks);
  if (tag < 0)
    return FAIL(RONDO_INVALID, "rondo_group: the tag %d is negative", tag);
  int members[JOB_MAX_RANKS];
  TRY(list_members(comm, ranks, count, members));
  TRY(check_room(comm, __func__));
  return found(
      &(struct founding){comm, {.members = members, .count = count}, PURPOSE_GROUP, .tag = tag},
      group);
}

/* What each rank asks of a split. */
struct wish {
  int colour, key, rank;
};

static int compare_wishes(const void *first, const void *second) {
  const struct wish *a = first, *b = second;
  if (a->colour != b->colour)
    return COMPARE(a->colour, b->colour);
  return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->rank, b->rank);
}

rondo_status rondo_split(rondo_comm *comm, int color, int key, rondo_comm **group) {
  DEFAULT_FLOAT_MODE();
  NEED(group);
  *group = NULL;
  NEED(comm);
  TRY(check_room(comm, __func__));
  struct wish own = {color, key, comm->rank}, wishes[JOB_MAX_RANKS];
  TRY(request_run(
      comm, &(struct arguments){RONDO_ALLGATHER, &own, wishes, sizeof own, .purpose = CALL_SPLIT}));
  if (color < 0)
    return RONDO_OK;

  int members[JOB_MAX_RANKS], colours[JOB_MAX_RANKS], count = 0;
  memset(colours, NO_COLOUR, sizeof colours);
  qsort(wishes, rondo_size(comm), sizeof *wishes, compare_wishes);
  for (int i = 0, start = 0; i < rondo_size(comm); i++) {
    int first = first_rank(&comm->renumbering, wishes[i].rank);
    if (wishes[i].colour != wishes[start].colour)
      start = i;
    if (wishes[i].colour >= 0)
      colours[first] = start;
    if (wishes[i].colour == color)
      members[count++] = first;
  }
  return found(&(struct founding){comm,
                                  {.members = members, .count = count, .colours = colours},
                                  .purpose = PURPOSE_SPLIT},
               group);
}
