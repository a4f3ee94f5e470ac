/* Each cable is a line, which opens its listener, and then dials its connections one at a time
 * while the listener answers the peer's. One poll loop serves all lines.
 *
 * A neighbour may start late, and gets the whole connect timeout for it. Its machine then refuses
 * the connection, or cannot be reached. No late start explains anything else: a missing address or
 * carrier, silence, or a refusal by a neighbour that has already dialled us. A line that meets
 * nothing but that is stuck, and gives up after a shorter time, its patience.
 *
 * A rank dials only once it listens. So a line with one connection knows that both ends listen. */
#include "join/connect/wiring.h"

#include "base/pool.h"
#include "base/util.h"
#include "join/connect/cable_end.h"
#include "join/connect/cards.h"
#include "join/connect/misplaced.h"
#include "join/connect/port_holder.h"
#include "os/system.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Connections that may be waiting to prove themselves, beyond those that we expect. The oldest
 * makes way for the newest, so idle strangers cannot keep a neighbour out. */
enum { SPARE_ANSWERS = 64 };

/* A cable has its connections, one more on its way, a listener and a datagram socket. The others
 * are the standard streams, bells and local sockets. */
enum { DESCRIPTORS_A_CABLE = CHANNEL_COUNT + 3, OTHER_DESCRIPTORS = 16 };

/* What is polled before the lines' sockets. */
enum { FAILURE_BELL, CARDS_BY_RANK, CARDS_BY_PORT, FIXED_FDS };

#define FIRST_PAUSE 0.002
#define LONGEST_PAUSE 0.1
#define PAUSE_BETWEEN_CHECKS 1.0
#define HANDSHAKE_TIMEOUT 10.0
#define LEAST_PATIENCE 5.0
#define PATIENCE_SHARE (1.0 / 6) /* of the connect timeout */
/* A rank that lacks its own address knows why, and its neighbours can only guess. So it gives up
 * first, after this share of what they wait, and the job hears the cause. */
#define OWN_FAULT_SHARE 0.75
#define LINGER_AFTER_FAILURE 2.0
#define PATIENCE_AFTER_DENIAL 15.0
#define GRACE_AFTER_NEWER_JOB 4.0

static const char denial[] = "it has a different secret", silence[] = "no answer";

struct line {
  const struct wire *wire;
  struct cable_end *end;
  bool is_listening;
  int listener; /* or -1, if another line's serves */
  bool connected[CHANNEL_COUNT], abandoned;
  int lookup; /* a socket that will bring the peer's card, or -1 */
  struct handshake dial;
  union address dialled; /* last; with its port */
  int attempts;
  double attempted_at, retry_at, stuck_since;
  const char *obstacle; /* why the last attempt to dial failed */
};

struct wiring {
  const struct wiring_plan *plan;
  const struct wiring_client *client;
  struct introduction self;
  struct line *lines;
  struct cable_end *ends;
  struct handshake *answers;
  int answer_count, next_answer;
  struct card card;
  int cards_by_rank, cards_by_port; /* listeners, or -1 */
  struct pollfd *fds;
  double now, deadline, patience;
  bool failing;
  char other_job[ERROR_TEXT_SIZE]; /* how we met one; or empty */
  bool is_superseded;
};

static int index_of(const struct wiring *w, const struct line *line) {
  return (int)(line - w->lines);
}

static bool we_dial(const struct wiring *w, const struct line *line, enum channel channel) {
  bool lower_dials = channel != CHANNEL_CONTROL;
  return lower_dials == (w->plan->rank < line->wire->peer);
}

/* CHANNEL_COUNT if none is left. Dialling that only checks that the peer is still there. */
static enum channel next_to_dial(const struct wiring *w, const struct line *line) {
  enum channel channel = 0;
  while (channel < CHANNEL_COUNT && (line->connected[channel] || !we_dial(w, line, channel)))
    channel++;
  return channel;
}

static bool has_met(const struct line *line) {
  return memchr(line->connected, true, sizeof line->connected);
}

static bool is_finished(const struct line *line) {
  return line->abandoned || !memchr(line->connected, false, sizeof line->connected);
}

/* ---- Giving up ---- */

static void linger(struct wiring *w) {
  if (!w->failing)
    w->deadline = MIN(w->deadline, w->now + LINGER_AFTER_FAILURE);
  w->failing = true;
}

static void fail(struct wiring *w, rondo_status status) {
  w->client->failed(w->client->context, status);
  linger(w);
}

