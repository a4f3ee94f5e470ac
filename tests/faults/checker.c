/* Judges a run against the promises in docs/how-it-works/recovery.md, from what the simulator knows
 * and the ranks do not. */
#include "faults/simulator.h"

#include <math.h>

static bool has(uint32_t set, int rank) { return set >> rank & 1; }

static bool is_majority(uint32_t part, uint32_t whole) {
  int twice = 2 * __builtin_popcount(part & whole), size = __builtin_popcount(whole);
  return twice > size || (twice == size && has(part, __builtin_ctz(whole)));
}

static struct epoch_record record_of(const struct simulator *sim, const struct membership *m) {
  struct epoch_record record = {.known = true, .leader = m->view.leader, .resume = m->view.resume};
  for (int rank = 0; rank < sim->t->nodes; rank++)
    record.members |= (uint32_t)membership_includes(m, rank) << rank;
  for (int cable = 0; cable < sim->t->cables; cable++)
    record.cuts_hash = fingerprint(record.cuts_hash, m->members.is_cut[cable]);
  return record;
}

/* Notes the life that each member has in a view, and returns those whom it lets in. One that
 * missed the news of that may be let in again, in the same life. */
static uint32_t note_lives(struct simulator *sim, const struct view *view,
                           struct epoch_record *seen, const struct epoch_record *before) {
  uint32_t newcomers = 0;
  for (int rank = 0; rank < sim->t->nodes; rank++) {
    int life = (int)view_newcomer(view, sim->t, rank);
    seen->lives[rank] = life ? life : before->lives[rank];
    newcomers |= (uint32_t)(life && !has(before->members, rank)) << rank;
  }
  sim->totals->ranks_back += __builtin_popcount(newcomers);
  sim->totals->cables_back += view->taken.count;
  return newcomers;
}

static rondo_status check_first_sight(struct simulator *sim, const struct view *view,
                                      struct epoch_record *epoch, struct epoch_record seen) {
  uint32_t before = epoch[-1].members, newcomers = note_lives(sim, view, &seen, &epoch[-1]);
  uint32_t voters = seen.members & ~newcomers;
  if ((voters & ~before) || (voters & ~epoch->joined))
    return FAIL(RONDO_FAULTY, "a view has a rank that was lost, or had not joined");
  if (!is_majority(voters, before))
    return FAIL(RONDO_FAULTY, "split brain: a minority went on");
  for (int rank = 0; newcomers && rank < MOST_RANKS; rank++)
    if (has(voters, rank) && epoch->requests[rank].purpose == TO_RECOVER)
      return FAIL(RONDO_FAULTY, "a recovery let a rank in");
  if (view->is_growth && (before & ~seen.members))
    return FAIL(RONDO_FAULTY, "a growth lost a rank");
  uint64_t fewest = UINT64_MAX;
  int best = __builtin_ctz(voters);
  for (int rank = 0; rank < MOST_RANKS; rank++)
    if (has(voters, rank)) {
      fewest = MIN(fewest, epoch->requests[rank].finished);
      if (epoch->requests[rank].priority > epoch->requests[best].priority)
        best = rank;
    }
  if (seen.resume != fewest || seen.leader != best)
    return FAIL(RONDO_FAULTY, "a view has the wrong leader or point to resume from");
  seen.must_grow = epoch->must_grow;
  *epoch = seen;
  return RONDO_OK;
}

rondo_status check_new_epoch(struct simulator *sim, int rank) {
  const struct membership *m = &sim->hosts[rank].control.membership;
  const struct application *p = &sim->hosts[rank].program;
  if ((m->epoch != p->epoch + 1 && p->state != REJOINING) || m->epoch + 2 >= MOST_EPOCHS)
    return FAIL(RONDO_FAULTY, "rank %d skipped an epoch, or they never end", rank);
  struct epoch_record *epoch = &sim->epochs[m->epoch], seen = record_of(sim, m);
  if (!has(seen.members, rank))
    return FAIL(RONDO_FAULTY, "rank %d entered a view that lacks it", rank);
  if (!epoch->known) {
    sim->totals->epochs++;
    sim->totals->inherited_views += m->tally.accepted_ballot > 0;
    TRY(check_first_sight(sim, &m->view, epoch, seen));
  }
  if (epoch->lives[rank] != sim->hosts[rank].life)
    return FAIL(RONDO_FAULTY, "rank %d took the place of its earlier life", rank);
  if (seen.members != epoch->members || seen.leader != epoch->leader ||
      seen.resume != epoch->resume || seen.cuts_hash != epoch->cuts_hash)
    return FAIL(RONDO_FAULTY, "two views for epoch %d", (int)m->epoch);
  return RONDO_OK;
}

static bool is_alive(const struct simulator *sim, int rank) {
  return !sim->hosts[rank].gone && sim->hosts[rank].frozen_until < INFINITY;
}

