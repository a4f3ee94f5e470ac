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

static void remember(struct nccl_outbox *o, rondo_request *request,
                     struct outbox_message *message) {
  assert(o->count <= OUTBOX_MESSAGES);
  for (int i = o->count++; i > 0; i--) {
    o->requests[i] = o->requests[i - 1];
    o->messages[i] = o->messages[i - 1];
  }
  o->requests[0] = request;
  o->messages[0] = message;
  o->weight += message->weight;
}

ncclResult_t outbox_tidy(struct nccl_outbox *o) {
  ncclResult_t result = ncclSuccess;
  for (int done = 1; done && o->count > 0;) {
    rondo_status status = rondo_poll(&o->requests[o->count - 1], &done);
    result = result == ncclSuccess ? from_rondo(status) : result;
    if (done)
      forget(o, o->count - 1);
  }
  return result;
}

/* If this rank leaves the group meanwhile, the wait withdraws its first request. That is the
 * newest, so no send is lost that the program has seen end. */
static ncclResult_t await_room(struct nccl_outbox *o) {
  while (o->weight > OUTBOX_BYTES) {
    int index;
    rondo_status status = rondo_wait_any(o->requests, o->count, &index);
    forget(o, index);
    CHECK_RONDO(status);
  }
  return ncclSuccess;
}

ncclResult_t outbox_send(struct nccl_outbox *o, rondo_comm *group, const void *data, size_t bytes,
                         int to, int tag) {
  struct outbox_message *message = malloc(sizeof *message + bytes);
  if (!message)
    return OUT_OF_MEMORY();
  message->weight = outbox_weight(bytes);
  memcpy(message->bytes, data, bytes);
  rondo_request *request;
  rondo_status status = rondo_isend(group, message->bytes, bytes, to, tag, &request);
  if (status != RONDO_OK) {
    free(message);
    return from_rondo(status);
  }
  remember(o, request, message);
  CHECK(outbox_tidy(o));
  return await_room(o);
}
