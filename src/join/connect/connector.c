/* A running job goes by another name than one that is starting, and always claims to be the older.
 * So the two never connect, even with the same settings, and neither makes the other leave. A
 * running job also gives up its TCP port to any rank that asks for it.
 *
 * Invariant: a dial always finds room, since answers and clients each keep to their share. */
#include "join/connect/connector.h"

#include "base/util.h"
#include "os/system.h"

#include <assert.h>
#include <errno.h>

#define RUNNING " (already running; RONDO_REJOIN=1 joins it)"
#define LONG_AGO 1e9
#define TIME_TO_YIELD 2.0

/* A port has room for the dials of both its ends. The spare room is for strangers: the oldest makes
 * way for the newest, so idle ones cannot keep a neighbour out. */
enum { GROUP_DIALS_A_PORT = 4, SPARE_ANSWERS = 64 };
enum { DIALS_A_PORT = 2 + GROUP_DIALS_A_PORT, ANSWERS_A_PORT = CHANNEL_COUNT + GROUP_DIALS_A_PORT };

/* The listeners are the two that answer lookups, and then these for each port. */
enum { LOOKUP_BY_RANK, LOOKUP_BY_PORT, LOOKUP_LISTENERS };
enum { ON_OWN_PORT, ON_ANY_PORT, LISTENERS_A_PORT };

static int listener_count(int ports) { return LOOKUP_LISTENERS + LISTENERS_A_PORT * ports; }
static int most_answers(int ports) { return ANSWERS_A_PORT * ports + SPARE_ANSWERS; }
static int most_attempts(int ports) { return DIALS_A_PORT * ports + most_answers(ports); }

size_t connector_most_fds(int ports) {
  return (size_t)listener_count(ports) + most_attempts(ports);
}

/* ---- Listening ---- */

static struct listener *listener_at(const struct connector *c, int port, int kind) {
  return &c->listeners[listener_count(port) + kind];
}

/* Returns the TCP port on which a listener of this kind takes the end's connections, or 0. */
static int find_listener(const struct connector *c, int port, int kind) {
  for (int other = 0; other < c->plan.cable_count; other++) {
    const struct listener *l = listener_at(c, other, kind);
    if (l->fd >= 0 && cable_end_is_served_at(&c->ends[port], &l->place))
      return l->tcp_port;
  }
  return 0;
}

static int open_listener(struct connector *c, int port, int kind, int tcp_port) {
  int found = find_listener(c, port, kind);
  if (found)
    return found;
  struct listener *l = listener_at(c, port, kind);
  descriptor_close(&l->fd); /* the end has moved */
  *l = (struct listener){tcp_listen(&c->ends[port].place, tcp_port), .place = c->ends[port].place};
  if (l->fd < 0)
    return -1;
  l->tcp_port = tcp_local_port(l->fd);
  return l->tcp_port;
}

static bool open_named(struct listener *l, struct lookup_name name) {
  if (l->fd < 0)
    *l = (struct listener){.fd = named_listen(name.text)};
  return l->fd >= 0;
}

int connector_listen(struct connector *c, int port) {
  if (clock_now() < c->yields_until) {
    errno = EADDRINUSE;
    return -1;
  }
  int tcp_port = open_listener(c, port, ON_OWN_PORT, c->info.port);
  if (tcp_port < 0)
    return -1;
  c->info.port = tcp_port;
  if (c->plan.shares_key && c->plan.base_port && !c->is_of_running_job)
    open_named(&c->listeners[LOOKUP_BY_PORT], lookup_name_of_port(tcp_port));
  return tcp_port;
}

int connector_listen_anywhere(struct connector *c, int port) {
  return open_listener(c, port, ON_ANY_PORT, 0);
}

bool connector_publish(struct connector *c) {
  return !c->plan.job ||
         open_named(&c->listeners[LOOKUP_BY_RANK], lookup_name_of_rank(&c->plan, c->plan.rank));
}

void connector_withdraw(struct connector *c) {
  for (int i = 0; i < LOOKUP_LISTENERS; i++)
    descriptor_close(&c->listeners[i].fd);
}

static void close_listeners(struct connector *c, int kind) {
  connector_withdraw(c);
  c->info.port = tcp_port_of(&c->plan, c->plan.rank);
  for (int port = 0; port < c->plan.cable_count; port++)
    descriptor_close(&listener_at(c, port, kind)->fd);
}

void connector_stop_listening(struct connector *c) {
  close_listeners(c, ON_OWN_PORT);
  close_listeners(c, ON_ANY_PORT);
  for (struct attempt *a = c->attempts; a < c->attempts + c->attempts_in_use; a++)
    if (!a->is_owned)
      attempt_cancel(&(struct attempt *){a});
}

/* ---- Attempts ---- */

static struct attempt *unused_attempt(struct connector *c) {
  for (struct attempt *a = c->attempts; a < c->attempts + c->attempts_in_use; a++)
    if (a->stage == ATTEMPT_IS_OVER)
      return a;
  assert(c->attempts_in_use < most_attempts(c->plan.cable_count));
  return &c->attempts[c->attempts_in_use++];
}

struct attempt *connector_dial(struct connector *c, const struct dial *dial) {
  struct attempt *a = unused_attempt(c);
  attempt_dial(a, c, dial);
  return a;
}

bool connector_may_dial_for_group(const struct connector *c, int port) {
  int dials = 0;
  for (const struct attempt *a = c->attempts; a < c->attempts + c->attempts_in_use; a++)
    dials += a->stage != ATTEMPT_IS_OVER && a->is_dialled && a->dial.port == port &&
             a->dial.channel == CHANNEL_GROUP;
  return dials < GROUP_DIALS_A_PORT;
}

