/* One end of a lost cable dials its three connections in turn, and the other answers. Any failure
 * drops them all, and the dialler starts again after a pause.
 *
 * Both ends may dial at once. The lower rank's round then goes on, if it has got through.
 *
 * Invariant: a round has no connection of an earlier one, since its first drops the rest. */
#include "node/reconnect.h"

#include "os/system.h"

#include <assert.h>

/* The pauses between rounds. A cable may be out for weeks, but somebody is waiting for a newcomer.
 */
#define FIRST_PAUSE 0.002
#define NEWCOMERS_PAUSE 0.02
#define MEMBERS_PAUSE 1.0
#define ROUNDS_A_TIMEOUT 8

#define TIME_TO_CONNECT 1.0 /* the kernel would wait longer and longer between its own tries */
#define TIME_FOR_A_ROUND 10.0
#define PAUSE_BETWEEN_LOOKS 1.0 /* at our own end, whose device may be replaced */
#define PAUSE_IF_UNABLE 0.1

struct lost_cable {
  bool is_awaited, is_located;
  double look_at, retry_at;
  int failures;

  /* The round in hand. */
  bool is_dialling;
  double began_at;
  int begun, connected; /* channels */
  struct attempt *attempts[CHANNEL_COUNT];
  struct cable_links made;

  struct cable_links brought;
};

static void close_links(struct cable_links *links) {
  link_close(&links->control);
  link_close(&links->data);
  link_close(&links->relay);
}

static void drop_round(struct lost_cable *c) {
  for (int channel = 0; channel < CHANNEL_COUNT; channel++)
    attempt_cancel(&c->attempts[channel]);
  close_links(&c->made);
  c->begun = c->connected = 0;
}

/* A cable that connects, and is then refused, must not be dialled without a rest either. */
static void end_round(const struct reconnect *r, struct lost_cable *c) {
  double longest = r->control->membership.newcomer
                       ? NEWCOMERS_PAUSE
                       : MIN(MEMBERS_PAUSE, r->control->liveness.timeout / ROUNDS_A_TIMEOUT);
  drop_round(c);
  c->retry_at = clock_now() + MIN(FIRST_PAUSE * (1 << MIN(c->failures, 16)), longest);
  c->failures++;
}

static void fail_round(struct reconnect *r, int port, rondo_status status, const char *cause) {
  const struct cable_plan *cable = &r->connector->plan.cables[port];
  struct lost_cable *c = &r->cables[port];
  if (r->failure.status == RONDO_OK && (c->is_dialling || c->begun == 0)) {
    r->failure.status = status;
    snprintf(r->failure.text, sizeof r->failure.text, "cable %d, to rank %d at %.64s: %.300s",
             cable->number, cable->peer, cable->far, cause);
  }
  end_round(r, c);
}

static void begin_round(struct lost_cable *c, bool is_dialling) {
  drop_round(c);
  c->is_dialling = is_dialling;
  c->began_at = clock_now();
}

static void dial_next(struct reconnect *r, int port) {
  struct lost_cable *c = &r->cables[port];
  struct dial dial = {port, c->begun, .turn = c->failures, .time_to_connect = TIME_TO_CONNECT};
  c->attempts[c->begun++] = connector_dial(r->connector, &dial);
}

/* ---- The connector's client ---- */

static bool expects(void *context, __attribute__((unused)) const struct hello *hello) {
  const struct reconnect *r = context;
  for (int port = 0; port < r->connector->plan.cable_count; port++)
    if (r->cables[port].is_awaited)
      return true;
  return false;
}

static bool take(void *context, struct attempt *a) {
  struct reconnect *r = context;
  struct lost_cable *c = &r->cables[a->dial.port];
  const struct connect_plan *plan = &r->connector->plan;
  bool ours_wins = plan->rank < plan->cables[a->dial.port].peer && c->is_dialling && c->begun > 0 &&
                   (c->connected > 0 || attempt_has_got_through(c->attempts[0]));
  if (c->is_awaited && a->dial.channel == 0 && !ours_wins)
    begin_round(c, false);
  if (!c->is_awaited || c->is_dialling || (int)a->dial.channel != c->begun)
    return false;
  c->attempts[c->begun++] = a;
  return true;
}

static void keep_link(struct cable_links *made, const struct attempt *a) {
  if (a->dial.channel == CHANNEL_DATA) {
    made->incarnation = attempt_number(a);
    made->data = a->link;
    made->data_socket = a->socket;
  } else if (a->dial.channel == CHANNEL_RELAY) {
    made->relay = a->link;
    made->relay_socket = a->socket;
  } else {
    made->control = a->link;
  }
}