static void hang_up(struct line *line) {
  descriptor_close(&line->lookup);
  handshake_close(&line->dial);
}

/* Gives up on a cable, for the reason in the last error. */
static void give_up(struct wiring *w, struct line *line, rondo_status status) {
  line->abandoned = true;
  hang_up(line);
  if (w->client->lost)
    w->client->lost(w->client->context, index_of(w, line), status);
  else
    fail(w, status);
}

/* Likewise, and says which cable that is. */
static void abandon(struct wiring *w, struct line *line, rondo_status status) {
  const struct wire *wire = line->wire;
  give_up(w, line,
          FAIL(status, "cable %d, from rank %d%s%s to rank %d at %s: %s", wire->cable,
               w->plan->rank, wire->near ? " at " : "", wire->near ? wire->near : "", wire->peer,
               wire->far, rondo_last_error()));
}

/* Sets the last error to what was tried and what came of it. */
static void describe_attempts(const struct wiring *w, const struct line *line) {
  if (next_to_dial(w, line) == CHANNEL_COUNT) {
    error_set("it was there, but has left or cannot reach us on port %d; open that in this "
              "machine's firewall, or move the job with RONDO_PORT",
              w->card.port);
    return;
  }
  if (line->dialled.any.sa_family == AF_UNSPEC && w->plan->job) {
    error_set("no process here has that rank and the same RONDO_JOB and RONDO_PORT");
    return;
  }
  struct suspicion suspicion = cable_end_suspicion(line->end);
  const char *advice = "is it running, with the same RONDO_PORT, and no firewall in the way?";
  if (*suspicion.text)
    advice = suspicion.text;
  else if (line->obstacle == denial)
    advice = "see RONDO_SECRET";
  else if (line->obstacle == silence || has_met(line))
    advice = "if a firewall stops that port, open it, or move the job with RONDO_PORT";
  error_set("%s port %d: %s; %s", address_text(&line->dialled).text, address_port(&line->dialled),
            line->obstacle, advice);
}

static void abandon_as_late(struct wiring *w, struct line *line) {
  describe_attempts(w, line);
  rondo_status status = line->obstacle == denial || *w->other_job ? RONDO_MISMATCH : RONDO_TIMEOUT;
  abandon(w, line,
          FAIL(status, "rank %d did not join within %.4g s (%s). %s", line->wire->peer,
               w->now - w->self.began_at, rondo_last_error(),
               *w->other_job ? w->other_job : "RONDO_CONNECT_TIMEOUT allows more time"));
}

/* The newer job's ranks wait on. The older one's leave, but a newcomer that does not need our port
 * may itself be the stray, so then our own neighbours get a moment more. */
static void meet_other_job(struct wiring *w, const struct handshake *h, bool is_newer) {
  bool needs_port = !h->dialled && claim_is_for_port(handshake_peer(h));
  if (is_newer)
    w->deadline = MIN(w->deadline, w->now + (needs_port ? 0 : GRACE_AFTER_NEWER_JOB));
  if (is_newer || !w->is_superseded)
    snprintf(w->other_job, sizeof w->other_job, "%s", rondo_last_error());
  w->is_superseded |= is_newer;
}

/* ---- Listening ---- */

static bool is_served_by_another(const struct wiring *w, const struct line *line) {
  for (const struct line *other = w->lines; other < w->lines + w->plan->wire_count; other++)
    if (other->listener >= 0 && cable_end_serves(other->end, line->end))
      return true;
  return false;
}

/* RONDO_TIMEOUT if it is worth trying again. */
static rondo_status open_listener(struct wiring *w, struct line *line) {
  const struct wiring_plan *plan = w->plan;
  const struct tcp_place *place = &line->end->place;
  TRY(cable_end_locate(plan, w->ends, index_of(w, line)));
  if (is_served_by_another(w, line))
    return RONDO_OK;
  line->listener = tcp_listen(place, w->card.port);
  if (line->listener >= 0) {
    w->card.port = tcp_local_port(line->listener);
    if (plan->shares_key && plan->base_port && w->cards_by_port < 0)
      w->cards_by_port = named_listen(card_name_of_port(w->card.port).text);
    return RONDO_OK;
  }
  if (errno == EADDRNOTAVAIL || (errno == EINVAL && address_is_link_local(&place->address)))
    return cable_end_explain_absence(plan, w->ends, index_of(w, line));
  if (errno == EADDRINUSE)
    return port_holder_ask(plan, &w->self, place, w->card.port);
  if (errno == EPERM && *place->device.name)
    return FAIL(RONDO_INVALID,
                "%s shares its subnet with another port, and before Linux 5.7 only root can keep "
                "a connection to it; give each cable a subnet of its own",
                place->device.name);
  return FAIL(RONDO_SYSTEM_ERROR, "cannot listen on port %d: %m; RONDO_PORT chooses others",
              w->card.port);
}

