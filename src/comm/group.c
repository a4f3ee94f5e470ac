/* Making a group.
 *
 * Each member works out the group's network alone, and opens an endpoint with a circuit for each of
 * its cables there. It then sends every other member an announcement: the endpoint's id, and a
 * fingerprint of the members. Nobody can address an endpoint before it has that, so nothing arrives
 * early. Ranks on the way are told nothing, since packets carry their routes. */
#include "base/float_mode.h"
#include "base/random.h"
#include "base/util.h"
#include "comm/messages.h"
#include "node/group_link.h"
#include "schedule/group_network.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_GROUPS = 1024 };

struct group_announcement {
  uint64_t endpoint, members;
};

/* The exchange of announcements with one other member. */
struct member_exchange {
  struct message_op out, in;
  struct group_announcement theirs;
};

struct group_setup {
  rondo_comm *parent;
  struct group_request request; /* in ranks as at start-up */
  enum purpose purpose;
  int tag;
  rondo_comm *group;
  struct group_announcement own;
  struct member_exchange *exchanges; /* by rank in the group */
};

/* A group outlasts a growth, which its members enter at different times. So that they still agree
 * on the groups that they make from it, it keeps the map that it began with. */
static rondo_status keep_map(rondo_comm *group, struct route_map map) {
  bool *is_cut = POOL_NEW(&group->pool, bool, map.topology->cables);
  TRY(pool_status(&group->pool));
  group->map = map;
  group->map.is_cut = memcpy(is_cut, map.is_cut, map.topology->cables * sizeof *is_cut);
  return RONDO_OK;
}

static rondo_status build(struct group_setup *f) {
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
  while (f->request.members[group->rank] != group->job->rank)
    group->rank++;
  TRY(comm_equip(group));

  TRY(group_links_open(&group->client, &group->pool, group->topology, network.routes,
                       f->request.members));
  node_add_client(group->node, &group->client);
  return RONDO_OK;
}

/* ---- Announcements ---- */

static rondo_status announce(struct group_setup *f) {
  f->own.endpoint = f->group->client.endpoint.id;
  for (int rank = 0; rank < f->request.count; rank++)
    f->own.members = fingerprint(f->own.members, f->request.members[rank]);
  for (int rank = 0; rank < f->request.count; rank++) {
    struct member_exchange *exchange = &f->exchanges[rank];
    exchange->out = (struct message_op){
        &f->parent->client.endpoint, f->purpose, f->request.members[rank], f->tag, (char *)&f->own,
        .length = sizeof f->own};
    exchange->in = exchange->out;
    exchange->in.buffer = (char *)&exchange->theirs;
    if (rank == f->group->rank)
      continue;
    TRY(message_op_post_receive(f->parent, &exchange->in));
    TRY(message_op_post_send(f->parent, &exchange->out));
  }
  return RONDO_OK;
}

static bool disagrees(const struct group_setup *f, const struct member_exchange *exchange) {
  return exchange->in.state == MESSAGE_OP_DONE && exchange->theirs.members != f->own.members;
}

/* A member whose announcement shows that the group will never form, or -1. */
static int find_obstacle(const struct group_setup *f) {
  for (int rank = 0; rank < f->request.count; rank++) {
    const struct member_exchange *exchange = &f->exchanges[rank];
    if (rank == f->group->rank)
      continue;
    if (message_op_has_ended(&exchange->in) ? disagrees(f, exchange)
                                            : message_op_cannot_end(f->parent, &exchange->in, true))
      return rank;
  }
  return -1;
}

static bool all_have_announced(void *setup) {
  const struct group_setup *f = setup;
  if (node_is_halted(f->parent->node))
    return false;
  for (int rank = 0; rank < f->request.count; rank++)
    if (rank != f->group->rank && !message_op_has_ended(&f->exchanges[rank].in))
      return find_obstacle(f) >= 0;
  return true;
}

static rondo_status take_announcement(struct group_setup *f, int rank) {
  struct member_exchange *exchange = &f->exchanges[rank];
  TRY(message_op_finish(f->parent, &exchange->in, NULL));
  if (disagrees(f, exchange))
    return FAIL(RONDO_MISMATCH,
                "ranks %d and %d differ in the members, or their order, of the group with tag %d",
                f->parent->rank, message_op_peer_rank(&exchange->in), f->tag);
  struct contact *contact = &f->group->client.endpoint.contacts[f->request.members[rank]];
  contact->endpoint = exchange->theirs.endpoint;
  contact->is_watched = contact->watches_us = true;
  return message_op_finish(f->parent, &exchange->out, NULL);
}

