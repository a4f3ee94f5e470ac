/* How machines that know only their own ports come to have the same records of each other.
 *
 * It does no I/O: datagrams and the time are passed in, and datagrams go out by a function. Each
 * goes to everybody behind a port, and may be lost, repeated or late. */
#ifndef RONDO_PROTOCOL_DISCOVERY_CENSUS_H
#define RONDO_PROTOCOL_DISCOVERY_CENSUS_H

#include "protocol/discovery/roster.h"

#include <sodium.h>

enum { CENSUS_MOST_MACHINES = 256, CENSUS_LONGEST_DATAGRAM = sizeof(struct record) + 64 };

enum census_stage {
  CENSUS_OPEN,
  CENSUS_FINAL,   /* its own record no longer changes */
  CENSUS_DECIDED, /* it has everybody's final record, and stays only to pass them on */
  CENSUS_OVER,
};

struct census_setup {
  unsigned char key[crypto_auth_KEYBYTES];
  uint8_t topic; /* tells one census of a job from the next */
  void *context;
  void (*send)(void *context, int port, const void *bytes, size_t length);
};

struct neighbour {
  int port; /* of ours */
  uint64_t token;
  enum census_stage stage;
  double heard_at;
  bool is_gone;
};

struct census {
  struct census_setup setup;
  struct pool pool;
  enum census_stage stage;
  double wake_at; /* when census_advance is next due, unless a datagram comes first */

  VECTOR(struct record) records; /* the first is this machine's, as the others were last told */
  VECTOR(uint64_t) owed;         /* by record: the ports to send it by, as bits */
  size_t next_owed[RECORD_MOST_PORTS];
  VECTOR(struct neighbour) neighbours;
  struct record draft; /* this machine's, as it is */
  uint16_t noise[RECORD_MOST_PORTS];

  uint64_t cabling; /* a fingerprint of the roster at the last round */
  int calm_rounds;  /* since that changed */
  double news_at, decided_at;
};

/* The census starts zeroed, and needs census_free whether or not this succeeds. */
rondo_status census_start(struct census *c, const struct census_setup *setup,
                          const struct record *self, double now);
void census_free(struct census *c);

/* Says what the machine is like by now. It keeps its draw, and each port its place. */
void census_describe(struct census *c, const struct record *self);

void census_receive(struct census *c, int port, const void *bytes, size_t length, double now);

/* Call it after receiving all that has arrived. It fails only for lack of memory. */
rondo_status census_advance(struct census *c, double now);

#endif
