/* Link-state flooding, as in OSPF, but with an end.
 *
 * Each round, a machine says hello on every port. Its record says whom each port hears, and goes to
 * everybody: at once along cables, and again wherever a hello shows that a neighbour has other
 * records than ours. On a shared network, one who hears a record sent need not send it too.
 *
 *   OPEN     until the ranks add up, and the cabling has stayed the same for some rounds. Everybody
 *            is running by then, so a port that is still silent has nobody behind it.
 *   FINAL    until the records of all are final too.
 *   DECIDED  until the neighbours have decided, or have left.
 *
 * Invariant: a machine decides on final records only. Each machine has one, so all decide alike.
 *
 * The exception is a neighbour that falls silent with its own record still open. It was most likely
 * stopped, and nobody can have decided, so we open ours again for whoever takes its place. If it
 * had only paused, and the records then come out differently, the job's handshake refuses that. */
#include "protocol/discovery/census.h"

#include "base/random.h"
#include "base/util.h"

#include <assert.h>
#include <string.h>

#define ROUND 0.025
#define IDLE_ROUND 0.25 /* while waiting for machines to start */
#define TIME_TO_IDLE 1.0
#define SILENCE_OF_THE_GONE 2.0
#define LONGEST_STAY 5.0 /* after deciding */

/* The calm rounds that it takes to be sure of the cabling. */
enum {
  ROUNDS_IF_ALL_PORTS_HEAR = 3,
  ROUNDS_IF_ONE_IS_SILENT = 12,
  ROUNDS_IF_ONE_IS_IN_DOUBT = 120, /* outlasts SILENCE_OF_THE_GONE, and a tentative address */
};

enum {
  BUCKETS = 32,
  MOST_RECORDS = 4 * CENSUS_MOST_MACHINES, /* with those of machines that have gone */
  MOST_NEIGHBOURS = 4 * MOST_RECORDS,
  RECORDS_AT_ONCE = 32, /* by one port, so that the receivers' buffers hold them */
  FAREWELLS = 3,
};

enum kind { KIND_HELLO, KIND_RECORD };

struct heading {
  unsigned char proof[crypto_auth_BYTES]; /* of all that follows */
  char magic[12];
  uint8_t topic, kind, stage, port;
  uint64_t draw;
};

struct datagram {
  struct heading heading;
  uint8_t body[sizeof(struct record)];
};
_Static_assert(sizeof(struct datagram) <= CENSUS_LONGEST_DATAGRAM, "see the header");

/* The body of a hello: which records the sender has, in which versions. */
struct stock {
  uint32_t buckets[BUCKETS];
};

static const char magic[12] = "rondo hello\1";

static uint64_t port_bit(int port) { return UINT64_C(1) << port; }

static struct stock take_stock(const struct census *c) {
  struct stock stock = {0};
  for (const struct record *r = c->records.items; r < c->records.items + c->records.count; r++)
    stock.buckets[r->draw % BUCKETS] += (uint32_t)fingerprint(r->draw, r->version);
  return stock;
}

static int count_neighbours(const struct census *c, int port) {
  int count = 0;
  for (size_t i = 0; i < c->neighbours.count; i++)
    count += c->neighbours.items[i].port == port && !c->neighbours.items[i].is_gone;
  return count;
}

static void note_news(struct census *c, double now) {
  c->news_at = now;
  c->wake_at = MIN(c->wake_at, now + ROUND);
}

/* ---- Sending ---- */

static void send_datagram(struct census *c, int port, enum kind kind, struct datagram *d,
                          size_t body_length) {
  if (c->draft.ports[port].state != PORT_READY)
    return;
  d->heading = (struct heading){.topic = c->setup.topic,
                                .kind = kind,
                                .stage = c->stage,
                                .port = port,
                                .draw = c->draft.draw};
  memcpy(d->heading.magic, magic, sizeof magic);
  size_t length = sizeof d->heading + body_length;
  crypto_auth(d->heading.proof, (const uint8_t *)d + crypto_auth_BYTES, length - crypto_auth_BYTES,
              c->setup.key);
  c->setup.send(c->setup.context, port, d, length);
}

static void say_hello(struct census *c) {
  struct datagram hello;
  struct stock stock = take_stock(c);
  memcpy(hello.body, &stock, sizeof stock);
  for (int port = 0; port < c->draft.port_count; port++)
    send_datagram(c, port, KIND_HELLO, &hello, sizeof stock);
}

/* Goes on from where it stopped last time, so that no record waits for ever. */
static void send_owed(struct census *c, int port) {
  struct datagram d;
  for (size_t seen = 0, sent = 0; seen < c->records.count && sent < RECORDS_AT_ONCE; seen++) {
    size_t i = c->next_owed[port]++ % c->records.count;
    if (!(c->owed.items[i] & port_bit(port)))
      continue;
    c->owed.items[i] &= ~port_bit(port);
    send_datagram(c, port, KIND_RECORD, &d, record_pack(&c->records.items[i], d.body));
    sent++;
  }
}

/* ---- Receiving ---- */

/* Returns whether the sender counts as a neighbour. A final record takes in no new one, at either
 * end. That also keeps the last run's stragglers out of this one. */
