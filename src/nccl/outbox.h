/* Copies of the messages that a communicator has sent, and that no receive has taken yet. */
#ifndef RONDO_NCCL_OUTBOX_H
#define RONDO_NCCL_OUTBOX_H

#include "errors.h"

#include <rondo.h>

enum { OUTBOX_BYTES = 128 << 20, OUTBOX_MESSAGES = 4096 };

/* What a message counts for, so that one bound limits both the bytes and the messages. */
static inline size_t outbox_weight(size_t bytes) {
  return bytes > OUTBOX_BYTES / OUTBOX_MESSAGES ? bytes : OUTBOX_BYTES / OUTBOX_MESSAGES;
}

/* It starts zeroed. The newest message comes first. */
struct nccl_outbox {
  int count;
  size_t weight;
  rondo_request *requests[OUTBOX_MESSAGES + 1];
  struct outbox_message *messages[OUTBOX_MESSAGES + 1];
};

/* Waits only while the outbox is over its bound. */
ncclResult_t outbox_send(struct nccl_outbox *outbox, rondo_comm *group, const void *data,
                         size_t bytes, int to, int tag);

/* Frees the oldest messages, as far as they have arrived or failed. */
ncclResult_t outbox_tidy(struct nccl_outbox *outbox);

#endif