static void start_listening(struct wiring *w, struct line *line, bool is_last_try) {
  double patience = OWN_FAULT_SHARE * MIN(w->patience, w->plan->timeout);
  rondo_status status = open_listener(w, line);
  line->is_listening = status == RONDO_OK;
  if (status == RONDO_OK)
    line->stuck_since = w->now;
  else if (status != RONDO_TIMEOUT)
    abandon(w, line, status);
  else if (is_last_try || w->now - line->stuck_since >= patience)
    abandon(w, line,
            FAIL(status, "%s. Rank %d waited %.4g s; RONDO_CONNECT_TIMEOUT allows more time",
                 rondo_last_error(), w->plan->rank, w->now - w->self.began_at));
  else
    line->retry_at = w->now + LONGEST_PAUSE;
}

/* ---- Dialling ---- */

static void retry_later(struct wiring *w, struct line *line, const char *obstacle) {
  hang_up(line);
  line->obstacle = obstacle;
  line->retry_at = w->now + MIN(FIRST_PAUSE * (1 << MIN(line->attempts, 10)), LONGEST_PAUSE);
  line->attempts++;
}

/* Something is there, if not yet the right thing. */
static void retry_hopefully(struct wiring *w, struct line *line, const char *obstacle) {
  retry_later(w, line, obstacle);
  line->stuck_since = w->now;
}

static void retry_if_patient(struct wiring *w, struct line *line, const char *obstacle) {
  retry_later(w, line, obstacle);
  if (w->now - line->stuck_since >= w->patience)
    abandon_as_late(w, line);
}

/* A cable in a shared subnet can fail in ways that look like an absent neighbour. */
static bool is_peer_up(const struct wiring *w, const struct line *line) {
  if (!*line->end->place.device.name)
    return has_met(line);
  for (const struct line *other = w->lines; other < w->lines + w->plan->wire_count; other++)
    if (other->wire->peer == line->wire->peer && has_met(other))
      return true;
  return false;
}

static bool late_start_explains(const struct wiring *w, const struct line *line, int error) {
  if (is_peer_up(w, line))
    return false;
  if (error == EHOSTUNREACH)
    return !cable_end_is_dark(line->end);
  return error == ECONNREFUSED;
}

static void on_socket_error(struct wiring *w, struct line *line, int error) {
  if (error == EMFILE || error == ENFILE || error == ENOMEM || error == EAFNOSUPPORT)
    abandon(w, line, FAIL(RONDO_SYSTEM_ERROR, "cannot open a socket: %s", strerror(error)));
  else if (error == ECONNREFUSED && next_to_dial(w, line) == CHANNEL_COUNT &&
           line->end->far.count == 1)
    abandon_as_late(w, line);
  else if (error == EPIPE || error == ECONNRESET || error == EAGAIN ||
           late_start_explains(w, line, error))
    retry_hopefully(w, line, strerror(error));
  else
    retry_if_patient(w, line, strerror(error));
}

static void dial(struct wiring *w, struct line *line, const struct card *card) {
  const struct address_list *far = &line->end->far;
  line->dialled = address_with_port(far->items[line->attempts % far->count], card->port);
  int fd = tcp_dial(&line->end->place, line->dialled);
  if (fd < 0)
    on_socket_error(w, line, errno);
  else
    handshake_dial(&line->dial, fd, w->plan->shares_key ? &card->key : &w->plan->key, &w->self,
                   line->wire->peer, line->wire->cable, next_to_dial(w, line));
}

static void look_up_card(struct wiring *w, struct line *line) {
  int peer = line->wire->peer;
  line->lookup = named_connect(card_name_of_rank(w->plan, peer).text);
  if (line->lookup < 0 && errno == ECONNREFUSED)
    line->lookup = named_connect(card_name_in_first_release(w->plan, peer).text);
  if (line->lookup < 0)
    on_socket_error(w, line, errno);
}