static rondo_status exchange_announcements(struct group_setup *f) {
  TRY(announce(f));
  TRY(comm_wait(f->parent, (struct wait){WAIT_FOR_MESSAGE, all_have_announced, .subject = f}));
  int obstacle = find_obstacle(f);
  if (obstacle >= 0)
    return take_announcement(f, obstacle);
  struct contact *contacts = f->group->client.endpoint.contacts;
  contacts[f->group->job->rank].endpoint = f->own.endpoint;
  for (int rank = 0; rank < f->request.count; rank++)
    if (rank != f->group->rank)
      TRY(take_announcement(f, rank));
  return RONDO_OK;
}

/* ---- The calls ---- */

/* Building takes no lock, since it may take long. */
static rondo_status build_and_announce(struct group_setup *f) {
  rondo_comm *parent = f->parent;
  comm_lock_relay(parent);
  uint32_t generation = node_generation(parent->node);
  TRY(comm_unlock_relay(parent, comm_check(parent)));
  rondo_status status = f->group && f->exchanges ? build(f) : FAIL_NO_MEMORY();

  comm_lock_relay(parent);
  rondo_status check = comm_check(parent);
  if (check != RONDO_OK)
    return comm_unlock_relay(parent, check);
  if (status == RONDO_OK) {
    f->group->generation = generation;
    status = exchange_announcements(f);
  }
  if (status != RONDO_OK && node_generation(parent->node) == generation)
    status = node_fail(parent->node, status); /* which also lets go of the messages */
  return comm_unlock_relay(parent, status);
}

static rondo_status make_group(struct group_setup *f, rondo_comm **group) {
  rondo_comm *parent = f->parent;
  assert(f->request.count > 0);
  f->request.whole = &parent->job->network;
  f->request.map = &parent->map;
  f->exchanges = calloc(rondo_size(parent), sizeof *f->exchanges);
  f->group = malloc(sizeof *f->group);
  if (f->group) {
    *f->group = (rondo_comm){.node = parent->node, .job = parent->job, .stats = parent->stats};
    client_init(&f->group->client, parent->node, true);
    f->group->client.timeout = parent->client.timeout;
    memcpy(f->group->user_ops, parent->user_ops, sizeof parent->user_ops);
  }
  parent->client.pins++;
  rondo_status status = build_and_announce(f);
  free(f->exchanges);
  if (status == RONDO_OK)
    *group = f->group;
  else if (f->group)
    comm_destroy(f->group);
  parent->client.pins--;
  return status;
}

static rondo_status check_room(rondo_comm *comm, const char *call) {
  TRY(comm_require_relay(comm, call));
  if (node_count_clients(comm->node) > MOST_GROUPS)
    return FAIL(RONDO_TOO_LARGE, "a rank is in at most %d groups at once", MOST_GROUPS);
  return RONDO_OK;
}

static rondo_status list_members(const rondo_comm *comm, const int *ranks, int count,
                                 int *members) {
  bool is_listed[JOB_MAX_RANKS] = {0};
  if (count < 1 || count > rondo_size(comm))
    return FAIL(RONDO_INVALID, "a group of these ranks has 1 to %d members, not %d",
                rondo_size(comm), count);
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
    return FAIL(RONDO_INVALID, "only members call rondo_group, and rank %d is not in the list",
                comm->rank);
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
  return make_group(
      &(struct group_setup){comm, {.members = members, .count = count}, PURPOSE_GROUP, .tag = tag},
      group);
}

/* What each rank asks of a split. */
struct split_choice {
  int colour, key, rank;
};

static int compare_choices(const void *first, const void *second) {
  const struct split_choice *a = first, *b = second;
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
  struct split_choice own = {color, key, comm->rank}, choices[JOB_MAX_RANKS];
  TRY(request_run(comm, &(struct arguments){RONDO_ALLGATHER, &own, choices, sizeof own,
                                            .purpose = CALL_SPLIT}));
  if (color < 0)
    return RONDO_OK;

  int members[JOB_MAX_RANKS], colours[JOB_MAX_RANKS], count = 0;
  memset(colours, NO_COLOUR, sizeof colours);
  qsort(choices, rondo_size(comm), sizeof *choices, compare_choices);
  for (int i = 0, start = 0; i < rondo_size(comm); i++) {
    int first = first_rank(&comm->renumbering, choices[i].rank);
    if (choices[i].colour != choices[start].colour)
      start = i;
    if (choices[i].colour >= 0)
      colours[first] = start;
    if (choices[i].colour == color)
      members[count++] = first;
  }
  return make_group(&(struct group_setup){comm,
                                          {.members = members, .count = count, .colours = colours},
                                          .purpose = PURPOSE_SPLIT},
                    group);
}
