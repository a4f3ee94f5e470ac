/* What a simulated rank does with its control protocols. The n-th message from one rank to another
 * has a length and contents that both can work out, so a loss, a repeat or a swap shows; and so
 * does one from or to an earlier life of a rank. */
#include "faults/simulator.h"

#include <math.h>
#include <string.h>

enum { EVERYONE = MOST_RANKS, LONG_BURST = 50 };

/* As a rank sees it. */
static uint64_t message_key(const struct simulator *sim, int rank, int from, int to,
                            uint64_t number) {
  const int *lives = sim->epochs[sim->hosts[rank].program.epoch].lives;
  uint64_t ends = fingerprint(from * (EVERYONE + 1) + to, lives[from]);
  return fingerprint(fingerprint(sim->run.seed, number), ends + (to == EVERYONE ? 0 : lives[to]));
}

static size_t message_bytes(uint64_t key) {
  return (key >> 8) % (key % 8 == 0 ? 6 * PIECE_BYTES : key % 8 == 1 ? 3 : 300);
}

static void write_message(uint64_t key, uint8_t *data) {
  struct random random = {key};
  for (size_t at = 0, bytes = message_bytes(key); at < bytes; at += sizeof key)
    memcpy(data + at, &(uint64_t){random_next(&random)}, MIN(sizeof key, bytes - at));
}

static rondo_status check_message(struct simulator *sim, int rank,
                                  const struct reliable_message *message, uint64_t key) {
  uint8_t *wanted = malloc(message_bytes(key) + 1);
  if (!wanted)
    return FAIL_NO_MEMORY();
  write_message(key, wanted);
  bool same =
      message->bytes == message_bytes(key) && !memcmp(wanted, message->data, message->bytes);
  free(wanted);
  sim->totals->messages++;
  return same ? RONDO_OK : FAIL(RONDO_FAULTY, "rank %d got a wrong message", rank);
}

uint64_t next_sure_message(const struct simulator *sim, int from, int to) {
  uint64_t number = sim->hosts[to].program.taken[from];
  while (sim->hosts[from].program.failed[to] >> number & 1)
    number++;
  return number;
}

/* One whose send failed may be missing. */
static rondo_status check_unicast(struct simulator *sim, int from, int to,
                                  const struct reliable_message *message) {
  uint64_t *taken = &sim->hosts[to].program.taken[from], sure = next_sure_message(sim, from, to);
  rondo_status status;
  do
    status = check_message(sim, to, message, message_key(sim, to, from, to, (*taken)++));
  while (status != RONDO_OK && *taken <= sure);
  return status;
}

static rondo_status check_broadcast(struct simulator *sim, int from, int to,
                                    const struct reliable_message *message) {
  struct application *p = &sim->hosts[to].program;
  uint64_t number = p->broadcasts[from]++;
  if (!message->lost)
    return check_message(sim, to, message, message_key(sim, to, from, EVERYONE, number));
  return number < p->losable[from] ? RONDO_OK
                                   : FAIL(RONDO_FAULTY, "a growth lost a broadcast at rank %d", to);
}

/* A real program takes nothing while it waits for a view. */
static rondo_status take_messages(struct simulator *sim, int rank) {
  struct control *control = &sim->hosts[rank].control;
  struct application *p = &sim->hosts[rank].program;
  if (p->state != WORKING || sim->now < p->takes_from ||
      (!control->unicast.peers && !control->broadcast.streams))
    return RONDO_OK;
  for (int from = 0; from < sim->t->nodes; from++) {
    const struct reliable_message *message;
    if (sim->hosts[from].life != sim->epochs[p->epoch].lives[from]) /* it forgot what it had sent */
      continue;
    for (; (message = unicast_peek(&control->unicast, from)); unicast_take(&control->unicast, from))
      TRY(check_unicast(sim, from, rank, message));
    for (; (message = broadcast_peek(&control->broadcast, from));
         broadcast_take(&control->broadcast, from))
      TRY(check_broadcast(sim, from, rank, message));
  }
  return RONDO_OK;
}

