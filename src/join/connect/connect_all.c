/* Each cable gets a listener, and then dials its connections one at a time while the connector
 * answers the peer's.
 *
 * A neighbour may start late, and gets the whole connect timeout for it. Its machine then refuses
 * the connection, or cannot be reached. No late start explains anything else: a missing address or
 * carrier, silence, or a refusal by a neighbour that has already dialled us. A cable that meets
 * nothing but that is stuck, and is given up after a shorter time, the patience.
 *
 * After discovery no neighbour is late. Silence, or an answer that only a firewall gives, then ends
 * the wait sooner still. A refusal gets the patience, since the neighbour may not listen yet.
 *
 * A rank dials only once it listens. So both ends of a cable with one connection listen. */
#include "join/connect/connect_all.h"

#include "base/text_file.h"
#include "base/util.h"
#include "join/connect/arp_flux.h"
#include "join/connect/connector.h"
#include "join/connect/firewall_advice.h"
#include "join/connect/wrong_machine.h"
#include "join/settings/warnings.h"
#include "os/system.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* A cable has its connections, one more on its way, a listener and a datagram socket. The others
 * are the standard streams, bells and local sockets. */
enum { DESCRIPTORS_A_CABLE = CHANNEL_COUNT + 3, OTHER_DESCRIPTORS = 16 };

#define FIRST_PAUSE 0.002
#define LONGEST_PAUSE 0.1
#define PAUSE_BETWEEN_PROBES 1.0
#define TIME_FOR_PORT_HOLDER 2.0
/* A rank that lacks its own address knows why, and its neighbours can only guess. So it gives up
 * first, after this share of what they wait, and the job hears the cause. */
#define OWN_FAULT_SHARE 0.75
#define LINGER_AFTER_FAILURE 2.0
#define PATIENCE_AFTER_DENIAL 15.0
#define GRACE_AFTER_NEWER_JOB 4.0

/* How far one cable has got. */
struct cable_state {
  int port;
  const struct cable_plan *cable;
  struct cable_end *end;
  bool is_listening, is_abandoned;
  bool is_taken[CHANNEL_COUNT]; /* its connection has been agreed on */
  int ended_channels;
  struct attempt *dial; /* or NULL */
  int failures;
  double retry_at, stuck_since;
  enum attempt_result port_holder; /* how it last answered */

  /* Of the last dial that failed. */
  enum attempt_result result;
  int error; /* of its socket; or 0 */
  union address dialled;
  char cause[64];
  char obstacle[ERROR_TEXT_SIZE]; /* to listening, at the last try */
};

struct start_up {
  const struct connect_plan *plan;
  const struct connect_caller *caller;
  struct connector *connector;
  struct cable_state *cables, *cables_end;
  double now, deadline, patience;
  double warn_at; /* or INFINITY */
  bool is_failing, is_superseded;
  char other_job[ERROR_TEXT_SIZE]; /* how we met one; or empty */
};

static bool we_dial(const struct start_up *s, const struct cable_state *c, enum channel channel) {
  bool lower_dials = channel != CHANNEL_CONTROL;
  return lower_dials == (s->plan->rank < c->cable->peer);
}

static enum channel next_to_dial(const struct start_up *s, const struct cable_state *c) {
  for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
    if (!c->is_taken[channel] && we_dial(s, c, channel))
      return channel;
  return CHANNEL_PROBE;
}

static bool has_met(const struct cable_state *c) {
  return memchr(c->is_taken, true, CHANNEL_COUNT);
}

static bool lacks_connection(const struct cable_state *c) {
  return !c->is_abandoned && memchr(c->is_taken, false, CHANNEL_COUNT);
}

static struct cable_state *first_unfinished(const struct start_up *s) {
  for (struct cable_state *c = s->cables; c < s->cables_end; c++)
    if (!c->is_abandoned && c->ended_channels < CHANNEL_COUNT)
      return c;
  return NULL;
}

static double waited(const struct start_up *s) { return s->now - s->connector->self.began_at; }

/* ---- Giving up ---- */

static void linger(struct start_up *s) {
  if (!s->is_failing)
    s->deadline = MIN(s->deadline, s->now + LINGER_AFTER_FAILURE);
  s->is_failing = true;
}

static void fail(struct start_up *s, rondo_status status) {
  s->caller->failed(s->caller->context, status);
  linger(s);
}

