/* A stream of blocks from one rank to all, as a row of broadcasts through a few buffers. The root
 * fills the next buffer, and the others empty the last, while the cables carry a third.
 *
 * The cables stand idle while the first chunk is read and the last is written. So chunks start
 * small and double, and halve again towards the end. */
#ifndef RONDO_CLI_COPY_STREAM_H
#define RONDO_CLI_COPY_STREAM_H

#include "cli/text.h"

#include <rondo.h>

/* Each broadcast takes a moment to fill its pipeline, which a full buffer makes up for. */
enum { STREAM_BUFFERS = 3, STREAM_BUFFER_BYTES = 16 << 20 };

struct copy_stream {
  rondo_comm *comm;
  int root;
  uint64_t length, planned;
  VECTOR(size_t) chunks; /* their lengths; each holds whole blocks */

  size_t chunk, offset; /* of the next block */
  uint64_t gone;        /* on the root: the bytes that have left it */
  char *buffers[STREAM_BUFFERS];
  rondo_request *requests[STREAM_BUFFERS];
};

/* All ranks give the same root and length, and then the length of each block in turn. */
void stream_init(struct copy_stream *s, rondo_comm *comm, int root, uint64_t length);
void stream_plan(struct copy_stream *s, size_t block_length);
rondo_status stream_open(struct copy_stream *s);

/* Gives the place of the next block, for the root to fill and the others to read. */
rondo_status stream_next(struct copy_stream *s, size_t block_length, char **bytes);

/* After the last block: completes the broadcasts, and frees the buffers. */
rondo_status stream_finish(struct copy_stream *s);

#endif
