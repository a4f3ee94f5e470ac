/* Machines that run discovery on simulated wires, which lose, repeat and reorder datagrams. */
#ifndef RONDO_TESTS_WIRES_H
#define RONDO_TESTS_WIRES_H

#include "support/test.h"

#include "base/random.h"
#include "base/util.h"
#include "protocol/discovery/cabling.h"
#include "protocol/discovery/flooding.h"
#include "protocol/discovery/phrases.h"
#include "topology/topology.h"

#include <math.h>

enum { MOST_HOSTS = 256, LAN = 1 << 20, NOWHERE = -1 };

#define STEP 0.005

struct host {
  struct world *world;
  struct record self;
  int wire[RECORD_MOST_PORTS]; /* by port: ports with the same number hear each other */
  uint8_t secret;
  double starts_at, restarts_at, paused_from, paused_until;
  bool is_running, has_ended;
  struct flooding flooding;
};

struct flight {
  int host, port;
  enum ip_family family;
  double arrives_at;
  size_t length;
  uint8_t *bytes;
};

struct world {
  struct pool pool;
  struct random random;
  double now, loss, damage;
  int count, wires;
  struct host *hosts;
  VECTOR(struct flight) flights;
};

static inline void launch(struct world *w, int host, int port, enum ip_family family,
                          const void *bytes, size_t length) {
  double delay = random_below(&w->random, 20) == 0 ? 0.06 * random_unit(&w->random) : 0;
  struct flight f = {host, port, family, w->now + delay, length, malloc(length)};
  require(f.bytes, "out of memory");
  memcpy(f.bytes, bytes, length);
  if (random_unit(&w->random) < w->damage)
    f.bytes[random_below(&w->random, length)] ^= 1;
  VECTOR_PUSH(&w->pool, &w->flights, f); /* NOLINT(clang-analyzer-unix.Malloc): it owns them */
}

/* As on Linux, a machine does not hear itself over IPv4. */
static inline void send_over(struct host *from, int port, enum ip_family family, const void *bytes,
                             size_t length) {
  struct world *w = from->world;
  for (int host = 0; host < w->count && from->wire[port] != NOWHERE; host++)
    for (int p = 0; p < w->hosts[host].self.port_count; p++) {
      if (w->hosts[host].wire[p] != from->wire[port] ||
          (&w->hosts[host] == from && (p == port || family == FAMILY_IPV4)) ||
          !port_has_family(&w->hosts[host].self.ports[p], family))
        continue;
      for (int copies = 1 + (random_below(&w->random, 30) == 0); copies > 0; copies--)
        if (random_unit(&w->random) >= w->loss)
          launch(w, host, p, family, bytes, length);
    }
}

static inline void send_on_wire(void *context, int port, const void *bytes, size_t length) {
  struct host *from = context;
  for (enum ip_family family = 0; family < FAMILIES; family++)
    if (port_has_family(&from->self.ports[port], family))
      send_over(from, port, family, bytes, length);
}

static inline struct port_record *plug(struct world *w, int host, int wire) {
  struct host *h = &w->hosts[host];
  int port = h->self.port_count++;
  h->wire[port] = wire;
  h->self.ports[port] = (struct port_record){
      .address = {0xfe, 0x80, [14] = host, port}, .bits_per_second = 8000, .state = PORT_READY};
  snprintf(h->self.ports[port].name, PORT_NAME_SIZE, "p%d", port);
  return &h->self.ports[port];
}

static inline void add_cable(struct world *w, int a, int b) {
  plug(w, a, w->wires);
  plug(w, b, w->wires++);
}

static inline void add_lan(struct world *w, int wire, uint64_t bits_per_second) {
  for (int host = 0; host < w->count; host++) {
    struct port_record *port = plug(w, host, wire);
    port->traits = PORT_HAS_ROUTER;
    port->bits_per_second = bits_per_second;
  }
}

/* The names do not follow the cables. */
static inline void create(struct world *w, int count, uint64_t seed) {
  *w = (struct world){.random = {seed}, .count = count};
  w->hosts = POOL_NEW(&w->pool, struct host, count);
  require(w->hosts, "out of memory");
  for (int i = 0; i < count; i++) {
    w->hosts[i] = (struct host){.world = w, .restarts_at = INFINITY};
    w->hosts[i].self = (struct record){.job_size = count, .rank_count = 1, .ranks = {UNNUMBERED}};
    snprintf(w->hosts[i].self.host, HOST_NAME_SIZE, "n%d", (i * 263 + 5) % 257);
  }
}

static inline void create_shape(struct world *w, const char *shape, uint64_t seed) {
  rondo_topology *t;
  assert_ok(rondo_topology_parse(shape, &t));
  create(w, t->nodes, seed);
  for (int arc = 0; arc < 2 * t->cables; arc += 2)
    add_cable(w, arc_tail(t, arc), arc_head(t, arc));
  rondo_topology_free(t);
}

static inline void destroy(struct world *w) {
  for (size_t i = 0; i < w->flights.count; i++)
    free(w->flights.items[i].bytes);
  for (int host = 0; host < w->count; host++)
    flooding_free(&w->hosts[host].flooding);
  pool_free(&w->pool);
}

static inline bool is_paused(const struct host *h) {
  return h->world->now >= h->paused_from && h->world->now < h->paused_until;
}