/* Gives up on a cable, for the reason in the last error. */
static void give_up(struct start_up *s, struct cable_state *c, rondo_status status) {
  c->is_abandoned = true;
  attempt_cancel(&c->dial);
  if (s->caller->lost)
    s->caller->lost(s->caller->context, c->port, status);
  else
    fail(s, status);
}

/* Likewise, and says which cable that is. */
static void abandon(struct start_up *s, struct cable_state *c, rondo_status status) {
  const struct cable_plan *cable = c->cable;
  give_up(s, c,
          FAIL(status, "cable %d, from rank %d%s%s to rank %d at %s: %s", cable->number,
               s->plan->rank, cable->near ? " at " : "", cable->near ? cable->near : "",
               cable->peer, cable->far, rondo_last_error()));
}

static struct suspicion advise_on_dial(const struct start_up *s, const struct cable_state *c) {
  struct suspicion advice = cable_end_suspicion(c->end);
  if (*advice.text)
    return advice;
  bool is_running = has_met(c) || s->plan->all_have_started;
  if (c->result == ATTEMPT_WRONG_SECRET)
    APPEND(advice.text, "see RONDO_SECRET");
  else if (c->result == ATTEMPT_UNANSWERED || c->error == EACCES || is_running)
    APPEND(advice.text, "if a firewall stops that, open %s; or move the job with RONDO_PORT%s",
           firewall_advice(s->plan, c->cable->peer).text,
           c->error == EHOSTUNREACH && address_is_link_local(&c->dialled)
               ? ". It must let ICMPv6 in too"
               : "");
  else
    APPEND(advice.text, "is it running, with the same RONDO_PORT, and no firewall in the way?");
  return advice;
}

/* Sets the last error to what was tried and what came of it. */
static void describe_attempts(const struct start_up *s, const struct cable_state *c) {
  if (next_to_dial(s, c) == CHANNEL_PROBE) {
    error_set("it was there, but has left or cannot reach us on port %d; open %s; or move the job "
              "with RONDO_PORT",
              s->connector->info.port, firewall_advice(s->plan, s->plan->rank).text);
    return;
  }
  if (c->dialled.any.sa_family == AF_UNSPEC) {
    error_set("no process here has that rank and the same RONDO_JOB and RONDO_PORT");
    return;
  }
  error_set("%s port %d: %s; %s", address_text(&c->dialled).text, address_port(&c->dialled),
            c->cause, advise_on_dial(s, c).text);
}

static void abandon_as_late(struct start_up *s, struct cable_state *c) {
  describe_attempts(s, c);
  bool differs = c->result == ATTEMPT_WRONG_SECRET || *s->other_job;
  abandon(s, c,
          FAIL(differs ? RONDO_MISMATCH : RONDO_TIMEOUT,
               "rank %d did not join within %.4g s (%s). %s", c->cable->peer, waited(s),
               rondo_last_error(),
               *s->other_job ? s->other_job : "RONDO_CONNECT_TIMEOUT allows more time"));
}

/* The newer job's ranks wait on. The older one's leave, but a newcomer that does not need our port
 * may itself be the stray, so then our own neighbours get a moment more. */
static void meet_other_job(struct start_up *s, const struct attempt *a) {
  bool is_newer = a->result == ATTEMPT_NEWER_JOB;
  bool needs_port = !a->is_dialled && hello_asks_for_port(handshake_peer(&a->handshake));
  if (is_newer)
    s->deadline = MIN(s->deadline, s->now + (needs_port ? 0 : GRACE_AFTER_NEWER_JOB));
  if (is_newer || !s->is_superseded)
    snprintf(s->other_job, sizeof s->other_job, "%s", rondo_last_error());
  s->is_superseded |= is_newer;
}

/* ---- Listening ---- */

/* RONDO_TIMEOUT if it is worth trying again. */
static rondo_status open_listener(struct start_up *s, struct cable_state *c) {
  TRY(cable_end_locate(s->plan, s->connector->ends, c->port));
  if (connector_listen(s->connector, c->port) >= 0)
    return RONDO_OK;
  struct dial question = {c->port, CHANNEL_PROBE, .time_to_connect = TIME_FOR_PORT_HOLDER,
                          .asks_for_port = true};
  if (errno == EADDRINUSE && !c->dial)
    c->dial = connector_dial(s->connector, &question);
  return listen_error_explain(s->connector, c->port, c->port_holder);
}

