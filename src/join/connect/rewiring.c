/* One end of a cable dials its three connections in turn, and the other answers. Any failure drops
 * them all, and the dialler starts again after a pause. A rank listens only while it lacks a cable.
 *
 * Both ends may dial at once. The lower rank's attempt then goes on, if it has got through.
 *
 * A running job goes by another name than one that is starting, and always claims to be the older.
 * So the two never connect, even with the same settings, and neither makes the other leave.
 *
 * Invariant: a bundle has no connection of an earlier attempt, since the first resets the rest. */
#include "join/connect/rewiring.h"

#include "base/util.h"
#include "join/connect/cable_end.h"
#include "join/connect/cards.h"
#include "join/connect/port_holder.h"
#include "join/connect/upgrade.h"
#include "os/system.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define RUNNING " (already running; RONDO_REJOIN=1 joins it)"
#define LONG_AGO 1e9

#define FIRST_PAUSE 0.002
#define TIME_TO_CONNECT 1.0 /* the kernel would wait longer and longer between its own tries */
#define TIME_TO_AGREE 10.0
#define PAUSE_BETWEEN_LOOKS 1.0 /* at our own end, whose device may be replaced */
#define PAUSE_IF_UNABLE 0.1
#define TIME_TO_YIELD 2.0 /* the port, to a job that is starting */

enum { ANSWERS = 8 };
enum { DATA, RELAY, LINKS };

/* What is polled: the cards, the answers, and then these for each line. */
enum { FIRST_ANSWER = 1, FIRST_LINE = FIRST_ANSWER + ANSWERS };
enum { LISTENER, DIAL, FIRST_MEETING, FDS_A_LINE = FIRST_MEETING + LINKS };

struct line {
  enum errand errand;
  bool is_located;
  int listener; /* or -1 */
  double look_at;

  /* The attempt in hand. */
  enum { IDLE, DIALLING, ANSWERING, MEETING } stage;
  double began_at;
  int lookup; /* a socket that will bring the peer's card, or -1 */
  struct card card;
  struct handshake dial;
  int connected;
  struct link *links[CHANNEL_COUNT];
  uint64_t incarnation;
  struct upgrade meetings[LINKS];

  int failures;
  double retry_at;
};

struct rewiring {
  struct pool pool;
  struct wiring_plan plan;
  struct introduction self;
  double longest_pause, now;
  struct line *lines;
  struct cable_end *ends;
  struct handshake answers[ANSWERS];
  unsigned next_answer;
  struct card card;
  int cards; /* a listener, or -1 */
  bool is_active;
  struct obstacle obstacle;
};

void bundle_close(struct bundle *bundle) {
  link_close(&bundle->control);
  link_close(&bundle->data);
  link_close(&bundle->relay);
}

/* ---- Attempts ---- */

static struct bundle end_attempt(struct line *line) {
  struct bundle bundle = {line->incarnation, .control = NULL};
  if (line->stage == MEETING) {
    bundle.data = upgrade_end(&line->meetings[DATA]);
    bundle.relay = upgrade_end(&line->meetings[RELAY]);
    bundle.control = line->links[CHANNEL_CONTROL];
  }
  for (int channel = 0; line->stage != MEETING && channel < line->connected; channel++)
    link_close(&line->links[channel]);
  descriptor_close(&line->lookup);
  handshake_close(&line->dial);
  line->connected = 0;
  line->stage = IDLE;
  return bundle;
}

static void drop_attempt(struct line *line) {
  struct bundle bundle = end_attempt(line);
  bundle_close(&bundle);
}

/* A cable that connects, and is then refused, must not be dialled without a rest either. */
static void rest(struct rewiring *r, struct line *line) {
  line->retry_at = r->now + MIN(FIRST_PAUSE * (1 << MIN(line->failures, 16)), r->longest_pause);
  line->failures++;
}

