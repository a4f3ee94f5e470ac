#include "conveyor.h"

#include "cli/cli.h"

#include <assert.h>
#include <isa-l/crc64.h>
#include <stdlib.h>
#include <sys/param.h>

/* Each broadcast takes a moment to fill its pipeline, which this many bytes make up for. */
enum { CHUNK_BYTES = 16 << 20 };

static size_t chunk_length(const struct conveyor *c, uint64_t chunk) {
  uint64_t start = chunk * c->chunk_bytes;
  return start < c->length ? MIN(c->chunk_bytes, c->length - start) : 0;
}

static bool is_root(const struct conveyor *c) { return rondo_rank(c->comm) == c->root; }

static rondo_status start_broadcast(struct conveyor *c, uint64_t chunk) {
  size_t buffer = chunk % CONVEYOR_BUFFERS, length = chunk_length(c, chunk);
  if (length == 0)
    return RONDO_OK;
  return rondo_ibroadcast(c->comm, c->buffers[buffer], length, RONDO_U8, c->root,
                          &c->requests[buffer]);
}

rondo_status conveyor_open(struct conveyor *c, rondo_comm *comm, int root, uint64_t length) {
  *c = (struct conveyor){comm, root, length, .chunk_bytes = MIN(CHUNK_BYTES, length)};
  rondo_status status = RONDO_OK;
  for (int i = 0; i < CONVEYOR_BUFFERS && status == RONDO_OK; i++) {
    c->buffers[i] = cli_alloc(c->chunk_bytes, 1);
    if (!is_root(c))
      status = start_broadcast(c, i);
  }
  return status;
}

/* The root sends the chunk; the others ask for the next that its buffer will hold. */
static rondo_status leave_chunk(struct conveyor *c, uint64_t chunk) {
  const char *bytes = c->buffers[chunk % CONVEYOR_BUFFERS];
  c->checksum = crc64_ecma_refl(c->checksum, (const unsigned char *)bytes, chunk_length(c, chunk));
  return start_broadcast(c, is_root(c) ? chunk : chunk + CONVEYOR_BUFFERS);
}

rondo_status conveyor_next(struct conveyor *c, char **bytes, size_t *length) {
  assert(*length > 0 && c->position < c->length);
  uint64_t chunk = c->position / c->chunk_bytes;
  size_t offset = c->position % c->chunk_bytes, buffer = chunk % CONVEYOR_BUFFERS;
  rondo_status status = RONDO_OK;
  if (offset == 0 && chunk > 0)
    status = leave_chunk(c, chunk - 1);
  if (offset == 0 && status == RONDO_OK)
    status = rondo_wait(&c->requests[buffer]);
  *bytes = c->buffers[buffer] + offset;
  *length = MIN(*length, chunk_length(c, chunk) - offset);
  c->position += *length;
  return status;
}

rondo_status conveyor_finish(struct conveyor *c) {
  assert(c->position == c->length);
  rondo_status status = leave_chunk(c, (c->length - 1) / c->chunk_bytes);
  for (int i = 0; i < CONVEYOR_BUFFERS && status == RONDO_OK; i++)
    status = rondo_wait(&c->requests[i]);
  for (int i = 0; i < CONVEYOR_BUFFERS && status == RONDO_OK; i++)
    free(c->buffers[i]);
  return status;
}