static void start_listening(struct start_up *s, struct cable_state *c, bool is_last_try) {
  double patience = OWN_FAULT_SHARE * MIN(s->patience, s->plan->timeout);
  rondo_status status = open_listener(s, c);
  c->is_listening = status == RONDO_OK;
  if (!c->is_listening)
    snprintf(c->obstacle, sizeof c->obstacle, "%s", rondo_last_error());
  if (status == RONDO_OK)
    c->stuck_since = s->now;
  else if (status != RONDO_TIMEOUT)
    abandon(s, c, status);
  else if (is_last_try || s->now - c->stuck_since >= patience)
    abandon(s, c,
            FAIL(status, "%s. Rank %d waited %.4g s; RONDO_CONNECT_TIMEOUT allows more time",
                 rondo_last_error(), s->plan->rank, waited(s)));
  else
    c->retry_at = s->now + LONGEST_PAUSE;
}

/* ---- Failed dials ---- */

static double patience_of(const struct start_up *s, const struct cable_state *c) {
  bool may_listen_soon = c->error == ECONNREFUSED && !has_met(c);
  bool is_firewall = s->plan->all_have_started && !may_listen_soon && !cable_end_is_down(c->end);
  return is_firewall ? patience_with_firewall(s->plan->timeout) : s->patience;
}

/* There is hope if something is there, even if it is not yet the right thing. */
static void retry(struct start_up *s, struct cable_state *c, bool has_hope) {
  c->retry_at = s->now + MIN(FIRST_PAUSE * (1 << MIN(c->failures, 10)), LONGEST_PAUSE);
  c->failures++;
  if (has_hope)
    c->stuck_since = s->now;
  else if (s->now - c->stuck_since >= patience_of(s, c))
    abandon_as_late(s, c);
}

static bool late_start_explains(const struct start_up *s, const struct cable_state *c, int error) {
  if (s->plan->all_have_started)
    return false;
  /* A cable in a shared subnet can fail in ways that look like an absent neighbour. */
  bool shares_subnet = *c->end->place.device.name;
  for (const struct cable_state *other = s->cables; other < s->cables_end; other++)
    if ((other == c || (shares_subnet && other->cable->peer == c->cable->peer)) && has_met(other))
      return false;
  if (error == EHOSTUNREACH)
    return !cable_end_is_down(c->end);
  return error == ECONNREFUSED;
}

static void on_socket_error(struct start_up *s, struct cable_state *c, const struct attempt *a) {
  int error = a->error;
  if (error == EMFILE || error == ENFILE || error == ENOMEM || error == EAFNOSUPPORT)
    abandon(s, c, FAIL(RONDO_SYSTEM_ERROR, "cannot open a socket: %s", strerror(error)));
  else if (error == ECONNREFUSED && a->dial.channel == CHANNEL_PROBE && c->end->far.count == 1)
    abandon_as_late(s, c);
  else
    retry(s, c,
          error == EPIPE || error == ECONNRESET || error == EAGAIN ||
              late_start_explains(s, c, error));
}

/* Either side may be the stranger. The lower rank leaves time for the real one to come. */
static void on_wrong_secret(struct start_up *s, struct cable_state *c) {
  retry(s, c, true);
  s->deadline = MIN(s->deadline, s->now + PATIENCE_AFTER_DENIAL);
  if (s->plan->rank > c->cable->peer)
    fail(s, FAIL(RONDO_MISMATCH,
                 "rank %d at %s port %d has a different secret from rank %d; see RONDO_SECRET",
                 c->cable->peer, c->cable->far, address_port(&c->dialled), s->plan->rank));
}

static void on_failed_dial(struct start_up *s, struct cable_state *c, const struct attempt *a) {
  bool is_other_job = a->result == ATTEMPT_OLDER_JOB || a->result == ATTEMPT_NEWER_JOB;
  c->result = a->result;
  c->error = a->result == ATTEMPT_SOCKET_ERROR ? a->error : 0;
  snprintf(c->cause, sizeof c->cause, "%s",
           is_other_job ? "it belongs to another job" : rondo_last_error());
  if (a->dialled.any.sa_family != AF_UNSPEC)
    c->dialled = a->dialled;
  if (is_other_job)
    meet_other_job(s, a);
  switch (a->result) {
  case ATTEMPT_SOCKET_ERROR: on_socket_error(s, c, a); break;
  case ATTEMPT_WRONG_SECRET: on_wrong_secret(s, c); break;
  case ATTEMPT_WRONG_RANK: abandon(s, c, RONDO_MISMATCH); break;
  case ATTEMPT_DIFFERENT: give_up(s, c, RONDO_MISMATCH); break;
  default: retry(s, c, a->result != ATTEMPT_UNANSWERED);
  }
}