static void fail_attempt(struct rewiring *r, int wire, rondo_status status, const char *cause) {
  const struct wire *w = &r->plan.wires[wire];
  if (r->obstacle.status == RONDO_OK && r->lines[wire].stage != ANSWERING) {
    r->obstacle.status = status;
    snprintf(r->obstacle.text, sizeof r->obstacle.text, "cable %d, to rank %d at %.64s: %.300s",
             w->cable, w->peer, w->far, cause);
  }
  drop_attempt(&r->lines[wire]);
  rest(r, &r->lines[wire]);
}

static bool is_over(const struct upgrade *meeting) { return meeting->stage == UPGRADE_IS_OVER; }

static void advance_meetings(struct rewiring *r, int wire) {
  struct line *line = &r->lines[wire];
  for (int i = 0; i < LINKS && line->stage == MEETING; i++)
    if (!upgrade_advance(&line->meetings[i]))
      fail_attempt(r, wire, RONDO_OK, "it went away");
    else if (is_over(&line->meetings[i]) && upgrade_check(&line->meetings[i]) != RONDO_OK)
      fail_attempt(r, wire, RONDO_OK, rondo_last_error());
}

static void begin_meetings(struct rewiring *r, int wire) {
  static const enum channel channels[LINKS] = {CHANNEL_DATA, CHANNEL_RELAY};
  struct line *line = &r->lines[wire];
  tcp_limit_unsent(line->links[CHANNEL_RELAY]->fd, RELAY_UNSENT_BYTES);
  for (int i = 0; i < LINKS; i++)
    upgrade_begin(&line->meetings[i], &r->plan, wire, channels[i], line->links[channels[i]]);
  line->stage = MEETING;
  advance_meetings(r, wire);
}

static void keep_connection(struct rewiring *r, int wire, struct handshake *h) {
  struct line *line = &r->lines[wire];
  if (line->connected == 0)
    memcpy(&line->incarnation, h->transcript.greeting.challenge, sizeof line->incarnation);
  if (handshake_open_link(h, &line->links[line->connected]) == RONDO_OK)
    line->connected++;
  else
    fail_attempt(r, wire, RONDO_OK, "out of memory");
  handshake_close(h);
  if (line->connected == CHANNEL_COUNT)
    begin_meetings(r, wire);
}

/* ---- Dialling ---- */

static void dial(struct rewiring *r, int wire) {
  struct line *line = &r->lines[wire];
  const struct cable_end *end = &r->ends[wire];
  const struct wire *w = &r->plan.wires[wire];
  union address far = end->far.items[line->failures % end->far.count];
  int fd = tcp_dial(&end->place, address_with_port(far, line->card.port));
  if (fd < 0)
    fail_attempt(r, wire, RONDO_OK, strerror(errno));
  else
    handshake_dial(&line->dial, fd, r->plan.shares_key ? &line->card.key : &r->plan.key, &r->self,
                   w->peer, w->cable, line->connected);
}

static void begin_dialling(struct rewiring *r, int wire) {
  struct line *line = &r->lines[wire];
  int peer = r->plan.wires[wire].peer;
  line->stage = DIALLING;
  line->began_at = r->now;
  line->card.port = wiring_port_of(&r->plan, peer);
  if (!r->plan.job) {
    dial(r, wire);
    return;
  }
  line->lookup = named_connect(card_name_of_rank(&r->plan, peer).text);
  if (line->lookup < 0)
    fail_attempt(r, wire, RONDO_OK, "no process here lacks that cable, in a job of this name");
}

static void read_card(struct rewiring *r, int wire) {
  if (card_take(&r->lines[wire].lookup, &r->lines[wire].card))
    dial(r, wire);
  else
    fail_attempt(r, wire, RONDO_OK, "it went away");
}