static bool is_sound(const struct simulator *sim, int arc) {
  int back = arc_reverse(arc);
  bool is_lost_for_good =
      !sim->has_returns && (sim->wires[arc].was_given_up || sim->wires[back].was_given_up);
  return is_alive(sim, arc_tail(sim->t, arc)) && is_alive(sim, arc_head(sim->t, arc)) &&
         cable_passes(sim, arc) && !is_lost_for_good;
}

static rondo_status find_dead_cables(const struct simulator *sim, bool *is_dead) {
  for (int arc = 0; arc < 2 * sim->t->cables; arc++) {
    int a = arc_tail(sim->t, arc), b = arc_head(sim->t, arc);
    is_dead[arc_cable(arc)] = !is_sound(sim, arc);
    if (sim->wires[arc].was_given_up && !sim->hosts[a].disturbed && !sim->hosts[b].disturbed)
      return FAIL(RONDO_FAULTY, "the healthy cable from %d to %d was given up", a, b);
  }
  return RONDO_OK;
}

static rondo_status check_port(const struct simulator *sim, int rank, int port,
                               const bool *is_dead) {
  const struct control *control = &sim->hosts[rank].control;
  const bool *is_cut = control->membership.members.is_cut;
  int cable = mesh_cable_at(&control->mesh, port);
  const struct application *peer = &sim->hosts[port_peer(sim->t, rank, port)].program;
  bool could_carry = !is_dead[cable] && peer->state == WORKING;
  bool is_spare = !sim->grows && control->mesh.ports[port].state == PORT_SPARE;
  if (could_carry != (is_spare || !is_cut || !is_cut[cable]))
    return FAIL(RONDO_FAULTY, "rank %d has a stale view of cable %d", rank, cable);
  if (sim->grows && !is_dead[cable] && peer->state == REJOINING)
    return FAIL(RONDO_FAULTY, "rank %d never let its neighbour back in", rank);
  return RONDO_OK;
}

static rondo_status check_survivor(const struct simulator *sim, int rank, uint32_t working,
                                   const bool *is_dead) {
  const struct simulated_rank *host = &sim->hosts[rank];
  const struct membership *m = &host->control.membership;
  if (host->control.liveness.alarm.status != RONDO_OK || host->program.outgoing ||
      host->program.messages_left > 0)
    return FAIL(RONDO_FAULTY, "rank %d is stuck in a stale view, or in a send", rank);
  if (sim->epochs[m->epoch].members != working)
    return FAIL(RONDO_FAULTY, "rank %d is stuck with the dead, or there is a split brain", rank);
  for (int port = 0; port < topology_degree(sim->t, rank); port++)
    TRY(check_port(sim, rank, port, is_dead));
  for (int from = 0; from < sim->t->nodes; from++) {
    const struct application *source = &sim->hosts[from].program;
    if (from != rank && has(working, from) &&
        (next_sure_message(sim, from, rank) != source->sent[rank] ||
         host->program.broadcasts[from] != source->posted))
      return FAIL(RONDO_FAULTY, "rank %d lacks a message from rank %d", rank, from);
  }
  return RONDO_OK;
}

/* Cables that come back too late cannot be held against a rank, so this needs a run with none. */
static rondo_status check_exclusion(const struct simulator *sim, int rank, const bool *is_dead) {
  int hops[MOST_RANKS], queue[MOST_RANKS] = {rank};
  uint32_t component = 0;
  for (int i = topology_search_uncut(sim->t, is_dead, 1, hops, queue); i-- > 0;)
    component |= 1U << queue[i];
  if (!sim->has_returns &&
      is_majority(component, sim->epochs[sim->hosts[rank].program.epoch].members))
    return FAIL(RONDO_FAULTY, "rank %d is excluded, though it is with a majority", rank);
  return RONDO_OK;
}

rondo_status check_outcome(struct simulator *sim) {
  bool is_dead[MOST_RANKS * MOST_RANKS];
  uint32_t working = 0;
  TRY(find_dead_cables(sim, is_dead));
  for (int rank = 0; rank < sim->t->nodes; rank++)
    working |= (uint32_t)(is_alive(sim, rank) && sim->hosts[rank].program.state == WORKING) << rank;
  for (int rank = 0; rank < sim->t->nodes; rank++) {
    const struct application *p = &sim->hosts[rank].program;
    if (!is_alive(sim, rank))
      continue;
    if (p->state == PREPARING_GROWTH || p->state == RECOVERING || p->state == LEAVING)
      return FAIL(RONDO_FAULTY, "rank %d is stuck in a recovery, or in leaving", rank);
    if (p->state == EXCLUDED)
      TRY(check_exclusion(sim, rank, is_dead));
    if (p->state == WORKING)
      TRY(check_survivor(sim, rank, working, is_dead));
  }
  return RONDO_OK;
}

rondo_status check_departure(const struct simulator *sim) {
  for (int rank = 0; rank < sim->t->nodes; rank++)
    if (is_alive(sim, rank))
      return FAIL(RONDO_FAULTY, "rank %d is stuck in leaving", rank);
  return RONDO_OK;
}
