/* A stream of known length from one rank to all, as a row of broadcasts through a few buffers. The
 * root fills the next buffer, and the others empty the last, while the cables carry a third. */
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
  uint64_t checksum; /* CRC-64/XZ of the chunks that this rank is done with */
};

/* All ranks give the same root and length. */
rondo_status stream_open(struct copy_stream *s, rondo_comm *comm, int root, uint64_t length);

/* Gives the place of the stream's next bytes, for the root to fill and the others to read, and cuts
 * *length down to what lies there. Some bytes must be left. */
rondo_status stream_next(struct copy_stream *s, char **bytes, size_t *length);

/* After the last bytes: completes the broadcasts and the checksum, and frees the buffers. */
rondo_status stream_finish(struct copy_stream *s);

#endif