static void advance_dial(struct rewiring *r, int wire) {
  struct line *line = &r->lines[wire];
  struct handshake *h = &line->dial;
  switch (handshake_advance(h)) {
  case HANDSHAKE_PENDING: break;
  case HANDSHAKE_BROKEN: fail_attempt(r, wire, RONDO_OK, strerror(h->error)); break;
  case HANDSHAKE_FOREIGN: fail_attempt(r, wire, RONDO_OK, "what listens there is not rondo"); break;
  case HANDSHAKE_DIFFERENT: fail_attempt(r, wire, RONDO_MISMATCH, rondo_last_error()); break;
  case HANDSHAKE_DENIED:
    fail_attempt(r, wire, RONDO_MISMATCH, "it has a different secret; see RONDO_SECRET");
    break;
  case HANDSHAKE_OLDER_JOB:
  case HANDSHAKE_NEWER_JOB:
    fail_attempt(r, wire, RONDO_OK, "its job is still starting, or has another RONDO_JOB");
    break;
  case HANDSHAKE_AGREED:
    if ((int)handshake_peer(h)->from != r->plan.wires[wire].peer) {
      fail_attempt(r, wire, RONDO_OK, "another rank answers there; see RONDO_PORT");
      break;
    }
    keep_connection(r, wire, h);
    if (line->stage == DIALLING)
      dial(r, wire);
  }
}

/* ---- Answering ---- */

static void stop_listening(struct rewiring *r, double until) {
  descriptor_close(&r->cards);
  r->card.port = wiring_port_of(&r->plan, r->plan.rank);
  for (struct line *line = r->lines; line < r->lines + r->plan.wire_count; line++) {
    descriptor_close(&line->listener);
    line->look_at = until;
  }
}

static bool is_served(const struct rewiring *r, int wire) {
  for (int other = 0; other < r->plan.wire_count; other++)
    if (r->lines[other].listener >= 0 && cable_end_serves(&r->ends[other], &r->ends[wire]))
      return true;
  return false;
}

static void open_listener(struct rewiring *r, int wire) {
  int listener = tcp_listen(&r->ends[wire].place, r->card.port);
  r->lines[wire].listener = listener;
  if (listener >= 0)
    r->card.port = tcp_local_port(listener);
}

static void look_at_end(struct rewiring *r, int wire) {
  struct line *line = &r->lines[wire];
  const struct tcp_place *place = &r->ends[wire].place, before = *place;
  line->is_located = cable_end_locate(&r->plan, r->ends, wire) == RONDO_OK;
  if (!line->is_located)
    fail_attempt(r, wire, RONDO_OK, rondo_last_error());
  if (!address_equals(&before.address, &place->address) ||
      before.address.v6.sin6_scope_id != place->address.v6.sin6_scope_id)
    descriptor_close(&line->listener);
  if (line->is_located && !is_served(r, wire))
    open_listener(r, wire);
  if (r->plan.job && r->cards < 0 && is_served(r, wire))
    r->cards = named_listen(card_name_of_rank(&r->plan, r->plan.rank).text);
  bool is_reachable = is_served(r, wire) && (!r->plan.job || r->cards >= 0);
  line->look_at = r->now + (is_reachable ? PAUSE_BETWEEN_LOOKS : PAUSE_IF_UNABLE);
}

static int wire_of(const struct rewiring *r, const struct claim *claim) {
  for (int wire = 0; wire < r->plan.wire_count; wire++)
    if ((int)claim->cable == r->plan.wires[wire].cable && claim->to == r->plan.rank &&
        (int)claim->from == r->plan.wires[wire].peer && r->lines[wire].errand != ERRAND_NONE)
      return wire;
  return -1;
}

static bool has_got_through(const struct line *line) {
  return line->connected > 0 || (line->dial.fd >= 0 && tcp_is_connected(line->dial.fd));
}

static void take_answer(struct rewiring *r, int wire, struct handshake *h) {
  struct line *line = &r->lines[wire];
  int channel = handshake_peer(h)->channel;
  bool ours_wins =
      r->plan.rank < r->plan.wires[wire].peer && line->stage == DIALLING && has_got_through(line);
  if (channel == 0 && !ours_wins) {
    drop_attempt(line);
    line->stage = ANSWERING;
    line->began_at = r->now;
  }
  if (line->stage == ANSWERING && channel == line->connected)
    keep_connection(r, wire, h);
}

