#include "node/monitor.h"

#include "node/cable_watch.h"
#include "node/control_socket.h"
#include "node/reconnect.h"
#include "os/system.h"

#include <math.h>
#include <stdatomic.h>

struct monitor {
  struct pool pool;
  pthread_t thread;
  bool running;
  int wake_bell, failure_bell, answer_bell, leavers_bell;
  struct pollfd *fds; /* each port's control connection, the wake bell, each port's pings, and
                       * then those of reconnecting */
  atomic_bool failed;
  atomic_bool answered;
  atomic_bool has_offer;
  _Atomic uint64_t leavers_collectives; /* the fewest that any had started */
  monitor_waiter *waiter;
  void *waiter_context;

  pthread_mutex_t lock; /* for what follows */
  bool stopping;
  struct control control;
  struct control_socket *sockets;
  struct cable_watch *watches;
  struct reconnect reconnect;
  int attached;
  uint64_t callers_generation;
  monitor_condition *awaited; /* or NULL */
  const void *awaited_context;
};

static int port_count(const struct monitor *m) { return m->control.mesh.degree; }

static bool has_failed(const struct monitor *m) {
  const struct control *control = &m->control;
  return control->liveness.alarm.status != RONDO_OK || control->membership.excluded ||
         control->membership.view.generation != m->callers_generation;
}

/* The one that had started the fewest collectives, or -1. */
static int earliest_leaver(const struct control *control, uint64_t *collectives) {
  int earliest = -1;
  *collectives = UINT64_MAX;
  for (int rank = 0; control->liveness.has_leavers && rank < control->mesh.topology->nodes;
       rank++) {
    const struct departure *departure = control_leaver(control, rank);
    if (departure && departure->collectives < *collectives) {
      *collectives = departure->collectives;
      earliest = rank;
    }
  }
  return earliest;
}

/* Sends first, because a caller who hears of a failure may exit at once. */
static void publish(struct monitor *m) {
  for (int port = 0; port < port_count(m); port++)
    control_socket_write(&m->sockets[port], &m->control);
  m->has_offer = admission_has_offer(&m->control.admission);
  uint64_t collectives;
  earliest_leaver(&m->control, &collectives);
  if (atomic_exchange(&m->leavers_collectives, collectives) > collectives)
    bell_ring(m->leavers_bell);
  bool failed = has_failed(m);
  bool had_failed = atomic_exchange(&m->failed, failed);
  if (failed && !had_failed)
    bell_ring(m->failure_bell);
  else if (had_failed && !failed)
    bell_silence(m->failure_bell);
}

static bool is_answered(struct monitor *m) {
  return m->control.mesh.pool.failed || m->awaited(&m->control, m->awaited_context);
}

static double tick(struct monitor *m, double now) {
  double due = INFINITY;
  for (int port = 0; port < port_count(m); port++) {
    double watch_due = cable_watch_tick(&m->watches[port], &m->control, now);
    due = MIN(due, watch_due);
  }
  double control_due = control_tick(&m->control, now);
  return MIN(due, control_due);
}

static void close_port(struct monitor *m, int port) {
  control_socket_close(&m->sockets[port]);
  cable_watch_stop(&m->watches[port]);
  reconnect_drop(&m->reconnect, port);
}

static void attach(struct monitor *m, int port, struct link *link, double now) {
  control_hear(&m->control, port, now);
  control_socket_attach(&m->sockets[port], link);
  cable_watch_start(&m->watches[port], &m->control, link->fd, now);
}

static void attach_if_connected_again(struct monitor *m, int port, double now) {
  struct bundle *bundle = reconnect_bring(&m->reconnect, &m->control, port, now);
  if (!bundle)
    return;
  attach(m, port, bundle->control, now);
  bundle->control = NULL;
  cable_watch_add(&m->watches[port], &m->control, bundle->data->fd);
  cable_watch_add(&m->watches[port], &m->control, bundle->relay->fd);
}

