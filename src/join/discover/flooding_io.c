#include "join/discover/flooding_io.h"

#include "base/util.h"
#include "join/discover/own_ports.h"
#include "join/settings/warnings.h"
#include "os/system.h"
#include "protocol/discovery/flooding.h"
#include "protocol/discovery/phrases.h"

#include <string.h>

#define PAUSE_BETWEEN_LOOKS 0.1 /* at the ports */
#define PAUSE_BETWEEN_REVIEWS 0.25

enum { DATAGRAMS_AT_ONCE = 1024 }; /* from one port, so that a burst cannot hold the rounds up */

struct flooding_io {
  const struct flooding_plan *plan;
  struct local_ranks locals;
  struct own_ports ports;
  struct record self;
  struct flooding flooding;
  double began_at, next_look, next_review;
  double deadline;
  bool has_warned;
  uint8_t datagram[FLOODING_LONGEST_DATAGRAM];
  struct pollfd fds[OWN_PORTS_MOST_SOCKETS + LOCAL_RANKS_MOST_FDS];
};

static void send_by_port(void *context, int port, const void *bytes, size_t length) {
  const struct flooding_io *s = context;
  own_ports_send(&s->ports, port, bytes, length);
}

void flooding_io_derive_key(const struct flooding_plan *plan, const char *use, unsigned char *key,
                            size_t size) {
  crypto_generichash_state state;
  crypto_generichash_init(&state, plan->key.bytes, sizeof plan->key.bytes, size);
  crypto_generichash_update(&state, (const void *)use, strlen(use) + 1);
  crypto_generichash_update(&state, (const void *)plan->job, strlen(plan->job));
  crypto_generichash_final(&state, key, size);
}

struct socket_name {
  char text[80];
};

static struct socket_name name_socket(const struct flooding_plan *plan) {
  unsigned char hash[crypto_generichash_BYTES_MIN];
  char hex[2 * sizeof hash + 1];
  flooding_io_derive_key(plan, "local ranks", hash, sizeof hash);
  struct socket_name name;
  snprintf(name.text, sizeof name.text, "discovery/%s/%d/%d",
           sodium_bin2hex(hex, sizeof hex, hash, sizeof hash), plan->udp_port, plan->topic);
  return name;
}

static rondo_status refresh_own_record(struct flooding_io *s, double now) {
  if (now >= s->next_look && !s->plan->is_alone) {
    TRY(own_ports_refresh(&s->ports, &s->self));
    s->next_look = now + PAUSE_BETWEEN_LOOKS;
  }
  return local_ranks_describe(&s->locals, &s->self);
}

static void receive_by_socket(struct flooding_io *s, int socket, double now) {
  struct flooding_arrival way;
  for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
    ssize_t length = own_ports_receive(&s->ports, socket, s->datagram, sizeof s->datagram, &way);
    if (length < 0)
      return;
    flooding_receive(&s->flooding, way, s->datagram, length, now);
  }
}

static rondo_status turn(struct flooding_io *s) {
  int sockets = own_ports_watch(&s->ports, s->fds);
  int count = sockets + local_ranks_watch(&s->locals, s->fds + sockets);
  poll_for(s->fds, count, MAX(0, MIN(s->flooding.wake_at, s->deadline) - clock_now()));

  double now = clock_now();
  for (int socket = 0; socket < sockets; socket++)
    receive_by_socket(s, socket, now);
  TRY(local_ranks_serve(&s->locals, s->fds + sockets));
  /* The ranks' places must stay those of the record that the others have. */
  if (s->flooding.stage == FLOODING_OPEN) {
    TRY(refresh_own_record(s, now));
    flooding_describe(&s->flooding, &s->self);
  }
  return flooding_advance(&s->flooding, now);
}

static void warn(struct flooding_io *s, const struct machine_map *map) {
  bool is_full = machine_map_is_full(map);
  struct phrase suspicion = is_full ? describe_tentative(map) : describe_shortfall(map);
  if (*suspicion.text)
    warning_print("still waiting, since %s", suspicion.text);
  s->has_warned = *suspicion.text;
}