static void advance_answer(struct rewiring *r, struct handshake *h) {
  enum handshake_result result = handshake_advance(h);
  if (result == HANDSHAKE_PENDING)
    return;
  int wire = result == HANDSHAKE_AGREED ? wire_of(r, handshake_peer(h)) : -1;
  bool has_claim = result != HANDSHAKE_BROKEN && result != HANDSHAKE_FOREIGN;
  if (wire >= 0)
    take_answer(r, wire, h);
  else if (has_claim && claim_is_for_port(handshake_peer(h)))
    stop_listening(r, r->now + TIME_TO_YIELD);
  handshake_close(h);
}

/* A connection that finds no descriptor or memory stays in the queue, so listening on would spin.
 */
static int accepted(struct rewiring *r, int fd) {
  if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EACCES)
    stop_listening(r, r->now + PAUSE_IF_UNABLE);
  return fd;
}

static void answer(struct rewiring *r, int listener) {
  int fd = accepted(r, socket_accept(listener));
  if (fd < 0)
    return;
  struct handshake *h = &r->answers[r->next_answer++ % ANSWERS];
  handshake_close(h);
  handshake_answer(h, fd, &r->plan.key, &r->self);
  advance_answer(r, h);
}

/* ---- For the driver ---- */

static void go_quiet(struct rewiring *r) {
  stop_listening(r, 0);
  for (int i = 0; i < ANSWERS; i++)
    handshake_close(&r->answers[i]);
}

void rewiring_set_pause(struct rewiring *r, double seconds) { r->longest_pause = seconds; }

void rewiring_set_errand(struct rewiring *r, int wire, enum errand errand) {
  struct line *line = &r->lines[wire];
  if (errand == ERRAND_NONE && line->errand != ERRAND_NONE)
    drop_attempt(line);
  line->errand = errand;
}

static double attempt_ends_at(const struct line *line) {
  bool is_unanswered = line->stage == DIALLING && line->lookup < 0 && !has_got_through(line);
  return line->began_at + (is_unanswered ? TIME_TO_CONNECT : TIME_TO_AGREE);
}

/* Returns when it is next due. */
static double tend(struct rewiring *r, int wire) {
  struct line *line = &r->lines[wire];
  if (line->stage != IDLE && r->now >= attempt_ends_at(line))
    fail_attempt(r, wire, RONDO_OK, "no answer");
  if (r->now >= line->look_at)
    look_at_end(r, wire);
  bool may_dial = line->errand == ERRAND_DIAL && line->is_located;
  if (may_dial && line->stage == IDLE && r->now >= line->retry_at)
    begin_dialling(r, wire);
  if (line->stage != IDLE)
    return MIN(line->look_at, attempt_ends_at(line));
  return may_dial ? MIN(line->look_at, line->retry_at) : line->look_at;
}

static void watch_line(const struct line *line, struct pollfd *fds) {
  fds[LISTENER] = (struct pollfd){line->listener, POLLIN, 0};
  fds[DIAL] = (struct pollfd){line->dial.fd, handshake_events(&line->dial), 0};
  if (line->lookup >= 0)
    fds[DIAL] = (struct pollfd){line->lookup, POLLIN, 0};
  for (int i = 0; i < LINKS; i++) {
    bool waits = line->stage == MEETING && !is_over(&line->meetings[i]);
    fds[FIRST_MEETING + i] = (struct pollfd){waits ? line->meetings[i].tcp->fd : -1, POLLIN, 0};
  }
}

size_t rewiring_most_fds(int wires) { return FIRST_LINE + FDS_A_LINE * (size_t)wires; }

int rewiring_watch(struct rewiring *r, struct pollfd *fds, double now, double *due) {
  bool was_active = r->is_active;
  r->now = now;
  r->is_active = false;
  for (int wire = 0; wire < r->plan.wire_count; wire++)
    if (r->lines[wire].errand != ERRAND_NONE) {
      double line_due = tend(r, wire);
      *due = MIN(*due, line_due);
      r->is_active = true;
    }
  if (was_active && !r->is_active)
    go_quiet(r);
  if (!r->is_active)
    return 0;
  fds[0] = (struct pollfd){r->cards, POLLIN, 0};
  for (int i = 0; i < ANSWERS; i++)
    fds[FIRST_ANSWER + i] = (struct pollfd){r->answers[i].fd, handshake_events(&r->answers[i]), 0};
  for (int wire = 0; wire < r->plan.wire_count; wire++)
    watch_line(&r->lines[wire], fds + FIRST_LINE + FDS_A_LINE * wire);
  return (int)rewiring_most_fds(r->plan.wire_count);
}