static inline void deliver(struct world *w) {
  size_t kept = 0;
  for (size_t i = 0; i < w->flights.count; i++) {
    struct flight f = w->flights.items[i];
    struct host *h = &w->hosts[f.host];
    if (f.arrives_at > w->now || is_paused(h)) {
      memcpy(&w->flights.items[kept++], &f, sizeof f); /* the analyser misreads an assignment */
      continue;
    }
    if (h->is_running && !(h->self.ports[f.port].traits & PORT_BLOCKS_INCOMING))
      flooding_receive(&h->flooding, (struct flooding_arrival){f.port, .family = f.family}, f.bytes,
                       f.length, w->now);
    free(f.bytes);
  }
  w->flights.count = kept;
}

static inline void step(struct world *w, struct host *h) {
  if (w->now >= h->restarts_at) {
    flooding_free(&h->flooding);
    h->flooding = (struct flooding){0};
    h->is_running = false;
    h->restarts_at = INFINITY;
  }
  if (!h->is_running && !h->has_ended && w->now >= h->starts_at) {
    h->self.nonce = random_next(&w->random);
    struct flooding_setup setup = {.key = {h->secret}, .context = h, .send = send_on_wire};
    assert_ok(flooding_start(&h->flooding, &setup, &h->self, w->now));
    h->is_running = true;
  }
  if (!h->is_running || is_paused(h))
    return;
  if (h->flooding.stage == FLOODING_OPEN)
    flooding_describe(&h->flooding, &h->self);
  assert_ok(flooding_advance(&h->flooding, w->now));
  h->has_ended = h->flooding.stage == FLOODING_OVER;
  h->is_running = !h->has_ended;
}

/* Returns how many ended in time. */
static inline int run(struct world *w, double until) {
  int ended = 0;
  for (; w->now < until && ended < w->count; w->now += STEP) {
    deliver(w);
    ended = 0;
    for (struct host *h = w->hosts; h < w->hosts + w->count; h++) {
      step(w, h);
      ended += h->has_ended;
    }
  }
  return ended;
}

static inline struct machine_map machine_map_of(struct world *w, int host) {
  const struct flooding *c = &w->hosts[host].flooding;
  struct machine_map map;
  assert_ok(machine_map_make(&w->pool, c->records.items, (int)c->records.count, 0, &map));
  return map;
}

struct outcome {
  int ranks[MOST_HOSTS];
  char shape[32], remark[ERROR_TEXT_SIZE];
  int cables, false_cables, lan_links, ipv4_links;
  double cables_rate;
  uint64_t digest;
};

static inline int wire_at(const struct world *w, const struct outcome *o, const rondo_topology *t,
                          int arc) {
  int host = 0;
  while (o->ranks[host] != arc_tail(t, arc))
    host++;
  return w->hosts[host].wire[strtol(strstr(t->addresses[arc], "%p") + 2, NULL, 10)];
}

static inline uint64_t digest(const rondo_topology *t) {
  uint64_t sum = 0;
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    sum = fingerprint(sum, arc_tail(t, arc) + (uint64_t)t->rates[arc / 2]);
    for (const char *c = t->addresses[arc]; *c; c++)
      sum = fingerprint(sum, *c);
  }
  return sum;
}

/* Checks that all have the same topology and a rank of their own, and holds it to the wires. */
static inline struct outcome outcome_of(struct world *w) {
  struct outcome o = {0};
  rondo_topology *first = NULL;
  for (int host = 0; host < w->count; host++) {
    struct machine_map map = machine_map_of(w, host);
    rondo_topology *t = NULL;
    assert_ok(cabling_make(&map, 0, &t, &o.ranks[host]));
    first = first ? first : t;
    assert_true(digest(t) == digest(first));
    assert_string_equal(t->host_names[o.ranks[host]], w->hosts[host].self.host);
    assert_true(!t->order || (!t->wraps && machine_map_find_launcher(&map) >= 0));
    for (int other = 0; other < host; other++)
      assert_int_not_equal(o.ranks[other], o.ranks[host]);
    if (t != first)
      rondo_topology_free(t);
  }
  require(first, "no hosts");
  for (int arc = 0; arc < 2 * first->cables; arc += 2) {
    int wire = wire_at(w, &o, first, arc);
    o.false_cables += wire != wire_at(w, &o, first, arc + 1);
    o.lan_links += wire >= LAN;
    o.cables += wire < LAN;
    o.ipv4_links += !strchr(first->addresses[arc], ':');
    o.cables_rate += first->rates[arc / 2];
  }
  o.digest = digest(first);
  snprintf(o.shape, sizeof o.shape, "%s", first->shape ? first->shape : "");
  snprintf(o.remark, sizeof o.remark, "%s", first->remark ? first->remark : "");
  rondo_topology_free(first);
  return o;
}

static inline struct outcome finish(struct world *w) {
  require(run(w, 30) == w->count, "not all ended, with the generator at %llu",
          (unsigned long long)w->random.state);
  struct outcome o = outcome_of(w);
  assert_int_equal(o.false_cables, 0);
  assert_int_equal(o.cables, w->wires);
  destroy(w);
  return o;
}

static inline void make_rough(struct world *w) {
  w->loss = 0.3 * random_unit(&w->random);
  w->damage = 0.02;
  for (int host = 0; host < w->count; host++)
    w->hosts[host].starts_at = 3 * pow(random_unit(&w->random), 3);
}

#endif