static bool make_room_for_answer(struct connector *c) {
  struct attempt *oldest = NULL;
  int answers = 0;
  for (struct attempt *a = c->attempts; a < c->attempts + c->attempts_in_use; a++) {
    bool is_answer = a->stage != ATTEMPT_IS_OVER && !a->is_dialled;
    answers += is_answer;
    if (is_answer && !a->is_owned && (!oldest || a->began_at < oldest->began_at))
      oldest = a;
  }
  if (answers < most_answers(c->plan.cable_count))
    return true;
  bool can_make_way = oldest;
  attempt_cancel(&oldest);
  return can_make_way;
}

/* A connection that finds no descriptor or memory stays in the queue, so listening on would spin.
 */
static void accept_on(struct connector *c, const struct listener *l) {
  bool is_for_lookups = l < c->listeners + LOOKUP_LISTENERS;
  int fd = is_for_lookups ? named_accept(l->fd) : socket_accept(l->fd);
  if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EACCES) {
    c->accept_error = errno;
    connector_stop_listening(c);
  } else if (fd >= 0 && is_for_lookups) {
    listen_info_send(fd, &c->info);
  } else if (fd >= 0 && make_room_for_answer(c)) {
    struct attempt *a = unused_attempt(c);
    attempt_answer(a, c, fd);
    attempt_advance(a);
  } else {
    descriptor_close(&fd);
  }
}

/* A running job that lacks no cable listens only for groups, which can do with any TCP port. A dial
 * for a cable is then meant for another job, which needs this one. */
bool connector_screen(struct connector *c, const struct hello *hello) {
  const struct connector_client *client = connector_client(c, hello->channel);
  bool is_expected = client->expects && client->expects(client->context, hello);
  bool is_for_other_job = hello_asks_for_port(hello) || (!is_expected && client == &c->cables);
  if (!c->is_of_running_job || !is_for_other_job)
    return is_expected;
  close_listeners(c, ON_OWN_PORT);
  c->yields_until = clock_now() + TIME_TO_YIELD;
  return false;
}

/* ---- Polling ---- */

static bool has_own_port(const struct connector *c) {
  for (int port = 0; port < c->plan.cable_count; port++)
    if (listener_at(c, port, ON_OWN_PORT)->fd >= 0)
      return true;
  return false;
}

/* Only open descriptors are listed, since poll refuses more entries than a process may have. */
int connector_watch(struct connector *c, struct pollfd *fds, double *seconds) {
  struct pollfd *next = fds;
  for (struct listener *l = c->listeners; l < c->listeners + listener_count(c->plan.cable_count);
       l++) {
    /* A lookup must wait until the port is ours, or the dialler would meet whoever has it. */
    bool is_polled = l->fd >= 0 && (l != &c->listeners[LOOKUP_BY_RANK] || has_own_port(c));
    l->polled = is_polled ? next : NULL;
    if (is_polled)
      *next++ = (struct pollfd){l->fd, POLLIN, 0};
  }
  for (struct attempt *a = c->attempts; a < c->attempts + c->attempts_in_use; a++)
    if (a->stage != ATTEMPT_IS_OVER) {
      a->polled = next;
      *next++ = attempt_watch(a, seconds);
    }
  return (int)(next - fds);
}

void connector_serve(struct connector *c) {
  for (struct attempt *a = c->attempts; a < c->attempts + c->attempts_in_use; a++)
    if (a->stage != ATTEMPT_IS_OVER)
      attempt_advance(a);
  for (struct listener *l = c->listeners; l < c->listeners + listener_count(c->plan.cable_count);
       l++)
    if (l->fd >= 0 && l->polled && l->polled->revents)
      accept_on(c, l);
}

/* ---- Its life ---- */

static rondo_status name_as_running(struct connector *c) {
  const char *text = c->plan.summary.text;
  int name_end = summary_opening_length(text) - 1;
  text = pool_printf(&c->pool, "%.*s" RUNNING "%s", name_end, text, text + name_end);
  if (c->plan.job)
    c->plan.job = pool_printf(&c->pool, "%s" RUNNING, c->plan.job);
  TRY(pool_status(&c->pool));
  c->plan.summary = summary_of(text);
  c->self.began_at -= LONG_AGO;
  return RONDO_OK;
}

rondo_status connector_open(const struct connect_plan *plan, bool is_of_running_job,
                            struct connector **connector) {
  SCOPED_POOL(pool);
  int ports = plan->cable_count;
  struct connector *c = POOL_NEW(&pool, struct connector, 1);
  struct cable_end *ends = POOL_NEW(&pool, struct cable_end, ports);
  struct listener *listeners = POOL_NEW(&pool, struct listener, listener_count(ports));
  struct attempt *attempts = POOL_NEW(&pool, struct attempt, most_attempts(ports));
  TRY(pool_status(&pool));
  *c = (struct connector){.ends = ends,
                          .pool = pool_take(&pool),
                          .plan = *plan,
                          .self = {&c->plan.summary, plan->rank, clock_now(), &c->plan.encryption},
                          .is_of_running_job = is_of_running_job,
                          .listeners = listeners,
                          .info.port = tcp_port_of(plan, plan->rank),
                          .attempts = attempts};
  if (plan->shares_key)
    c->info.key = plan->key;
  for (int i = 0; i < listener_count(ports); i++)
    listeners[i].fd = -1;
  *connector = c;
  return is_of_running_job ? name_as_running(c) : RONDO_OK;
}

void connector_close(struct connector *c) {
  if (!c)
    return;
  connector_stop_listening(c);
  for (struct attempt *a = c->attempts; a < c->attempts + c->attempts_in_use; a++)
    attempt_cancel(&(struct attempt *){a});
  struct pool pool = c->pool;
  sodium_memzero(c, sizeof *c);
  pool_free(&pool);
}