static bool meet(struct census *c, int port, const struct heading *h, double now) {
  uint64_t token = port_token(h->draw, h->port);
  for (size_t i = 0; i < c->neighbours.count; i++) {
    struct neighbour *n = &c->neighbours.items[i];
    if (n->port != port || n->token != token)
      continue;
    if (n->stage < CENSUS_DECIDED)
      n->stage = h->stage;
    n->heard_at = now;
    n->is_gone = false;
    return true;
  }
  if (h->stage != CENSUS_OPEN)
    c->noise[port] |= NOISE_OF_SETTLED;
  if (h->stage != CENSUS_OPEN || c->stage != CENSUS_OPEN || c->neighbours.count == MOST_NEIGHBOURS)
    return false;
  VECTOR_PUSH(&c->pool, &c->neighbours, (struct neighbour){port, token, .heard_at = now});
  note_news(c, now);
  return true;
}

static void compare_stock(struct census *c, int port, const uint8_t *body) {
  struct stock ours = take_stock(c), theirs;
  memcpy(&theirs, body, sizeof theirs);
  for (size_t i = 0; i < c->records.count; i++) {
    size_t bucket = c->records.items[i].draw % BUCKETS;
    if (ours.buckets[bucket] != theirs.buckets[bucket])
      c->owed.items[i] |= port_bit(port);
  }
}

static uint64_t ports_with_one_neighbour(const struct census *c) {
  uint64_t ports = 0;
  for (int port = 0; port < c->draft.port_count; port++)
    if (count_neighbours(c, port) == 1)
      ports |= port_bit(port);
  return ports;
}

static void take_record(struct census *c, int port, const struct record *record, double now) {
  size_t i = 0;
  while (i < c->records.count && c->records.items[i].draw != record->draw)
    i++;
  bool is_known = i < c->records.count;
  if (is_known && record->version == c->records.items[i].version)
    c->owed.items[i] &= ~port_bit(port);
  if (i == 0 || i == MOST_RECORDS || c->stage >= CENSUS_DECIDED ||
      (is_known && record->version <= c->records.items[i].version))
    return;
  if (!is_known) {
    VECTOR_PUSH(&c->pool, &c->records, *record);
    VECTOR_PUSH(&c->pool, &c->owed, 0);
  }
  if (c->pool.failed)
    return;
  c->records.items[i] = *record;
  c->owed.items[i] = ports_with_one_neighbour(c) & ~port_bit(port);
  note_news(c, now);
}

void census_receive(struct census *c, int port, const void *bytes, size_t length, double now) {
  assert(port >= 0 && port < c->draft.port_count);
  struct heading h;
  if (length < sizeof h || c->pool.failed)
    return;
  memcpy(&h, bytes, sizeof h);
  if (memcmp(h.magic, magic, sizeof magic) != 0 || h.topic != c->setup.topic)
    return;
  if (crypto_auth_verify(h.proof, (const uint8_t *)bytes + crypto_auth_BYTES,
                         length - crypto_auth_BYTES, c->setup.key) != 0) {
    c->noise[port] |= NOISE_OF_STRANGERS;
    return;
  }
  bool is_echo = h.draw == c->draft.draw && h.port == port;
  if (is_echo || h.stage > CENSUS_DECIDED || !meet(c, port, &h, now))
    return;

  const uint8_t *body = (const uint8_t *)bytes + sizeof h;
  size_t body_length = length - sizeof h;
  struct record record;
  if (h.kind == KIND_HELLO && body_length == sizeof(struct stock) && h.stage != CENSUS_DECIDED)
    compare_stock(c, port, body);
  else if (h.kind == KIND_RECORD && record_unpack(body, body_length, &record))
    take_record(c, port, &record, now);
}

/* ---- This machine's record ---- */

static void forget_the_silent(struct census *c, double now) {
  for (size_t i = 0; i < c->neighbours.count; i++) {
    struct neighbour *n = &c->neighbours.items[i];
    if (n->is_gone || n->stage != CENSUS_OPEN || now < n->heard_at + SILENCE_OF_THE_GONE)
      continue;
    n->is_gone = true;
    c->stage = CENSUS_OPEN;
    c->calm_rounds = 0;
  }
}

static uint64_t segment_of(const struct census *c, int port) {
  uint64_t sum = 0;
  for (size_t i = 0; i < c->neighbours.count; i++)
    if (c->neighbours.items[i].port == port && !c->neighbours.items[i].is_gone)
      sum += c->neighbours.items[i].token;
  return sum == 0 ? 0 : sum + port_token(c->draft.draw, port);
}

static void announce_own(struct census *c, double now) {
  c->records.items[0].version++;
  c->owed.items[0] = 0;
  for (int port = 0; port < c->draft.port_count; port++)
    if (count_neighbours(c, port) > 0)
      c->owed.items[0] |= port_bit(port);
  note_news(c, now);
}

static void update_own(struct census *c, double now) {
  struct record *own = &c->records.items[0], *draft = &c->draft;
  draft->version = own->version;
  for (int port = 0; port < draft->port_count; port++) {
    draft->ports[port].segment = segment_of(c, port);
    draft->ports[port].noise = c->noise[port];
  }
  if (memcmp(own, draft, sizeof *own) == 0)
    return;
  *own = *draft;
  announce_own(c, now);
}