/* ---- The connector's client ---- */

static bool expects(void *context, const struct hello *hello) {
  (void)context, (void)hello;
  return true; /* even a rank of another job, so that both learn which is to leave */
}

static bool take(void *context, struct attempt *a) {
  struct start_up *s = context;
  struct cable_state *c = &s->cables[a->dial.port];
  if (we_dial(s, c, a->dial.channel) || c->is_taken[a->dial.channel])
    return false;
  c->is_taken[a->dial.channel] = true;
  return true;
}

static void ended(void *context, struct attempt *a) {
  struct start_up *s = context;
  struct cable_state *c = &s->cables[a->dial.port];
  if (a->is_dialled)
    c->dial = NULL;
  if (a->dial.asks_for_port) {
    c->port_holder = a->result;
    link_close(&a->link);
    return;
  }
  if (a->result != ATTEMPT_CONNECTED && a->result != ATTEMPT_UNUSABLE) {
    if (lacks_connection(c))
      on_failed_dial(s, c, a);
    return;
  }
  if (a->dial.channel == CHANNEL_PROBE) {
    link_close(&a->link);
  } else {
    c->is_taken[a->dial.channel] = true;
    c->ended_channels++;
    if (a->link)
      s->caller->connected(s->caller->context, a);
    else
      fail(s, a->status);
  }
  /* The peer is up, so the next dial need not wait. */
  c->stuck_since = s->now;
  c->retry_at = s->now + (next_to_dial(s, c) == CHANNEL_PROBE ? PAUSE_BETWEEN_PROBES : 0);
}

static void notice(void *context, const struct attempt *a) {
  if (a->result == ATTEMPT_OLDER_JOB || a->result == ATTEMPT_NEWER_JOB)
    meet_other_job(context, a);
  else if (a->result == ATTEMPT_DIFFERENT && !hello_asks_for_port(handshake_peer(&a->handshake)))
    fail(context, RONDO_MISMATCH);
}

/* ---- The loop ---- */

static double time_to_connect(const struct start_up *s) {
  return s->plan->all_have_started ? patience_with_firewall(s->plan->timeout) : s->patience;
}

/* Of the first cable that lacks a connection. */
static void warn(struct start_up *s) {
  s->warn_at = INFINITY;
  for (const struct cable_state *c = s->cables; c < s->cables_end && !s->is_failing; c++) {
    if (!lacks_connection(c))
      continue;
    if (c->is_listening)
      describe_attempts(s, c);
    warning_print("rank %d is still waiting for rank %d, on cable %d (%s)", s->plan->rank,
                  c->cable->peer, c->cable->number,
                  c->is_listening ? rondo_last_error() : c->obstacle);
    return;
  }
}

/* Returns when the next is due. */
static double start_what_is_due(struct start_up *s) {
  for (struct cable_state *c = s->cables; c < s->cables_end; c++)
    if (lacks_connection(c) && !c->is_listening && !c->dial && c->retry_at <= s->now)
      start_listening(s, c, false);
  if (s->now >= s->warn_at)
    warn(s);
  double due = MIN(s->deadline, s->warn_at);
  for (struct cable_state *c = s->cables; c < s->cables_end; c++) {
    if (!lacks_connection(c) || c->dial)
      continue;
    struct dial dial = {c->port, next_to_dial(s, c), .turn = c->failures,
                        .time_to_connect = time_to_connect(s) / c->end->far.count};
    if (c->is_listening && c->retry_at <= s->now)
      c->dial = connector_dial(s->connector, &dial);
    else
      due = MIN(due, c->retry_at);
  }
  return first_unfinished(s) ? due : s->now;
}

static void turn(struct start_up *s, struct pollfd *fds) {
  double seconds = start_what_is_due(s) - s->now;
  fds[0] = (struct pollfd){s->is_failing ? -1 : s->caller->failure_bell, POLLIN, 0};
  int count = 1 + connector_watch(s->connector, fds + 1, &seconds);
  if (s->caller->before_sleep)
    seconds = s->caller->before_sleep(s->caller->context, seconds);
  poll_for(fds, count, seconds);
  s->now = clock_now();
  if (fds[0].revents)
    linger(s);
  connector_serve(s->connector);
  if (s->connector->accept_error) {
    fail(s, FAIL(RONDO_SYSTEM_ERROR, "rank %d cannot accept a connection: %s", s->plan->rank,
                 strerror(s->connector->accept_error)));
    s->deadline = s->now;
  }
}

