/* A stream of blocks, of known length, from one rank to all, as a row of broadcasts through a few
 * buffers. The root fills the next buffer, and the others empty the last, while the cables carry a
 * third. */
#ifndef RONDO_CLI_COPY_STREAM_H
#define RONDO_CLI_COPY_STREAM_H

#include <rondo.h>

enum { STREAM_BUFFERS = 3 };

struct copy_stream {
  rondo_comm *comm;
  int root;
  uint64_t length, position;
  size_t chunk_bytes;
  char *buffers[STREAM_BUFFERS];
  rondo_request *requests[STREAM_BUFFERS];
};

/* The length of a stream with one more block. No block lies across two buffers. */
uint64_t stream_extend(uint64_t length, size_t block_length);

/* All ranks give the same root and length. */
rondo_status stream_open(struct copy_stream *s, rondo_comm *comm, int root, uint64_t length);

/* Gives the place of the next block, for the root to fill and the others to read. */
rondo_status stream_next(struct copy_stream *s, size_t block_length, char **bytes);

/* After the last block: completes the broadcasts, and frees the buffers. */
rondo_status stream_finish(struct copy_stream *s);

#endif
