#include "stream.h"

#include "cli/cli.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Each broadcast takes a moment to fill its pipeline, which this many bytes make up for. */
enum { CHUNK_BYTES = 16 << 20 };

enum { BYTES_A_TURN = 256 << 10 }; /* of keep_cables_busy */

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

uint64_t stream_extend(uint64_t length, size_t block_length) {
  size_t room = CHUNK_BYTES - length % CHUNK_BYTES;
  return length + (block_length > room ? room : 0) + block_length;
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
  size_t used = s->position - chunk * s->chunk_bytes;
  memset(s->buffers[chunk % STREAM_BUFFERS] + used, 0, chunk_length(s, chunk) - used);
  return start_broadcast(s, is_root(s) ? chunk : chunk + STREAM_BUFFERS);
}

/* Filling or emptying a buffer keeps a core busy for many milliseconds. The library's own thread
 * may be waiting for that core, and the cables with it. So this thread moves their bytes now and
 * then. */
static rondo_status keep_cables_busy(struct copy_stream *s, size_t buffer) {
  rondo_status status = RONDO_OK;
  for (int later = 1, is_done = true; later < STREAM_BUFFERS && is_done && status == RONDO_OK;
       later++)
    status = rondo_test(&s->requests[(buffer + later) % STREAM_BUFFERS], &is_done);
  return status;
}

rondo_status stream_next(struct copy_stream *s, size_t block_length, char **bytes) {
  uint64_t end = stream_extend(s->position, block_length), start = end - block_length;
  assert(block_length > 0 && end <= s->length);
  uint64_t chunk = start / s->chunk_bytes;
  size_t offset = start % s->chunk_bytes, buffer = chunk % STREAM_BUFFERS;
  rondo_status status = RONDO_OK;
  if (offset == 0 && chunk > 0)
    status = leave_chunk(s, chunk - 1);
  if (offset == 0 && status == RONDO_OK)
    status = rondo_wait(&s->requests[buffer]);
  if (start / BYTES_A_TURN != end / BYTES_A_TURN && status == RONDO_OK)
    status = keep_cables_busy(s, buffer);
  *bytes = s->buffers[buffer] + offset;
  s->position = end;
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
