/* A request that listens is only a token in a list, until a dialler states that token. A port has
 * just a few dials under way, so that the peer has room to answer them all. The others queue. */
#include "node/link_request.h"

#include "node/monitor_state.h"
#include "os/system.h"

#include <assert.h>
#include <math.h>

#define TIME_TO_DIAL 3.0
#define REST_AFTER_SILENCE 60.0 /* or each new group would wait as long again */
#define PAUSE_BEFORE_CLOSING 0.05

struct link_request {
  struct dial dial;
  bool dials;
  double deadline;         /* of a dial */
  struct attempt *attempt; /* or NULL */
  struct link *link;
  atomic_bool has_ended;
  TAILQ_ENTRY(link_request) entry; /* until then */
};

static struct link_request_list *list_of(struct monitor *m, bool dials) {
  return dials ? &m->dialling : &m->listening;
}

static void end(struct monitor *m, struct link_request *request) {
  attempt_cancel(&request->attempt);
  TAILQ_REMOVE(list_of(m, request->dials), request, entry);
  request->has_ended = true;
  sleepers_wake_all(m->sleepers);
}

static struct link_request *find(const struct link_request_list *list, uint64_t token) {
  struct link_request *request = TAILQ_FIRST(list);
  while (request && request->dial.token != token)
    request = TAILQ_NEXT(request, entry);
  return request;
}

/* ---- The connector's client ---- */

static bool expects(void *context, const struct hello *hello) {
  const struct monitor *m = context;
  const struct link_request *request = find(&m->listening, hello->greeting.token);
  return request && !request->attempt &&
         m->connector->plan.cables[request->dial.port].number == (int)hello->cable;
}

static bool take(void *context, struct attempt *a) {
  struct monitor *m = context;
  struct link_request *request = find(&m->listening, a->dial.token);
  if (!request || request->attempt)
    return false;
  request->attempt = a;
  a->dial.shards = request->dial.shards;
  return true;
}

static void ended(void *context, struct attempt *a) {
  struct monitor *m = context;
  struct link_request *request = TAILQ_FIRST(list_of(m, a->is_dialled));
  while (request->attempt != a)
    request = TAILQ_NEXT(request, entry);
  request->attempt = NULL;
  request->link = a->link;
  if (a->link)
    cable_watch_add(&m->watches[a->dial.port], &m->control, a->socket);
  bool is_unreached = a->result == ATTEMPT_SOCKET_ERROR || a->result == ATTEMPT_UNANSWERED;
  if (is_unreached && ++request->dial.turn < m->connector->ends[a->dial.port].far.count)
    return;
  if (a->result == ATTEMPT_UNANSWERED)
    m->rests_until[a->dial.port] = clock_now() + REST_AFTER_SILENCE;
  end(m, request);
}

/* ---- For the monitor ---- */

struct connector_client link_requests_client(struct monitor *m) {
  return (struct connector_client){m, expects, take, .ended = ended};
}

static void close_drained_links(struct monitor *m, double *seconds) {
  size_t kept = 0;
  for (size_t i = 0; i < m->closing.count; i++)
    if (link_has_unsent(m->closing.items[i]))
      m->closing.items[kept++] = m->closing.items[i];
    else
      link_close(&m->closing.items[i]);
  m->closing.count = kept;
  if (kept > 0)
    *seconds = MIN(*seconds, PAUSE_BEFORE_CLOSING);
}

void link_requests_tick(struct monitor *m, double now, double *seconds) {
  close_drained_links(m, seconds);
  for (struct link_request *request = TAILQ_FIRST(&m->dialling), *next; request; request = next) {
    next = TAILQ_NEXT(request, entry);
    if (request->deadline <= now) {
      if (request->attempt && !attempt_has_got_through(request->attempt))
        m->rests_until[request->dial.port] = now + REST_AFTER_SILENCE;
      end(m, request);
      continue;
    }
    *seconds = MIN(*seconds, request->deadline - now);
    if (!request->attempt && connector_may_dial_for_group(m->connector, request->dial.port))
      request->attempt = connector_dial(m->connector, &request->dial);
  }
}

/* ---- For callers ---- */

static rondo_status add(struct monitor *m, int port, const struct link_ticket *ticket, bool dials,
                        double seconds, struct link_request **request) {
  *request = malloc(sizeof **request);
  if (!*request)
    return FAIL_NO_MEMORY();
  struct dial dial = {port,
                      CHANNEL_GROUP,
                      ticket->token,
                      {(int)ticket->tcp_port, ticket->key},
                      .time_to_connect = seconds / m->connector->ends[port].far.count,
                      .shards = (int)ticket->shards};
  **request = (struct link_request){dial, dials, .deadline = clock_now() + seconds};
  TAILQ_INSERT_TAIL(list_of(m, dials), *request, entry);
  return RONDO_OK;
}

static rondo_status locate(const struct monitor *m, int port) {
  if (!m->connector)
    return FAIL(RONDO_INVALID, "this job's links belong to another system, such as MPI");
  assert(port >= 0 && port < m->connector->plan.cable_count);
  return cable_end_locate(&m->connector->plan, m->connector->ends, port);
}

static rondo_status start_listening(struct monitor *m, int port, struct link_ticket *ticket,
                                    struct link_request **request) {
  TRY(locate(m, port));
  int tcp_port = connector_listen(m->connector, port);
  if (tcp_port < 0)
    tcp_port = connector_listen_anywhere(m->connector, port);
  if (tcp_port < 0)
    return FAIL(RONDO_SYSTEM_ERROR, "cannot listen for a group's link: %m");
  *ticket = (struct link_ticket){
      .tcp_port = tcp_port, .shards = ticket->shards, .key = m->connector->info.key};
  randombytes_buf(&ticket->token, sizeof ticket->token);
  return add(m, port, ticket, false, INFINITY, request);
}

rondo_status monitor_expect_link(struct monitor *monitor, int port, struct link_ticket *ticket,
                                 struct link_request **request) {
  monitor_lock(monitor);
  rondo_status status = start_listening(monitor, port, ticket, request);
  monitor_unlock(monitor);
  return status;
}

rondo_status monitor_dial_link(struct monitor *monitor, int port, const struct link_ticket *ticket,
                               double seconds, struct link_request **request) {
  monitor_lock(monitor);
  rondo_status status = locate(monitor, port);
  if (status == RONDO_OK && clock_now() < monitor->rests_until[port])
    status = FAIL(RONDO_TIMEOUT, "nothing answered the last attempt to connect on this cable");
  if (status == RONDO_OK)
    status = add(monitor, port, ticket, true, MIN(seconds, TIME_TO_DIAL), request);
  monitor_unlock(monitor);
  return status;
}

bool link_request_has_ended(const struct link_request *request) { return request->has_ended; }

struct link *monitor_end_link_request(struct monitor *monitor, struct link_request *request) {
  monitor_lock(monitor);
  if (!request->has_ended)
    end(monitor, request);
  monitor_unlock(monitor);
  struct link *link = request->link;
  free(request);
  return link;
}

void monitor_close_link(struct monitor *monitor, struct link *link) {
  bool is_kept = link_has_unsent(link);
  if (is_kept) {
    monitor_lock(monitor);
    size_t count = monitor->closing.count;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    VECTOR_PUSH(&monitor->pool, &monitor->closing, link);
    is_kept = monitor->closing.count > count;
    monitor_unlock(monitor);
  }
  if (!is_kept)
    link_close(&link);
}