static void serve_line(struct rewiring *r, int wire, const struct pollfd *fds) {
  struct line *line = &r->lines[wire];
  if (fds[DIAL].revents && line->lookup >= 0)
    read_card(r, wire);
  else if (fds[DIAL].revents && line->dial.fd >= 0)
    advance_dial(r, wire);
  if (line->stage == MEETING)
    advance_meetings(r, wire);
  if (fds[LISTENER].revents && line->listener >= 0)
    answer(r, line->listener);
}

void rewiring_serve(struct rewiring *r, const struct pollfd *fds, double now) {
  r->now = now;
  if (fds[0].revents)
    card_give(accepted(r, named_accept(r->cards)), &r->card);
  for (int i = 0; i < ANSWERS; i++)
    if (fds[FIRST_ANSWER + i].revents)
      advance_answer(r, &r->answers[i]);
  for (int wire = 0; wire < r->plan.wire_count; wire++)
    serve_line(r, wire, fds + FIRST_LINE + FDS_A_LINE * wire);
}

bool rewiring_take(struct rewiring *r, int wire, struct bundle *bundle) {
  struct line *line = &r->lines[wire];
  if (line->stage != MEETING || !is_over(&line->meetings[DATA]) || !is_over(&line->meetings[RELAY]))
    return false;
  *bundle = end_attempt(line);
  rest(r, line);
  return true;
}

const struct obstacle *rewiring_obstacle(const struct rewiring *r) { return &r->obstacle; }

static rondo_status name_as_running(struct rewiring *r) {
  const char *text = r->plan.summary.text;
  int name_end = summary_opening_length(text) - 1;
  text = pool_printf(&r->pool, "%.*s" RUNNING "%s", name_end, text, text + name_end);
  if (r->plan.job)
    r->plan.job = pool_printf(&r->pool, "%s" RUNNING, r->plan.job);
  TRY(pool_status(&r->pool));
  r->plan.summary = summary_of(text);
  r->self = (struct introduction){&r->plan.summary, r->plan.rank, clock_now() - LONG_AGO,
                                  &r->plan.encryption};
  return RONDO_OK;
}

rondo_status rewiring_open(const struct wiring_plan *plan, struct rewiring **rewiring) {
  SCOPED_POOL(pool);
  struct rewiring *r = POOL_NEW(&pool, struct rewiring, 1);
  struct line *lines = POOL_NEW(&pool, struct line, plan->wire_count);
  struct cable_end *ends = POOL_NEW(&pool, struct cable_end, plan->wire_count);
  TRY(pool_status(&pool));
  *r = (struct rewiring){pool_take(&pool), *plan, .lines = lines, .ends = ends, .cards = -1};
  r->card.port = wiring_port_of(plan, plan->rank);
  if (plan->shares_key)
    r->card.key = plan->key;
  for (int i = 0; i < ANSWERS; i++)
    r->answers[i].fd = -1;
  for (int wire = 0; wire < plan->wire_count; wire++)
    lines[wire] = (struct line){.listener = -1, .lookup = -1, .dial.fd = -1};
  *rewiring = r;
  /* Looking a name up may block, so it cannot wait until a cable is lost. */
  for (int wire = 0; wire < plan->wire_count; wire++)
    TRY(cable_end_resolve(&plan->wires[wire], &ends[wire]));
  return name_as_running(r);
}

void rewiring_close(struct rewiring *r) {
  if (!r)
    return;
  go_quiet(r);
  for (int wire = 0; wire < r->plan.wire_count; wire++)
    drop_attempt(&r->lines[wire]);
  struct pool pool = r->pool;
  sodium_memzero(r, sizeof *r);
  pool_free(&pool);
}
