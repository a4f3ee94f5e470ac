/* Finds the blocks that any machine needs, broadcasts them, and has each machine stage its files.
 *
 * The root hashes a file ahead only if some machine has a basis for it. Any other file is hashed as
 * it is sent, so a first copy reads the source once. */
#ifndef RONDO_CLI_COPY_TRANSFER_H
#define RONDO_CLI_COPY_TRANSFER_H

#include "progress.h"
#include "source.h"
#include "stream.h"
#include "writer.h"

struct copy_transfer {
  const struct exchange *exchange;
  struct source_reader *source; /* NULL but on the root */
  struct writer *writer;
  enum progress_style style;

  struct bitmap sent; /* the blocks that any machine needs */
  uint64_t sent_bytes;
  struct copy_stream stream;
  struct hash checksum; /* of the blocks sent so far */
};

problem transfer_compare(struct copy_transfer *t);
problem transfer_blocks(struct copy_transfer *t);

#endif