/* A message to the rank itself is a broadcast. */
static rondo_status send_message(struct simulator *sim, int rank, int to) {
  struct control *control = &sim->hosts[rank].control;
  struct application *p = &sim->hosts[rank].program;
  uint64_t key = to == rank ? message_key(sim, rank, rank, EVERYONE, p->posted++)
                            : message_key(sim, rank, rank, to, p->sent[to]++);
  size_t bytes = message_bytes(key);
  struct reliable_message *message = message_new(bytes, bytes);
  if (!message)
    return FAIL_NO_MEMORY();
  write_message(key, message->data);
  trace(sim, rank, "sends %zu bytes to %d", bytes, to);
  if (to == rank) {
    broadcast_post(&control->broadcast, message);
  } else {
    p->outgoing = message;
    p->sending_to = to;
    unicast_send(&control->unicast, to, message->data, bytes, (int)random_below(&sim->random, 5));
  }
  return RONDO_OK;
}

static rondo_status send_next(struct simulator *sim, int rank) {
  sim->hosts[rank].program.messages_left--;
  return send_message(sim, rank, (int)random_below(&sim->random, sim->t->nodes));
}

static rondo_status end_send(struct simulator *sim, int rank) {
  struct unicast *unicast = &sim->hosts[rank].control.unicast;
  struct application *p = &sim->hosts[rank].program;
  if (unicast->sending.state != SEND_DELIVERED && unicast->sending.state != SEND_UNREACHABLE)
    return RONDO_OK;
  const struct simulated_rank *receiver = &sim->hosts[p->sending_to];
  bool is_same_life = receiver->life == sim->epochs[p->epoch].lives[p->sending_to];
  bool has_lost_sender = receiver->program.epoch > p->epoch; /* and so dropped its messages */
  if (unicast->sending.state == SEND_DELIVERED && is_same_life && !has_lost_sender &&
      receiver->program.taken[rank] < p->sent[p->sending_to] &&
      !unicast_peek(&receiver->control.unicast, rank))
    return FAIL(RONDO_FAULTY, "rank %d has a receipt for a message that never came", rank);
  if (unicast->sending.state == SEND_UNREACHABLE)
    p->failed[p->sending_to] |= 1ULL << (p->sent[p->sending_to] - 1);
  unicast_end_send(unicast);
  free(p->outgoing);
  p->outgoing = NULL;
  return RONDO_OK;
}

static void join_recovery(struct simulator *sim, int rank, enum view_purpose purpose) {
  struct application *p = &sim->hosts[rank].program;
  struct epoch_record *next = &sim->epochs[p->epoch + 1];
  next->requests[rank] = (struct view_request){p->finished, random_below(&sim->random, 3), purpose};
  next->joined |= 1U << rank;
  trace(sim, rank, purpose == TO_RECOVER ? "joins the recovery" : "joins the growth");
  p->state = RECOVERING;
  control_join_recovery(&sim->hosts[rank].control, next->requests[rank],
                        (const uint64_t[MOST_RANKS]){0});
}

/* Now and then a rank first posts more than can arrive before the view does. */
static rondo_status prepare_growth(struct simulator *sim, int rank) {
  for (int i = random_below(&sim->random, 8 * sim->t->nodes) ? 0 : LONG_BURST; i > 0; i--)
    TRY(send_message(sim, rank, rank));
  sim->hosts[rank].program.state = PREPARING_GROWTH;
  control_prepare_growth(&sim->hosts[rank].control);
  return RONDO_OK;
}

static bool may_join_growth(const struct simulator *sim, int rank) {
  return sim->run.bug == BUG_GROWS_EARLY || control_may_join_growth(&sim->hosts[rank].control);
}

static void count_untaken(struct simulator *sim, int rank) {
  const struct control *control = &sim->hosts[rank].control;
  for (int from = 0; from < sim->t->nodes; from++)
    sim->totals->untaken_at_growths +=
        unicast_peek(&control->unicast, from) || broadcast_peek(&control->broadcast, from);
}

/* So that messages are under way, or untaken, when the next view comes. */
static void plan_messages(struct simulator *sim, struct application *p) {
  p->messages_left += p->epoch < MOST_EPOCHS / 2 && random_below(&sim->random, sim->t->nodes) == 0;
  if (random_below(&sim->random, 2))
    p->takes_from = sim->now + random_span(sim, 3);
  sim->calm_from = MAX(sim->calm_from, p->takes_from);
}