static void start_attempt(struct wiring *w, struct line *line) {
  assert(line->is_listening);
  if (line->lookup >= 0 || (line->dial.fd >= 0 && tcp_is_connected(line->dial.fd))) {
    line->obstacle = "it accepts a connection, but does not answer";
    line->retry_at = line->attempted_at + HANDSHAKE_TIMEOUT;
    if (line->retry_at <= w->now)
      retry_hopefully(w, line, line->obstacle);
  } else if (line->dial.fd >= 0) {
    retry_if_patient(w, line, silence);
  } else {
    line->attempted_at = w->now;
    line->retry_at = w->now + w->patience / line->end->far.count; /* each address gets a turn */
    if (w->plan->job)
      look_up_card(w, line);
    else
      dial(w, line, &(struct card){.port = wiring_port_of(w->plan, line->wire->peer)});
  }
}

static void read_card(struct wiring *w, struct line *line) {
  struct card card;
  if (card_take(&line->lookup, &card))
    dial(w, line, &card);
  else
    retry_hopefully(w, line, "it went away");
}

/* The peer is up, so the next attempt need not wait. */
static void dial_next(struct wiring *w, struct line *line) {
  line->stuck_since = w->now;
  if (line->lookup < 0 && line->dial.fd < 0)
    line->retry_at = w->now + (next_to_dial(w, line) < CHANNEL_COUNT ? 0 : PAUSE_BETWEEN_CHECKS);
}

static void hand_over(struct wiring *w, struct line *line, struct handshake *h) {
  enum channel channel = h->transcript.dialler.channel;
  if (channel < CHANNEL_COUNT) {
    assert(!line->connected[channel]);
    struct link *link;
    if (handshake_open_link(h, &link) == RONDO_OK)
      w->client->connected(w->client->context, index_of(w, line), channel, link);
    else
      fail(w, RONDO_NO_MEMORY);
    line->connected[channel] = true;
  }
  handshake_close(h);
  if (is_finished(line))
    hang_up(line);
  dial_next(w, line);
}

static void advance_dial(struct wiring *w, struct line *line) {
  struct handshake *h = &line->dial;
  enum handshake_result result = handshake_advance(h);
  switch (result) {
  case HANDSHAKE_PENDING: return;
  case HANDSHAKE_BROKEN: on_socket_error(w, line, h->error); return;
  case HANDSHAKE_FOREIGN: retry_hopefully(w, line, "what listens there is not rondo"); return;
  case HANDSHAKE_DIFFERENT: give_up(w, line, RONDO_MISMATCH); return;
  case HANDSHAKE_OLDER_JOB:
  case HANDSHAKE_NEWER_JOB:
    meet_other_job(w, h, result == HANDSHAKE_NEWER_JOB);
    retry_hopefully(w, line, "it is of another job");
    return;
  case HANDSHAKE_DENIED:
    /* Either side may be the stranger. The lower rank leaves time for the real one to come. */
    retry_hopefully(w, line, denial);
    w->deadline = MIN(w->deadline, w->now + PATIENCE_AFTER_DENIAL);
    if (w->plan->rank > line->wire->peer)
      fail(w, FAIL(RONDO_MISMATCH,
                   "rank %d at %s port %d has a different secret from rank %d; see RONDO_SECRET",
                   line->wire->peer, line->wire->far, address_port(&line->dialled), w->plan->rank));
    return;
  case HANDSHAKE_AGREED:
    if ((int)handshake_peer(h)->from == line->wire->peer)
      hand_over(w, line, h);
    else
      abandon(w, line,
              FAIL(RONDO_MISMATCH, "rank %u answers there, on port %d; see RONDO_PORT",
                   handshake_peer(h)->from, address_port(&line->dialled)));
  }
}

/* ---- Answering ---- */

static struct line *line_awaiting(const struct wiring *w, const struct claim *claim) {
  for (struct line *line = w->lines; line < w->lines + w->plan->wire_count; line++)
    if ((int)claim->cable == line->wire->cable && (int)claim->from == line->wire->peer &&
        claim->to == w->plan->rank && claim->channel < CHANNEL_COUNT &&
        !we_dial(w, line, claim->channel) && !line->connected[claim->channel])
      return line;
  return NULL;
}

