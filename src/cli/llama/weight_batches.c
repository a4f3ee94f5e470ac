#include "weight_batches.h"

#include "cli/cli.h"
#include "rpc_requests.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH_BYTES = 4 * MOST_BLOCK_BYTES, MOST_UNDER_WAY = 3 };

static struct weight_batch *new_batch(struct weight_batches *b) {
  struct weight_batch *batch = QUEUE_POP(&b->spare);
  if (!batch)
    batch = cli_alloc(1, sizeof *batch + BATCH_BYTES);
  batch->count = batch->length = 0;
  return batch;
}

static void broadcast(struct weight_batches *b, struct weight_batch *batch) {
  assert(batch->length <= BATCH_BYTES);
  QUEUE_PUSH(&b->under_way, batch);
  b->count++;
  records_check(b->exchange, rondo_ibroadcast(b->exchange->comm, batch->bytes, batch->length,
                                              RONDO_U8, 0, &batch->request));
}

static void fill(struct weight_batch *batch, struct piece_queue *wanted) {
  while (wanted->first && batch->length + wanted->first->length <= BATCH_BYTES &&
         batch->count < COUNT_OF(batch->entries)) {
    struct tunnel_piece *block = QUEUE_POP(wanted);
    batch->entries[batch->count++] =
        (struct batch_entry){block->stream, block->rank, block->length};
    memcpy(batch->bytes + batch->length, block->bytes, block->length);
    batch->length += block->length;
    free(block);
  }
}

void batches_send(struct weight_batches *b) {
  while (b->wanted.first && b->count < MOST_UNDER_WAY) {
    struct weight_batch *batch = new_batch(b);
    fill(batch, &b->wanted);
    for (int rank = 1; rank < rondo_size(b->exchange->comm); rank++)
      records_send(b->exchange, rank, (struct tunnel_record){.kind = TUNNEL_BATCH}, batch->entries,
                   batch->count * sizeof *batch->entries);
    broadcast(b, batch);
  }
}

void batches_join(struct weight_batches *b, const struct arrived_record *announcement) {
  struct weight_batch *batch = new_batch(b);
  batch->count = announcement->length / sizeof *batch->entries;
  memcpy(batch->entries, announcement->payload, batch->count * sizeof *batch->entries);
  for (size_t i = 0; i < batch->count; i++)
    batch->length += batch->entries[i].length;
  broadcast(b, batch);
}

const struct weight_batch *batches_take(struct weight_batches *b) {
  int is_done = false;
  if (!b->under_way.first ||
      !records_check(b->exchange, rondo_test(&b->under_way.first->request, &is_done)) || !is_done)
    return NULL;
  struct weight_batch *batch = QUEUE_POP(&b->under_way);
  b->count--;
  QUEUE_PUSH(&b->spare, batch);
  return batch;
}