static void restart_counts(struct simulator *sim, int rank) {
  struct application *p = &sim->hosts[rank].program;
  const struct view *view = &sim->hosts[rank].control.membership.view;
  for (int other = 0; other < sim->t->nodes; other++)
    if (view_newcomer(view, sim->t, other))
      p->sent[other] = p->failed[other] = p->taken[other] = p->broadcasts[other] =
          p->losable[other] = 0;
  for (size_t i = 0; !view->is_growth && i < view->broadcasts.count; i++)
    p->losable[view->broadcasts.items[i].root] = view->broadcasts.items[i].posted;
  for (size_t i = 0; p->state == REJOINING && i < view->broadcasts.count; i++)
    p->broadcasts[view->broadcasts.items[i].root] = view->broadcasts.items[i].posted;
}

/* Stands for the barrier at the start of rondo_grow. */
static void call_for_growth(struct simulator *sim, int rank) {
  struct epoch_record *next = &sim->epochs[sim->hosts[rank].program.epoch + 1];
  if (!sim->grows || next->must_grow || !admission_has_offer(&sim->hosts[rank].control.admission))
    return;
  next->must_grow = true;
  for (int other = 0; other < sim->t->nodes; other++)
    sim_wake(sim, other, sim->now);
}

static bool needs_new_view(const struct simulator *sim, int rank) {
  const struct simulated_rank *host = &sim->hosts[rank];
  return host->control.liveness.alarm.status != RONDO_OK || host->control.membership.excluded ||
         sim->epochs[host->program.epoch + 1].must_grow;
}

static rondo_status end_recovery(struct simulator *sim, int rank) {
  const struct membership *m = &sim->hosts[rank].control.membership;
  struct application *p = &sim->hosts[rank].program;
  if (m->epoch > p->epoch) {
    trace(sim, rank, "enters epoch %d, with %d ranks", (int)m->epoch, m->members.size);
    TRY(check_new_epoch(sim, rank));
    control_enter_epoch(&sim->hosts[rank].control);
    restart_counts(sim, rank);
    p->epoch = m->epoch;
    p->finished = m->view.resume;
    p->state = WORKING;
    if (m->view.is_growth)
      count_untaken(sim, rank);
    plan_messages(sim, p);
  } else if (m->excluded) {
    trace(sim, rank, "is excluded");
    sim->totals->exclusions++;
    p->state = EXCLUDED;
    plan_restart(sim, rank);
  }
  return RONDO_OK;
}

static rondo_status take_step(struct simulator *sim, int rank) {
  struct application *p = &sim->hosts[rank].program;
  bool is_alarmed = sim->hosts[rank].control.liveness.alarm.status != RONDO_OK;
  p->next_step = INFINITY;
  sim->calm_from = MAX(sim->calm_from, sim->now);
  if (p->messages_left > 0 && (!needs_new_view(sim, rank) || random_below(&sim->random, 3) == 0))
    TRY(send_next(sim, rank));
  else if (is_alarmed)
    join_recovery(sim, rank, TO_RECOVER);
  else if (needs_new_view(sim, rank))
    TRY(prepare_growth(sim, rank));
  else
    p->finished += random_below(&sim->random, 3);
  return end_send(sim, rank);
}

rondo_status program_step(struct simulator *sim, int rank) {
  struct application *p = &sim->hosts[rank].program;
  TRY(take_messages(sim, rank));
  TRY(end_send(sim, rank));
  if (p->state == WORKING && !p->outgoing && sim->now >= p->next_step)
    TRY(take_step(sim, rank));
  if (p->state == PREPARING_GROWTH && may_join_growth(sim, rank))
    join_recovery(sim, rank, TO_GROW);
  bool was_between_epochs = p->state == RECOVERING || p->state == REJOINING;
  if (was_between_epochs)
    TRY(end_recovery(sim, rank));
  if (p->state == WORKING)
    call_for_growth(sim, rank);
  /* Now and then it computes for longer than the timeout, which must not get it lost. */
  if (p->state != WORKING || p->outgoing) {
    p->next_step = INFINITY;
  } else if (p->next_step == INFINITY &&
             (was_between_epochs || needs_new_view(sim, rank) || p->messages_left > 0)) {
    p->next_step =
        sim->now + random_span(sim, random_below(&sim->random, 20) ? 20 * sim->latency : 2);
    sim->calm_from = MAX(sim->calm_from, p->next_step);
  }
  return RONDO_OK;
}