static struct pollfd *ping_fds(const struct monitor *m) { return m->fds + port_count(m) + 1; }
static struct pollfd *reconnect_fds(const struct monitor *m) { return ping_fds(m) + port_count(m); }

static void list_descriptors(struct monitor *m, double *seconds) {
  for (int port = 0; port < port_count(m); port++) {
    struct control_socket *socket = &m->sockets[port];
    if (!control_is_open(&m->control, port))
      close_port(m, port);
    ping_fds(m)[port] = (struct pollfd){m->watches[port].ping_fd, POLLIN, 0};
    m->fds[port] = control_socket_watch(socket, &m->control, seconds);
  }
  m->fds[port_count(m)] = (struct pollfd){m->wake_bell, POLLIN, 0};
}

static void *watch(void *data) {
  struct monitor *m = data;
  int ports = port_count(m);
  pthread_mutex_lock(&m->lock);
  for (double now = clock_now(); !m->stopping;) {
    double tick_due = tick(m, now);
    publish(m);
    if (m->awaited && is_answered(m)) {
      m->awaited = NULL;
      m->answered = true;
      bell_ring(m->answer_bell);
    }
    double seconds = INFINITY;
    list_descriptors(m, &seconds);
    int count = 2 * ports + 1 +
                reconnect_watch(&m->reconnect, &m->control, reconnect_fds(m), now, &tick_due);
    pthread_mutex_unlock(&m->lock);
    poll_for(m->fds, count, MIN(seconds, tick_due - now));
    pthread_mutex_lock(&m->lock);
    now = clock_now();
    if (m->fds[ports].revents)
      bell_silence(m->wake_bell);
    reconnect_serve(&m->reconnect, reconnect_fds(m), now);
    for (int port = 0; port < ports; port++) {
      if (!m->sockets[port].link)
        attach_if_connected_again(m, port, now);
      if (control_socket_is_readable(&m->sockets[port], &m->fds[port]))
        control_socket_read(&m->sockets[port], &m->control, now);
      if (ping_fds(m)[port].revents)
        cable_watch_read(&m->watches[port], &m->control, now);
    }
  }
  pthread_mutex_unlock(&m->lock);
  return NULL;
}

rondo_status monitor_start(const rondo_topology *topology, int rank, double timeout,
                           struct monitor **monitor) {
  SCOPED_POOL(pool);
  int ports = topology_degree(topology, rank);
  struct monitor *m = POOL_NEW(&pool, struct monitor, 1);
  struct control_socket *sockets = POOL_NEW(&pool, struct control_socket, ports);
  struct pollfd *fds = POOL_NEW(&pool, struct pollfd, 2 * ports + 1 + reconnect_most_fds(ports));
  struct cable_watch *watches = POOL_NEW(&pool, struct cable_watch, ports);
  TRY(pool_status(&pool));
  for (int port = 0; port < ports; port++) {
    sockets[port] = (struct control_socket){.port = port};
    watches[port] = cable_watch_of(port);
  }
  *m = (struct monitor){.pool = pool_take(&pool),
                        .wake_bell = -1,
                        .failure_bell = -1,
                        .answer_bell = -1,
                        .leavers_bell = -1,
                        .leavers_collectives = UINT64_MAX,
                        .fds = fds,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .sockets = sockets,
                        .watches = watches};
  *monitor = m;
  TRY(control_init(&m->control, topology, rank, timeout, clock_now()));
  TRY(bell_open(&m->wake_bell));
  TRY(bell_open(&m->failure_bell));
  TRY(bell_open(&m->answer_bell));
  TRY(bell_open(&m->leavers_bell));
  if (ports == 0 || timeout == 0)
    return RONDO_OK;
  TRY(thread_start(&m->thread, "rondo-monitor", watch, m));
  m->running = true;
  return RONDO_OK;
}

struct control *monitor_lock(struct monitor *monitor) {
  pthread_mutex_lock(&monitor->lock);
  return &monitor->control;
}

