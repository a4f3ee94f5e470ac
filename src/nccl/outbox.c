#include "outbox.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct outbox_message {
  size_t weight;
  char bytes[];
};

static void forget(struct nccl_outbox *o, int index) {
  o->weight -= o->messages[index]->weight;
  free(o->messages[index]);
  o->count--;
  for (int i = index; i < o->count; i++) {
    o->requests[i] = o->requests[i + 1];
    o->messages[i] = o->messages[i + 1];
  }
}

ncclResult_t outbox_tidy(struct nccl_outbox *o) {
  ncclResult_t result = ncclSuccess;
  for (int done = 1; done && o->count > 0;) {
    rondo_status status = rondo_poll(&o->requests[0], &done);
    result = result == ncclSuccess ? from_rondo(status) : result;
    if (done)
      forget(o, 0);
  }
  return result;
}

static ncclResult_t make_room(struct nccl_outbox *o, size_t weight) {
  while (o->weight + weight > OUTBOX_BYTES) {
    int index;
    rondo_status status = rondo_wait_any(o->requests, o->count, &index);
    forget(o, index);
    CHECK_RONDO(status);
  }
  return ncclSuccess;
}

ncclResult_t outbox_send(struct nccl_outbox *o, rondo_comm *group, const void *data, size_t bytes,
                         int to, int tag) {
  CHECK(make_room(o, outbox_weight(bytes)));
  assert(o->count < OUTBOX_MESSAGES);
  struct outbox_message *message = malloc(sizeof *message + bytes);
  if (!message)
    return OUT_OF_MEMORY();
  message->weight = outbox_weight(bytes);
  memcpy(message->bytes, data, bytes);
  rondo_status status = rondo_isend(group, message->bytes, bytes, to, tag, &o->requests[o->count]);
  if (status != RONDO_OK) {
    free(message);
    return from_rondo(status);
  }
  o->messages[o->count++] = message;
  o->weight += message->weight;
  return outbox_tidy(o);
}
