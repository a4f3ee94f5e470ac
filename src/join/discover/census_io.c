#include "join/discover/census_io.h"

#include "base/util.h"
#include "join/discover/own_ports.h"
#include "os/ports.h"
#include "os/system.h"
#include "protocol/discovery/census.h"

#define PAUSE_BETWEEN_LOOKS 0.1 /* at the ports */

enum { DATAGRAMS_AT_ONCE = 1024 }; /* from one port, so that a flood cannot hold the rounds up */

struct speaker {
  const struct census_io_plan *plan;
  struct seats seats;
  struct own_ports ports;
  struct record self;
  struct census census;
  double next_look;
  uint8_t datagram[CENSUS_LONGEST_DATAGRAM];
  struct pollfd fds[RECORD_MOST_PORTS + SEATS_MOST_FDS];
};

static void send_by_port(void *context, int port, const void *bytes, size_t length) {
  const struct speaker *s = context;
  multicast_send(s->ports.sockets[port], bytes, length);
}

void census_io_derive_key(const struct census_io_plan *plan, const char *use, unsigned char *key,
                          size_t size) {
  crypto_generichash_state state;
  crypto_generichash_init(&state, plan->key.bytes, sizeof plan->key.bytes, size);
  crypto_generichash_update(&state, (const void *)use, strlen(use) + 1);
  crypto_generichash_update(&state, (const void *)plan->job, strlen(plan->job));
  crypto_generichash_final(&state, key, size);
}

struct meeting_name {
  char text[80];
};

static struct meeting_name name_meeting(const struct census_io_plan *plan) {
  unsigned char hash[crypto_generichash_BYTES_MIN];
  char hex[2 * sizeof hash + 1];
  census_io_derive_key(plan, "seats", hash, sizeof hash);
  struct meeting_name name;
  snprintf(name.text, sizeof name.text, "census/%s/%d/%d",
           sodium_bin2hex(hex, sizeof hex, hash, sizeof hash), plan->udp_port, plan->topic);
  return name;
}

static rondo_status look_around(struct speaker *s, double now) {
  if (now >= s->next_look && !s->plan->is_alone) {
    TRY(own_ports_refresh(&s->ports, &s->self));
    s->next_look = now + PAUSE_BETWEEN_LOOKS;
  }
  return seats_describe(&s->seats, &s->self);
}

static void receive_by_port(struct speaker *s, int port, double now) {
  for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
    ssize_t length = multicast_receive(s->ports.sockets[port], s->datagram, sizeof s->datagram);
    if (length < 0)
      return;
    census_receive(&s->census, port, s->datagram, length, now);
  }
}

static rondo_status turn(struct speaker *s) {
  int ports = s->ports.count;
  for (int port = 0; port < ports; port++)
    s->fds[port] = (struct pollfd){s->ports.sockets[port], POLLIN, 0};
  int count = ports + seats_watch(&s->seats, s->fds + ports);
  poll_for(s->fds, count, MAX(0, MIN(s->census.wake_at, s->plan->deadline) - clock_now()));

  double now = clock_now();
  for (int port = 0; port < ports; port++)
    receive_by_port(s, port, now);
  TRY(seats_serve(&s->seats, s->fds + ports));
  /* The ranks' places must stay those of the record that the others have. */
  if (s->census.stage == CENSUS_OPEN) {
    TRY(look_around(s, now));
    census_describe(&s->census, &s->self);
  }
  return census_advance(&s->census, now);
}

static bool has_ipv6(const struct record *self) {
  for (int port = 0; port < self->port_count; port++)
    if (self->ports[port].state >= PORT_TENTATIVE)
      return true;
  return false;
}

static rondo_status speak(struct speaker *s, struct tally *tally) {
  struct census_setup setup = {.topic = s->plan->topic, .context = s, .send = send_by_port};
  census_io_derive_key(s->plan, "hellos", setup.key, sizeof setup.key);
  randombytes_buf(&s->self.draw, sizeof s->self.draw);
  snprintf(s->self.host, HOST_NAME_SIZE, "%.*s", HOST_NAME_SIZE - 1, host_name().text);
  TRY(look_around(s, clock_now()));
  TRY(census_start(&s->census, &setup, &s->self, clock_now()));
  bool is_hopeless = s->plan->needs_ipv6 && !has_ipv6(&s->self);
  while (!is_hopeless && s->census.stage != CENSUS_OVER && clock_now() < s->plan->deadline)
    TRY(turn(s));
  *tally = (struct tally){s->census.records.items, (int)s->census.records.count,
                          .is_decided = s->census.stage >= CENSUS_DECIDED};
  return seats_hand_out(&s->seats, tally);
}

static rondo_status speak_and_keep(struct pool *pool, struct speaker *s, struct tally *tally) {
  TRY(speak(s, tally));
  struct record *records = POOL_NEW(pool, struct record, tally->record_count);
  TRY(pool_status(pool));
  tally->records = memcpy(records, tally->records, tally->record_count * sizeof *records);
  return RONDO_OK;
}

rondo_status census_io_run(struct pool *pool, const struct census_io_plan *plan,
                           struct census_io *found) {
  SCOPED_POOL(scratch);
  struct speaker *s = POOL_NEW(&scratch, struct speaker, 1);
  TRY(pool_status(&scratch));
  s->plan = plan;
  s->ports.udp_port = plan->udp_port;
  struct tally tally;
  rondo_status status =
      seats_take(&s->seats, name_meeting(plan).text, &plan->seat, plan->deadline, pool, &tally);
  if (status == RONDO_OK && s->seats.listener >= 0)
    status = speak_and_keep(pool, s, &tally);
  census_free(&s->census);
  own_ports_close(&s->ports);
  seats_close(&s->seats);
  TRY(status);
  found->seat = tally.seat;
  found->is_decided = tally.is_decided;
  return roster_make(pool, tally.records, tally.record_count, 0, &found->roster);
}