void monitor_unlock(struct monitor *monitor) {
  publish(monitor);
  pthread_mutex_unlock(&monitor->lock);
  bell_ring(monitor->wake_bell);
}

void monitor_set_waiter(struct monitor *monitor, monitor_waiter *waiter, void *context) {
  monitor->waiter = waiter;
  monitor->waiter_context = context;
}

bool monitor_is_answered(const struct monitor *monitor) { return monitor->answered; }

rondo_status monitor_await(struct monitor *monitor, monitor_condition *condition,
                           const void *context) {
  double began = clock_now();
  rondo_status status = RONDO_OK;
  monitor->awaited_context = context;
  monitor->awaited = condition;
  bool answered = is_answered(monitor);
  while (!answered && status == RONDO_OK) {
    monitor->answered = false;
    monitor_unlock(monitor);
    status = monitor->waiter(monitor->waiter_context, monitor->answer_bell, began);
    monitor_lock(monitor);
    bell_silence(monitor->answer_bell);
    monitor->awaited = condition;
    answered = is_answered(monitor);
  }
  monitor->awaited = NULL;
  TRY(pool_status(&monitor->control.mesh.pool));
  return answered ? RONDO_OK : status;
}

void monitor_lose_port(struct monitor *monitor, int port, uint64_t incarnation, bool is_garbled) {
  struct control *control = monitor_lock(monitor);
  if (mesh_uses(&control->mesh, port, incarnation))
    control_lose(control, port, is_garbled ? CUT_GARBLED : CUT_CLOSED);
  monitor_unlock(monitor);
}

void monitor_attach(struct monitor *monitor, int port, struct link *link) {
  monitor_lock(monitor);
  attach(monitor, port, link, clock_now());
  monitor->attached++;
  monitor_unlock(monitor);
}

void monitor_watch_socket(struct monitor *monitor, int port, int fd) {
  cable_watch_add(&monitor->watches[port], monitor_lock(monitor), fd);
  monitor_unlock(monitor);
}

rondo_status monitor_admit_returns(struct monitor *monitor, const struct job *job,
                                   bool is_newcomer) {
  struct reconnect reconnect;
  rondo_status status = reconnect_start(&reconnect, job);
  if (status != RONDO_OK) {
    reconnect_stop(&reconnect);
    return status;
  }
  uint64_t draw;
  randombytes_buf(&draw, sizeof draw);
  struct control *control = monitor_lock(monitor);
  monitor->reconnect = reconnect;
  monitor->attached = port_count(monitor);
  if (is_newcomer)
    control_become_newcomer(control, draw | 1);
  else
    control_admit_returns(control, draw | 1);
  monitor_unlock(monitor);
  return RONDO_OK;
}

bool monitor_has_offer(const struct monitor *monitor) { return monitor->has_offer; }

struct reconnect *monitor_reconnect(struct monitor *monitor) {
  return &monitor->reconnect;
}

rondo_status monitor_require_connections(struct monitor *monitor, const char *call) {
  if (monitor->attached < port_count(monitor))
    return FAIL(RONDO_INVALID, "%s needs control connections, which this transport lacks", call);
  return RONDO_OK;
}

static rondo_status describe_failure(const struct monitor *m) {
  const struct control *control = &m->control;
  if (control->membership.excluded)
    return FAIL(RONDO_EXCLUDED, "rank %d is cut off from the majority of the job's %d ranks",
                control->mesh.rank, control->membership.members.size);
  if (control->membership.view.generation != m->callers_generation)
    return FAIL(RONDO_PEER_FAILED, "the other ranks have recovered; call rondo_recover again");
  return FAIL(control->liveness.alarm.status, "%s", control->liveness.alarm.text);
}

bool monitor_has_failed(const struct monitor *monitor) {
  return atomic_load_explicit(&monitor->failed, memory_order_acquire);
}