/* ---- From stage to stage ---- */

static uint64_t fingerprint_cabling(const struct roster *r) {
  uint64_t sum = r->rank_count;
  for (int machine = 0; machine < r->machine_count; machine++)
    for (int port = 0; port < r->machines[machine]->port_count; port++)
      sum += fingerprint(port_token(r->machines[machine]->draw, port),
                         r->machines[machine]->ports[port].segment);
  return sum;
}

static int rounds_to_be_sure(const struct roster *r) {
  int unconfirmed = 0;
  bool has_silent_port = false;
  for (int machine = 0; machine < r->machine_count; machine++)
    for (int i = 0; i < r->machines[machine]->port_count; i++) {
      const struct port_record *port = &r->machines[machine]->ports[i];
      unconfirmed += port->segment != 0 || port->state == PORT_TENTATIVE;
      has_silent_port |= port->segment == 0 && port->state == PORT_READY;
    }
  for (int i = 0; i < r->segment_count; i++)
    unconfirmed -= r->segments[i].port_count;
  if (unconfirmed > 0)
    return ROUNDS_IF_ONE_IS_IN_DOUBT;
  return has_silent_port ? ROUNDS_IF_ONE_IS_SILENT : ROUNDS_IF_ALL_PORTS_HEAR;
}

/* It counts rounds and not time, so that a machine that was held up still says all its hellos. */
static rondo_status try_to_finalize(struct census *c, double now) {
  SCOPED_POOL(pool);
  struct roster roster;
  TRY(roster_make(&pool, c->records.items, (int)c->records.count, 0, &roster));
  uint64_t cabling = fingerprint_cabling(&roster);
  c->calm_rounds = cabling == c->cabling ? c->calm_rounds + 1 : 0;
  c->cabling = cabling;
  if (!roster_is_full(&roster))
    return RONDO_OK;
  c->news_at = now;
  if (c->calm_rounds >= rounds_to_be_sure(&roster)) {
    c->stage = CENSUS_FINAL;
    c->records.items[0].is_final = true;
    announce_own(c, now);
  }
  return RONDO_OK;
}

static rondo_status try_to_decide(struct census *c, double now) {
  SCOPED_POOL(pool);
  struct roster roster;
  TRY(roster_make(&pool, c->records.items, (int)c->records.count, 0, &roster));
  for (int machine = 0; machine < roster.machine_count; machine++)
    if (!roster.machines[machine]->is_final)
      return RONDO_OK;
  if (roster_is_full(&roster)) {
    c->stage = CENSUS_DECIDED;
    c->decided_at = now;
    c->wake_at = now;
  }
  return RONDO_OK;
}

static bool is_still_needed(const struct census *c, double now) {
  for (size_t i = 0; i < c->neighbours.count; i++) {
    const struct neighbour *n = &c->neighbours.items[i];
    if (n->stage != CENSUS_DECIDED && now < n->heard_at + SILENCE_OF_THE_GONE)
      return now < c->decided_at + LONGEST_STAY;
  }
  return false;
}

rondo_status census_advance(struct census *c, double now) {
  assert(c->stage != CENSUS_OVER);
  TRY(pool_status(&c->pool));
  if (now >= c->wake_at && c->stage < CENSUS_DECIDED)
    forget_the_silent(c, now);
  if (now >= c->wake_at && c->stage == CENSUS_OPEN) {
    update_own(c, now);
    TRY(try_to_finalize(c, now));
  }
  if (c->stage == CENSUS_FINAL)
    TRY(try_to_decide(c, now));

  bool is_round = now >= c->wake_at;
  for (int port = 0; port < c->draft.port_count; port++)
    if (is_round || count_neighbours(c, port) == 1)
      send_owed(c, port);
  if (is_round) {
    say_hello(c);
    bool is_idle = c->stage == CENSUS_OPEN && now > c->news_at + TIME_TO_IDLE;
    c->wake_at = now + (is_idle ? IDLE_ROUND : ROUND);
  }
  if (c->stage == CENSUS_DECIDED && !is_still_needed(c, now)) {
    for (int i = 0; i < FAREWELLS; i++)
      say_hello(c);
    c->stage = CENSUS_OVER;
  }
  return RONDO_OK;
}

void census_describe(struct census *c, const struct record *self) {
  assert(self->draw == c->draft.draw && self->port_count >= c->draft.port_count);
  assert(!self->is_final);
  c->draft = *self;
}

rondo_status census_start(struct census *c, const struct census_setup *setup,
                          const struct record *self, double now) {
  c->setup = *setup;
  c->draft = *self;
  c->wake_at = now;
  c->news_at = now;
  VECTOR_PUSH(&c->pool, &c->records, *self);
  VECTOR_PUSH(&c->pool, &c->owed, 0);
  return pool_status(&c->pool);
}

void census_free(struct census *c) {
  sodium_memzero(c->setup.key, sizeof c->setup.key);
  pool_free(&c->pool);
}
