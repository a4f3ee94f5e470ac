/* Weights leave the first machine by broadcast, and each block is kept by the one machine that it
 * is for. The client loads one server at a time, so messages would keep just one cable busy. A
 * broadcast uses them all, by RDMA where the job has it. */
#ifndef RONDO_CLI_LLAMA_WEIGHT_BATCHES_H
#define RONDO_CLI_LLAMA_WEIGHT_BATCHES_H

#include "records.h"

/* Some bytes of a stream, on their way into the tunnel or out of it. */
struct tunnel_piece {
  struct tunnel_piece *next;
  uint32_t stream;
  int rank;         /* that it is for */
  struct hash hash; /* of a block of weights */
  bool is_missing;  /* until its broadcast has come */
  size_t length, moved;
  char bytes[];
};

struct piece_queue {
  struct tunnel_piece *first, *last;
};

struct batch_entry {
  uint32_t stream, rank, length;
};

struct weight_batch {
  struct weight_batch *next;
  rondo_request *request;
  size_t count, length;
  struct batch_entry entries[MOST_PAYLOAD / sizeof(struct batch_entry)];
  char bytes[]; /* the blocks, in the entries' order */
};

/* It starts zeroed, but for `exchange`. */
struct weight_batches {
  struct record_exchange *exchange;
  struct piece_queue wanted; /* on the first machine */
  struct {
    struct weight_batch *first, *last;
  } under_way, spare;
  int count; /* under way */
};

/* On the first machine: starts as many broadcasts of `wanted` as keep the cables busy. */
void batches_send(struct weight_batches *b);

/* On the others: joins the broadcast that a record announces. */
void batches_join(struct weight_batches *b, const struct arrived_record *announcement);

/* The next whose broadcast has ended, which lasts until any of these is called again; or NULL. */
const struct weight_batch *batches_take(struct weight_batches *b);

#endif