rondo_status monitor_check(struct monitor *monitor) {
  if (!monitor_has_failed(monitor))
    return RONDO_OK;
  pthread_mutex_lock(&monitor->lock);
  rondo_status status = describe_failure(monitor);
  pthread_mutex_unlock(&monitor->lock);
  return status;
}

static void add_leavers_reason(const struct control *control) {
  for (int rank = 0; rank < control->mesh.topology->nodes; rank++) {
    const struct departure *departure = control_leaver(control, rank);
    if (departure && departure->reason) {
      error_set("%s; rank %d ended with %s", rondo_last_error(), rank, departure->reason);
      return;
    }
  }
}

rondo_status monitor_fail(struct monitor *monitor, rondo_status status) {
  struct control *control = monitor_lock(monitor);
  if (status == RONDO_PEER_FAILED)
    add_leavers_reason(control);
  liveness_raise(&control->liveness, status, rondo_last_error());
  monitor_unlock(monitor);
  return monitor_check(monitor);
}

int monitor_failure_bell(const struct monitor *monitor) { return monitor->failure_bell; }

void monitor_enter_epoch(struct monitor *monitor) {
  monitor->callers_generation = monitor->control.membership.view.generation;
  control_enter_epoch(&monitor->control);
}

/* ---- Leaving ---- */

void monitor_announce_departure(struct monitor *monitor, uint64_t epoch, uint64_t collectives,
                                const char *reason) {
  struct control *control = monitor_lock(monitor);
  control_announce_departure(control, collectives, reason);
  if (control->membership.epoch != epoch) /* the others count on it in a view that it won't enter */
    control_leave(control, false);
  monitor_unlock(monitor);
}

void monitor_check_leavers(struct monitor *monitor, uint64_t collectives) {
  if (collectives <= atomic_load_explicit(&monitor->leavers_collectives, memory_order_acquire))
    return;
  const struct control *control = monitor_lock(monitor);
  error_set("rank %d called a collective, but rank %d has ended or called rondo_finalize",
            control->mesh.rank, earliest_leaver(control, &collectives));
  monitor_unlock(monitor);
  monitor_fail(monitor, RONDO_PEER_FAILED);
}

int monitor_leavers_bell(const struct monitor *monitor) { return monitor->leavers_bell; }

static bool all_have_left(struct control *control, const void *monitor) {
  return has_failed(monitor) || control_all_are_leaving(control);
}

rondo_status monitor_await_leavers(struct monitor *monitor) {
  if (!monitor->running) /* a guest's ranks then know nothing of each other */
    return RONDO_OK;
  monitor_lock(monitor);
  rondo_status status = monitor_await(monitor, all_have_left, monitor);
  monitor_unlock(monitor);
  return status;
}

static bool may_stop(struct control *control, __attribute__((unused)) const void *context) {
  return control_may_stop(control);
}

void monitor_leave(struct monitor *monitor, bool all_are_leaving) {
  char cause[ERROR_TEXT_SIZE];
  snprintf(cause, sizeof cause, "%s", rondo_last_error());
  control_leave(monitor_lock(monitor), all_are_leaving);
  monitor_await(monitor, may_stop, NULL);
  monitor_unlock(monitor);
  error_set("%s", cause);
}

void monitor_stop(struct monitor *monitor) {
  if (!monitor)
    return;
  if (monitor->running) {
    monitor_lock(monitor);
    monitor->stopping = true;
    monitor_unlock(monitor);
    thread_join(monitor->thread);
  }
  for (int port = 0; port < port_count(monitor); port++)
    close_port(monitor, port);
  reconnect_stop(&monitor->reconnect);
  control_clear(&monitor->control);
  descriptor_close(&monitor->wake_bell);
  descriptor_close(&monitor->failure_bell);
  descriptor_close(&monitor->answer_bell);
  descriptor_close(&monitor->leavers_bell);
  pool_free(&monitor->pool);
}
