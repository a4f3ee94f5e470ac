#include "stream.h"

#include "cli/cli.h"

#include <assert.h>
#include <isa-l/crc64.h>
#include <stdlib.h>

/* Each broadcast takes a moment to fill its pipeline, which this many bytes make up for. */
enum { CHUNK_BYTES = 16 << 20 };

/* The kernel copies a file's pages more slowly to an address a few bytes past a page's start, which
 * is what malloc gives. */
enum { ALIGNMENT = 4096 };

static size_t chunk_length(const struct copy_stream *s, uint64_t chunk) {
  uint64_t start = chunk * s->chunk_bytes;
  return start < s->length ? MIN(s->chunk_bytes, s->length - start) : 0;
}

static bool is_root(const struct copy_stream *s) { return rondo_rank(s->comm) == s->root; }

static rondo_status start_broadcast(struct copy_stream *s, uint64_t chunk) {
  size_t buffer = chunk % STREAM_BUFFERS, length = chunk_length(s, chunk);
  if (length == 0)
    return RONDO_OK;
  return rondo_ibroadcast(s->comm, s->buffers[buffer], length, RONDO_U8, s->root,
                          &s->requests[buffer]);
}

rondo_status stream_open(struct copy_stream *s, rondo_comm *comm, int root, uint64_t length) {
  *s = (struct copy_stream){comm, root, length, .chunk_bytes = MIN(CHUNK_BYTES, MAX(length, 1))};
  rondo_status status = RONDO_OK;
  for (int i = 0; i < STREAM_BUFFERS && status == RONDO_OK; i++) {
    if (posix_memalign((void **)&s->buffers[i], ALIGNMENT, s->chunk_bytes))
      cli_exit(EXIT_FAILED, "out of memory");
    if (!is_root(s))
      status = start_broadcast(s, i);
  }
  return status;
}

/* The root sends the chunk; the others ask for the next that its buffer will hold. */
static rondo_status leave_chunk(struct copy_stream *s, uint64_t chunk) {
  const char *bytes = s->buffers[chunk % STREAM_BUFFERS];
  s->checksum = crc64_ecma_refl(s->checksum, (const unsigned char *)bytes, chunk_length(s, chunk));
  return start_broadcast(s, is_root(s) ? chunk : chunk + STREAM_BUFFERS);
}

rondo_status stream_next(struct copy_stream *s, char **bytes, size_t *length) {
  assert(*length > 0 && s->position < s->length);
  uint64_t chunk = s->position / s->chunk_bytes;
  size_t offset = s->position % s->chunk_bytes, buffer = chunk % STREAM_BUFFERS;
  rondo_status status = RONDO_OK;
  if (offset == 0 && chunk > 0)
    status = leave_chunk(s, chunk - 1);
  if (offset == 0 && status == RONDO_OK)
    status = rondo_wait(&s->requests[buffer]);
  *bytes = s->buffers[buffer] + offset;
  *length = MIN(*length, chunk_length(s, chunk) - offset);
  s->position += *length;
  return status;
}

rondo_status stream_finish(struct copy_stream *s) {
  assert(s->position == s->length);
  rondo_status status = s->length ? leave_chunk(s, (s->length - 1) / s->chunk_bytes) : RONDO_OK;
  for (int i = 0; i < STREAM_BUFFERS && status == RONDO_OK; i++)
    status = rondo_wait(&s->requests[i]);
  for (int i = 0; i < STREAM_BUFFERS && status == RONDO_OK; i++)
    free(s->buffers[i]);
  return status;
}
