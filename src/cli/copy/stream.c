#include "stream.h"

#include "cli/cli.h"

#include <assert.h>
#include <stdlib.h>

enum { LEAST_CHUNK = 1 << 20 };
enum { BYTES_A_TURN = 256 << 10 }; /* of keep_cables_busy */

/* The kernel copies a file's pages more slowly to an address a few bytes past a page's start, which
 * is what malloc gives. */
enum { ALIGNMENT = 4096 };

void stream_init(struct copy_stream *s, rondo_comm *comm, int root, uint64_t length) {
  *s = (struct copy_stream){comm, root, .length = length};
}

static size_t room_in_chunk(const struct copy_stream *s, uint64_t start) {
  return MAX(LEAST_CHUNK, MIN(MIN(start, (s->length - start) / 2), STREAM_BUFFER_BYTES));
}

void stream_plan(struct copy_stream *s, size_t block_length) {
  size_t count = s->chunks.count, last = count > 0 ? s->chunks.items[count - 1] : 0;
  if (count > 0 && last + block_length <= room_in_chunk(s, s->planned - last))
    s->chunks.items[count - 1] += block_length;
  else
    LASTING_PUSH(&s->chunks, block_length);
  s->planned += block_length;
}

static bool is_root(const struct copy_stream *s) { return rondo_rank(s->comm) == s->root; }

static rondo_status start_broadcast(struct copy_stream *s, size_t chunk) {
  size_t buffer = chunk % STREAM_BUFFERS;
  if (chunk >= s->chunks.count)
    return RONDO_OK;
  return rondo_ibroadcast(s->comm, s->buffers[buffer], s->chunks.items[chunk], RONDO_U8, s->root,
                          &s->requests[buffer]);
}

rondo_status stream_open(struct copy_stream *s) {
  assert(s->planned == s->length);
  rondo_status status = RONDO_OK;
  for (int i = 0; i < STREAM_BUFFERS && status == RONDO_OK; i++) {
    if (posix_memalign((void **)&s->buffers[i], ALIGNMENT, MIN(STREAM_BUFFER_BYTES, s->length + 1)))
      cli_exit(EXIT_FAILED, "out of memory");
    if (!is_root(s))
      status = start_broadcast(s, i);
  }
  return status;
}

/* The root sends the chunk; the others ask for the next that its buffer will hold. */
static rondo_status leave_chunk(struct copy_stream *s) {
  size_t chunk = s->chunk++;
  s->offset = 0;
  return start_broadcast(s, is_root(s) ? chunk : chunk + STREAM_BUFFERS);
}

static rondo_status enter_chunk(struct copy_stream *s) {
  if (is_root(s) && s->chunk >= STREAM_BUFFERS)
    s->gone += s->chunks.items[s->chunk - STREAM_BUFFERS];
  return rondo_wait(&s->requests[s->chunk % STREAM_BUFFERS]);
}

/* Filling or emptying a buffer keeps a core busy for many milliseconds. The library's own thread
 * may be waiting for that core, and the cables with it. So this thread moves their bytes now and
 * then. */
static rondo_status keep_cables_busy(struct copy_stream *s) {
  rondo_status status = RONDO_OK;
  for (int later = 1, is_done = true; later < STREAM_BUFFERS && is_done && status == RONDO_OK;
       later++)
    status = rondo_test(&s->requests[(s->chunk + later) % STREAM_BUFFERS], &is_done);
  return status;
}

rondo_status stream_next(struct copy_stream *s, size_t block_length, char **bytes) {
  rondo_status status = s->offset == s->chunks.items[s->chunk] ? leave_chunk(s) : RONDO_OK;
  size_t start = s->offset, end = start + block_length;
  assert(s->chunk < s->chunks.count && end <= s->chunks.items[s->chunk]);
  if (status == RONDO_OK && start == 0)
    status = enter_chunk(s);
  if (status == RONDO_OK && start / BYTES_A_TURN != end / BYTES_A_TURN)
    status = keep_cables_busy(s);
  *bytes = s->buffers[s->chunk % STREAM_BUFFERS] + start;
  s->offset = end;
  return status;
}

rondo_status stream_finish(struct copy_stream *s) {
  rondo_status status = s->length > 0 ? leave_chunk(s) : RONDO_OK;
  assert(s->chunk == s->chunks.count);
  for (int i = 0; i < STREAM_BUFFERS && status == RONDO_OK; i++)
    status = rondo_wait(&s->requests[i]);
  for (int i = 0; i < STREAM_BUFFERS && status == RONDO_OK; i++)
    free(s->buffers[i]);
  return status;
}
