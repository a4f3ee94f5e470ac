#include "join/discover/flooding_io.h"

#include "base/util.h"
#include "join/discover/own_ports.h"
#include "os/ports.h"
#include "os/system.h"
#include "protocol/discovery/flooding.h"

#define PAUSE_BETWEEN_LOOKS 0.1 /* at the ports */

enum { DATAGRAMS_AT_ONCE = 1024 }; /* from one port, so that a burst cannot hold the rounds up */

struct flooding_io {
  const struct flooding_plan *plan;
  struct local_ranks locals;
  struct own_ports ports;
  struct record self;
  struct flooding flooding;
  double next_look;
  uint8_t datagram[FLOODING_LONGEST_DATAGRAM];
  struct pollfd fds[RECORD_MOST_PORTS + LOCAL_RANKS_MOST_FDS];
};

static void send_by_port(void *context, int port, const void *bytes, size_t length) {
  const struct flooding_io *s = context;
  multicast_send(s->ports.sockets[port], bytes, length);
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

static void receive_by_port(struct flooding_io *s, int port, double now) {
  for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
    ssize_t length = multicast_receive(s->ports.sockets[port], s->datagram, sizeof s->datagram);
    if (length < 0)
      return;
    flooding_receive(&s->flooding, port, s->datagram, length, now);
  }
}

static rondo_status turn(struct flooding_io *s) {
  int ports = s->ports.count;
  for (int port = 0; port < ports; port++)
    s->fds[port] = (struct pollfd){s->ports.sockets[port], POLLIN, 0};
  int count = ports + local_ranks_watch(&s->locals, s->fds + ports);
  poll_for(s->fds, count, MAX(0, MIN(s->flooding.wake_at, s->plan->deadline) - clock_now()));

  double now = clock_now();
  for (int port = 0; port < ports; port++)
    receive_by_port(s, port, now);
  TRY(local_ranks_serve(&s->locals, s->fds + ports));
  /* The ranks' places must stay those of the record that the others have. */
  if (s->flooding.stage == FLOODING_OPEN) {
    TRY(refresh_own_record(s, now));
    flooding_describe(&s->flooding, &s->self);
  }
  return flooding_advance(&s->flooding, now);
}

static bool has_ipv6(const struct record *self) {
  for (int port = 0; port < self->port_count; port++)
    if (self->ports[port].state >= PORT_TENTATIVE)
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
  bool lacks_ipv6 = s->plan->needs_ipv6 && !has_ipv6(&s->self);
  while (!lacks_ipv6 && s->flooding.stage != FLOODING_OVER && clock_now() < s->plan->deadline)
    TRY(turn(s));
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
  s->ports.udp_port = plan->udp_port;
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
