/* The messages between the agents, none of which blocks. Those from one agent to another keep their
 * order. */
#ifndef RONDO_CLI_LLAMA_RECORDS_H
#define RONDO_CLI_LLAMA_RECORDS_H

#include "cli/storage/hash.h"

#include <rondo.h>

struct tunnel_record {
  enum tunnel_record_kind {
    TUNNEL_OPEN,   /* to the port `number` */
    TUNNEL_DATA,   /* the payload comes next in the stream */
    TUNNEL_BLOCK,  /* `number` bytes of weights come next, which have this hash */
    TUNNEL_KEPT,   /* the answer to the oldest such record, if the cache has them */
    TUNNEL_WANTED, /* and if not */
    TUNNEL_CREDIT, /* `number` more bytes have left the tunnel */
    TUNNEL_CLOSE,
    TUNNEL_BATCH, /* of no stream; the payload lists the blocks of the next broadcast */
    TUNNEL_END,   /* likewise; the client has ended, and `number` is 1 if it failed */
  } kind;
  uint32_t stream;
  uint64_t number;
  struct hash hash;
};

/* A message of up to 32 KiB goes at once. */
enum { MOST_PAYLOAD = (32 << 10) - sizeof(struct tunnel_record) };

struct arrived_record {
  int source;
  size_t length; /* of the payload */
  struct tunnel_record record;
  char payload[MOST_PAYLOAD];
};

struct record_exchange {
  rondo_comm *comm;
  const char *failure; /* the first, after which nothing moves; or NULL */
  struct {
    struct sent_record *first, *last;
  } sent;
  rondo_request *receive;
  rondo_arrival arrival;
  struct arrived_record arrived;
};

/* Returns whether all is well still. */
bool records_check(struct record_exchange *e, rondo_status status);

void records_send(struct record_exchange *e, int to, struct tunnel_record record,
                  const void *payload, size_t length);

/* The next that has come, which lasts until the next call; or NULL. */
const struct arrived_record *records_take(struct record_exchange *e);

#endif