static void advance_answer(struct wiring *w, struct handshake *h) {
  enum handshake_result result = handshake_advance(h);
  if (result == HANDSHAKE_PENDING)
    return;
  const struct claim *claim = handshake_peer(h);
  struct line *line = result == HANDSHAKE_AGREED ? line_awaiting(w, claim) : NULL;
  if (line)
    hand_over(w, line, h);
  else if (result == HANDSHAKE_OLDER_JOB || result == HANDSHAKE_NEWER_JOB)
    meet_other_job(w, h, result == HANDSHAKE_NEWER_JOB);
  else if (result == HANDSHAKE_DIFFERENT && !claim_is_for_port(claim))
    fail(w, RONDO_MISMATCH);
  handshake_close(h);
}

/* A connection that finds no descriptor stays in the queue, so waiting on would only spin. */
static int accepted(struct wiring *w, int fd) {
  if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
    fail(w, FAIL(RONDO_SYSTEM_ERROR, "rank %d cannot accept a connection: %m", w->plan->rank));
    w->deadline = w->now;
  }
  return fd;
}

static void answer(struct wiring *w, int listener) {
  int fd = accepted(w, socket_accept(listener));
  if (fd < 0)
    return;
  struct handshake *h = &w->answers[w->next_answer++ % w->answer_count];
  handshake_close(h);
  handshake_answer(h, fd, &w->plan->key, &w->self);
  advance_answer(w, h);
}

/* ---- The loop ---- */

static struct pollfd watch(const struct handshake *h) {
  return (struct pollfd){h->fd, handshake_events(h), 0};
}

static struct line *first_unfinished(const struct wiring *w) {
  for (struct line *line = w->lines; line < w->lines + w->plan->wire_count; line++)
    if (!is_finished(line))
      return line;
  return NULL;
}

/* Returns when the next is due. */
static double start_what_is_due(struct wiring *w) {
  struct line *end = w->lines + w->plan->wire_count;
  for (struct line *line = w->lines; line < end; line++)
    if (!is_finished(line) && !line->is_listening && line->retry_at <= w->now)
      start_listening(w, line, false);
  double due = w->deadline;
  for (struct line *line = w->lines; line < end; line++) {
    if (!is_finished(line) && line->is_listening && line->retry_at <= w->now)
      start_attempt(w, line);
    if (!is_finished(line))
      due = MIN(due, line->retry_at);
  }
  return first_unfinished(w) ? MIN(due, w->deadline) : w->now;
}

static void turn(struct wiring *w) {
  int lines = w->plan->wire_count;
  struct pollfd *listeners = w->fds + FIXED_FDS, *dials = listeners + lines;
  struct pollfd *answers = dials + lines;
  double wake_at = start_what_is_due(w);
  w->fds[FAILURE_BELL] = (struct pollfd){w->failing ? -1 : w->client->failure_bell, POLLIN, 0};
  /* A card is no use until it has a port. */
  w->fds[CARDS_BY_RANK] = (struct pollfd){w->card.port ? w->cards_by_rank : -1, POLLIN, 0};
  w->fds[CARDS_BY_PORT] = (struct pollfd){w->cards_by_port, POLLIN, 0};
  for (int i = 0; i < lines; i++) {
    const struct line *line = &w->lines[i];
    listeners[i] = (struct pollfd){line->listener, POLLIN, 0};
    dials[i] = line->lookup >= 0 ? (struct pollfd){line->lookup, POLLIN, 0} : watch(&line->dial);
  }
  int in_use = MIN(w->next_answer, w->answer_count);
  for (int i = 0; i < in_use; i++)
    answers[i] = watch(&w->answers[i]);

  poll_for(w->fds, answers + in_use - w->fds, wiring_before_sleep(w->client, wake_at - w->now));
  w->now = clock_now();
  if (w->fds[FAILURE_BELL].revents)
    linger(w);
  for (int i = CARDS_BY_RANK; i <= CARDS_BY_PORT; i++)
    if (w->fds[i].revents)
      card_give(accepted(w, named_accept(w->fds[i].fd)), &w->card);
  for (int i = 0; i < in_use; i++)
    if (answers[i].revents)
      advance_answer(w, &w->answers[i]);
  for (int i = 0; i < lines; i++) {
    struct line *line = &w->lines[i];
    if (listeners[i].revents)
      answer(w, listeners[i].fd);
    if (dials[i].revents && line->lookup >= 0)
      read_card(w, line);
    else if (dials[i].revents && line->dial.fd >= 0)
      advance_dial(w, line);
  }
}