static rondo_status prepare(struct start_up *s) {
  const struct connect_plan *plan = s->plan;
  size_t needed = DESCRIPTORS_A_CABLE * plan->cable_count + OTHER_DESCRIPTORS;
  if (descriptor_limit() < needed)
    return FAIL(RONDO_SYSTEM_ERROR,
                "rank %d has %d cables and needs %zu descriptors, but ulimit -n is %zu", plan->rank,
                plan->cable_count, needed, descriptor_limit());
  TRY(connector_open(plan, false, &s->connector));
  s->connector->cables = (struct connector_client){s, expects, take, ended, notice};
  s->connector->upgraded_channels = s->caller->upgraded_channels;
  if (connector_publish(s->connector))
    return RONDO_OK;
  if (errno != EADDRINUSE)
    return FAIL(RONDO_SYSTEM_ERROR, "cannot open a local socket: %m");
  return FAIL(RONDO_INVALID,
              "another process or thread here is starting as rank %d; give each job its own "
              "RONDO_JOB, or each thread's rondo_init its own rondo_options.job",
              plan->rank);
}

static void add_cable(struct start_up *s, int port) {
  struct cable_state *c = s->cables_end++;
  *c = (struct cable_state){port,
                            &s->plan->cables[port],
                            &s->connector->ends[port],
                            .stuck_since = s->now,
                            .result = ATTEMPT_UNANSWERED,
                            .cause = "no answer"};
  rondo_status status = cable_end_resolve(c->cable, c->end);
  if (status != RONDO_OK)
    abandon(s, c, status);
  else if (!s->plan->job)
    c->dialled = address_with_port(c->end->far.items[0], tcp_port_of(s->plan, c->cable->peer));
}

static void run(const struct connect_plan *plan, const struct connect_caller *caller) {
  SCOPED_POOL(pool);
  struct pollfd *fds = POOL_NEW(&pool, struct pollfd, 1 + connector_most_fds(plan->cable_count));
  struct start_up s = {plan, caller, .now = clock_now(),
                       .patience = patience_with_obstacle(plan->timeout)};
  s.cables = s.cables_end = POOL_NEW(&pool, struct cable_state, plan->cable_count);
  rondo_status status = pool.failed ? FAIL_NO_MEMORY() : prepare(&s);
  s.now = clock_now();
  s.deadline = s.now + plan->timeout;
  s.warn_at = plan->warns && !caller->lost ? s.now + TIME_TO_WARN : INFINITY;
  if (status != RONDO_OK)
    fail(&s, status);
  for (int port = 0; status == RONDO_OK && port < plan->cable_count; port++)
    add_cable(&s, port);
  while (first_unfinished(&s) && s.now < s.deadline)
    turn(&s, fds);
  for (struct cable_state *late; (late = first_unfinished(&s));)
    if (s.is_superseded)
      give_up(&s, late, FAIL(RONDO_MISMATCH, "%s", s.other_job));
    else if (late->is_listening || !lacks_connection(late))
      abandon_as_late(&s, late);
    else
      start_listening(&s, late, true);
  connector_close(s.connector);
  if (plan->warns && plan->topology && !caller->lost && !s.is_failing)
    arp_flux_warn(plan);
}

static void close_link(void *context, const struct attempt *a) {
  (void)context;
  link_close(&(struct link *){a->link});
}

static void ignore_failure(void *context, rondo_status status) { (void)context, (void)status; }

void connect_to_be_heard(const struct connect_plan *plan) {
  run(plan, &(struct connect_caller){NULL, close_link, ignore_failure, .failure_bell = -1});
}

void connect_all(const struct connect_plan *plan, const struct connect_caller *caller) {
  SCOPED_POOL(pool);
  struct connect_plan warning;
  rondo_status status = wrong_machine_check(&pool, plan, &warning);
  if (status == RONDO_OK) {
    run(plan, caller);
  } else if (caller->lost) {
    for (int port = 0; port < plan->cable_count; port++)
      caller->lost(caller->context, port, status);
  } else {
    caller->failed(caller->context, status);
    if (status == RONDO_INVALID)
      connect_to_be_heard(&warning);
  }
}