/* Says what may be wrong once the wait is long, and ends it if no late start can explain it. */
static rondo_status review_wait(struct flooding_io *s, double now) {
  const struct flooding_plan *plan = s->plan;
  bool may_warn = plan->warns && !s->has_warned;
  if (now < s->next_review || !(may_warn || plan->all_have_started))
    return RONDO_OK;
  s->next_review = now + PAUSE_BETWEEN_REVIEWS;
  SCOPED_POOL(pool);
  struct machine_map map;
  TRY(machine_map_make(&pool, s->flooding.records.items, (int)s->flooding.records.count, 0, &map));
  double timeout = plan->deadline - s->began_at;
  bool is_lacking = plan->all_have_started && !machine_map_is_full(&map);
  bool is_stopped = is_lacking && is_stopped_by_firewall(&map);
  double patience = is_stopped ? patience_with_firewall(timeout) : patience_with_obstacle(timeout);
  s->deadline = is_lacking ? MIN(plan->deadline, s->began_at + patience) : plan->deadline;
  /* A failure that is near says the same. */
  if (may_warn && s->deadline > now + TIME_TO_WARN / 2)
    warn(s, &map);
  return RONDO_OK;
}

static bool has_address(const struct record *self) {
  for (int port = 0; port < self->port_count; port++)
    if (self->ports[port].state >= PORT_TENTATIVE || port_has_address(&self->ports[port]))
      return true;
  return false;
}

static rondo_status lead(struct pool *pool, struct flooding_io *s, struct record_set *result) {
  struct flooding_setup setup = {.topic = s->plan->topic, .context = s, .send = send_by_port};
  flooding_io_derive_key(s->plan, "hellos", setup.key, sizeof setup.key);
  randombytes_buf(&s->self.nonce, sizeof s->self.nonce);
  snprintf(s->self.host, HOST_NAME_SIZE, "%.*s", HOST_NAME_SIZE - 1, host_name().text);
  TRY(refresh_own_record(s, clock_now()));
  TRY(flooding_start(&s->flooding, &setup, &s->self, clock_now()));
  bool is_hopeless = s->plan->needs_address && !has_address(&s->self);
  while (!is_hopeless && s->flooding.stage != FLOODING_OVER && clock_now() < s->deadline) {
    TRY(turn(s));
    TRY(review_wait(s, clock_now()));
  }
  size_t count = s->flooding.records.count;
  struct record *kept = POOL_NEW(pool, struct record, count);
  TRY(pool_status(pool));
  *result = (struct record_set){memcpy(kept, s->flooding.records.items, count * sizeof *kept),
                                (int)count, .is_decided = s->flooding.stage >= FLOODING_DECIDED};
  return local_ranks_send_records(&s->locals, result);
}

rondo_status flooding_io_run(struct pool *pool, const struct flooding_plan *plan,
                             struct flooding_result *found) {
  SCOPED_POOL(scratch);
  struct flooding_io *s = POOL_NEW(&scratch, struct flooding_io, 1);
  TRY(pool_status(&scratch));
  s->plan = plan;
  s->began_at = clock_now();
  s->next_review = s->began_at + TIME_TO_WARN;
  s->deadline = plan->deadline;
  s->ports.udp_port = s->self.udp_port = plan->udp_port;
  s->self.has_launcher = plan->has_launcher;
  s->ports.probes_firewall = true;
  struct record_set result;
  rondo_status status = local_ranks_join(&s->locals, name_socket(plan).text, &plan->info,
                                         plan->deadline, pool, &result);
  if (status == RONDO_OK && s->locals.listener >= 0)
    status = lead(pool, s, &result);
  flooding_free(&s->flooding);
  own_ports_close(&s->ports);
  local_ranks_close(&s->locals);
  TRY(status);
  found->local_index = result.local_index;
  found->is_decided = result.is_decided;
  return machine_map_make(pool, result.records, result.record_count, 0, &found->map);
}