static rondo_status take_own_name(struct wiring *w) {
  w->cards_by_rank = named_listen(card_name_of_rank(w->plan, w->plan->rank).text);
  if (w->cards_by_rank >= 0)
    return RONDO_OK;
  if (errno != EADDRINUSE)
    return FAIL(RONDO_SYSTEM_ERROR, "cannot open a local socket: %m");
  return FAIL(RONDO_INVALID,
              "another process or thread here is starting as rank %d; give each job its own "
              "RONDO_JOB, or each thread's rondo_init its own rondo_options.job",
              w->plan->rank);
}

static void run(struct wiring *w) {
  rondo_status status = w->plan->job ? take_own_name(w) : RONDO_OK;
  if (status != RONDO_OK) {
    fail(w, status);
    return;
  }
  for (struct line *line = w->lines; line < w->lines + w->plan->wire_count; line++) {
    status = cable_end_resolve(line->wire, line->end);
    if (status != RONDO_OK)
      abandon(w, line, status);
    else if (!w->plan->job)
      line->dialled =
          address_with_port(line->end->far.items[0], wiring_port_of(w->plan, line->wire->peer));
  }
  while (first_unfinished(w) && w->now < w->deadline)
    turn(w);
  for (struct line *late; (late = first_unfinished(w));)
    if (w->is_superseded)
      give_up(w, late, FAIL(RONDO_MISMATCH, "%s", w->other_job));
    else if (late->is_listening)
      abandon_as_late(w, late);
    else
      start_listening(w, late, true);
}

static void connect_lines(const struct wiring_plan *plan, const struct wiring_client *client) {
  SCOPED_POOL(pool);
  int lines = plan->wire_count;
  size_t limit = descriptor_limit(), needed = DESCRIPTORS_A_CABLE * lines + OTHER_DESCRIPTORS;
  if (limit < needed) {
    client->failed(client->context,
                   FAIL(RONDO_SYSTEM_ERROR,
                        "rank %d has %d cables and needs %zu descriptors, but ulimit -n is %zu",
                        plan->rank, lines, needed, limit));
    return;
  }
  /* poll refuses more entries than the limit, even unused ones. */
  int answers = (int)MIN((size_t)lines + SPARE_ANSWERS, limit - FIXED_FDS - 2 * lines);
  double now = clock_now();
  struct wiring w = {.plan = plan,
                     .client = client,
                     .self = {&plan->summary, plan->rank, now, &plan->encryption},
                     .lines = POOL_NEW(&pool, struct line, lines),
                     .ends = POOL_NEW(&pool, struct cable_end, lines),
                     .answers = POOL_NEW(&pool, struct handshake, answers),
                     .answer_count = answers,
                     .card.port = wiring_port_of(plan, plan->rank),
                     .cards_by_rank = -1,
                     .cards_by_port = -1,
                     .fds = POOL_NEW(&pool, struct pollfd, FIXED_FDS + 2 * lines + answers),
                     .now = now,
                     .deadline = now + plan->timeout,
                     .patience = MAX(PATIENCE_SHARE * plan->timeout, LEAST_PATIENCE)};
  if (pool.failed) {
    fail(&w, FAIL_NO_MEMORY());
    return;
  }
  if (plan->shares_key)
    w.card.key = plan->key;
  for (int i = 0; i < lines; i++)
    w.lines[i] =
        (struct line){&plan->wires[i], &w.ends[i],         .listener = -1,     .lookup = -1,
                      .dial.fd = -1,   .stuck_since = now, .obstacle = silence};
  for (int i = 0; i < answers; i++)
    w.answers[i].fd = -1;

  run(&w);

  descriptor_close(&w.cards_by_rank);
  descriptor_close(&w.cards_by_port);
  for (int i = 0; i < lines; i++) {
    descriptor_close(&w.lines[i].listener);
    hang_up(&w.lines[i]);
  }
  for (int i = 0; i < answers; i++)
    handshake_close(&w.answers[i]);
}

void wiring_connect(const struct wiring_plan *plan, const struct wiring_client *client) {
  SCOPED_POOL(pool);
  struct wiring_plan warning;
  rondo_status status = misplaced_check(&pool, plan, &warning);
  if (status == RONDO_OK) {
    connect_lines(plan, client);
  } else if (client->lost) {
    for (int wire = 0; wire < plan->wire_count; wire++)
      client->lost(client->context, wire, status);
  } else {
    client->failed(client->context, status);
    struct wiring_client messenger = misplaced_messenger();
    if (status == RONDO_INVALID)
      connect_lines(&warning, &messenger);
  }
}