static const char *cause_of(const struct attempt *a) {
  if (a->result == ATTEMPT_WRONG_SECRET)
    return "it has a different secret; see RONDO_SECRET";
  if (a->result == ATTEMPT_OLDER_JOB || a->result == ATTEMPT_NEWER_JOB)
    return "its job is still starting, or has another RONDO_JOB";
  if (a->result == ATTEMPT_SOCKET_ERROR && a->stage == LOOKS_UP)
    return "no process here, in a job of this name, is waiting to reconnect that cable";
  return rondo_last_error();
}

static void ended(void *context, struct attempt *a) {
  struct reconnect *r = context;
  struct lost_cable *c = &r->cables[a->dial.port];
  assert(c->attempts[a->dial.channel] == a);
  c->attempts[a->dial.channel] = NULL;
  if (a->result != ATTEMPT_CONNECTED) {
    bool is_final = a->result == ATTEMPT_DIFFERENT || a->result == ATTEMPT_WRONG_SECRET;
    fail_round(r, a->dial.port, is_final ? RONDO_MISMATCH : RONDO_OK, cause_of(a));
    return;
  }
  keep_link(&c->made, a);
  if (++c->connected < CHANNEL_COUNT && c->is_dialling)
    dial_next(r, a->dial.port);
}

/* ---- For the monitor ---- */

static void look_at_end(struct reconnect *r, int port, double now) {
  struct connector *connector = r->connector;
  struct lost_cable *c = &r->cables[port];
  c->is_located = cable_end_locate(&connector->plan, connector->ends, port) == RONDO_OK;
  if (!c->is_located)
    fail_round(r, port, RONDO_OK, rondo_last_error());
  bool is_reachable =
      c->is_located && connector_listen(connector, port) >= 0 && connector_publish(connector);
  c->look_at = now + (is_reachable ? PAUSE_BETWEEN_LOOKS : PAUSE_IF_UNABLE);
}

/* Returns when it is next due. */
static double tend(struct reconnect *r, int port, bool dials, double now) {
  struct lost_cable *c = &r->cables[port];
  if (c->begun > 0 && now >= c->began_at + TIME_FOR_A_ROUND)
    fail_round(r, port, RONDO_OK, "no answer");
  if (now >= c->look_at)
    look_at_end(r, port, now);
  bool may_dial = dials && c->is_located;
  if (may_dial && c->begun == 0 && now >= c->retry_at) {
    begin_round(c, true);
    dial_next(r, port);
  }
  if (c->begun > 0)
    return MIN(c->look_at, c->began_at + TIME_FOR_A_ROUND);
  return may_dial ? MIN(c->look_at, c->retry_at) : c->look_at;
}

bool reconnect_tick(struct reconnect *r, double now, double *seconds) {
  bool awaits_any = false;
  for (int port = 0; port < r->connector->plan.cable_count; port++) {
    struct lost_cable *c = &r->cables[port];
    enum reconnect_role role = admission_role(&r->control->admission, port);
    c->is_awaited = role != RECONNECT_NONE;
    if (c->is_awaited) {
      double due = tend(r, port, role == RECONNECT_DIAL, now);
      *seconds = MIN(*seconds, due - now);
      awaits_any = true;
    } else {
      drop_round(c);
      c->look_at = 0;
    }
  }
  if (!awaits_any)
    connector_withdraw(r->connector);
  return awaits_any;
}

struct cable_links *reconnect_bring(struct reconnect *r, int port, double now) {
  if (!r->cables || r->cables[port].connected < CHANNEL_COUNT ||
      admission_role(&r->control->admission, port) == RECONNECT_NONE)
    return NULL;
  struct lost_cable *c = &r->cables[port];
  c->brought = c->made;
  c->made = (struct cable_links){0};
  end_round(r, c);
  admission_connect(&r->control->admission, port, c->brought.incarnation, now);
  return &c->brought;
}

void reconnect_drop(struct reconnect *r, int port) {
  if (r->cables)
    close_links(&r->cables[port].brought);
}

struct cable_links reconnect_hand_over(struct reconnect *r, int port, uint64_t incarnation) {
  struct cable_links links = r->cables[port].brought;
  if (links.incarnation != incarnation)
    return (struct cable_links){0};
  r->cables[port].brought = (struct cable_links){0};
  return links;
}

rondo_status reconnect_start(struct reconnect *r, struct connector *connector,
                             struct control *control) {
  *r = (struct reconnect){
      connector, control,
      .cables = POOL_NEW(&connector->pool, struct lost_cable, connector->plan.cable_count)};
  connector->cables = (struct connector_client){r, expects, take, .ended = ended};
  return pool_status(&connector->pool);
}

void reconnect_stop(struct reconnect *r) {
  for (int port = 0; r->cables && port < r->connector->plan.cable_count; port++) {
    drop_round(&r->cables[port]);
    reconnect_drop(r, port);
  }
}
