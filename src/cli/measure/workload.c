#include "workload.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Data repeats after a prime number of elements, so that a misplaced piece is seen. */
enum { PERIOD = 1021, MOST_ADDENDS = 40 };

static size_t blocks_sent(const struct workload *w) {
  bool all = w->collective == RONDO_REDUCE_SCATTER || w->collective == RONDO_ALLTOALL ||
             w->collective == RONDO_SCATTER;
  return all ? rondo_size(w->comm) : 1;
}

static size_t blocks_received(const struct workload *w) {
  bool all = w->collective == RONDO_ALLGATHER || w->collective == RONDO_ALLTOALL ||
             w->collective == RONDO_GATHER;
  return all ? rondo_size(w->comm) : 1;
}

/* Whole numbers under 128, which every type holds exactly. So do sums, since few ranks add to each
 * element. */
static unsigned input(const struct workload *w, int rank, size_t index) {
  unsigned mixed = ((unsigned)(index % PERIOD) + 1) * 2654435761u * (2 * (unsigned)rank + 1) >> 25;
  if (!cli_reduces(w->collective) || w->op != RONDO_SUM)
    return mixed;
  return (index % PERIOD + rank) % rondo_size(w->comm) < MOST_ADDENDS ? mixed % 4 : 0;
}

static unsigned combined(const struct workload *w, size_t index) {
  unsigned value = input(w, 0, index);
  for (int rank = 1; rank < rondo_size(w->comm); rank++) {
    unsigned next = input(w, rank, index);
    value = w->op == RONDO_SUM   ? value + next
            : w->op == RONDO_MIN ? MIN(value, next)
                                 : MAX(value, next);
  }
  return value;
}

static void encode(rondo_type type, unsigned number, char *place) {
  union {
    uint64_t integer;
    double f64;
    float f32;
  } value = {number};
  if (type == RONDO_F64)
    value.f64 = number;
  else if (type >= RONDO_F16)
    value.f32 = (float)number;
  if (type == RONDO_BF16)
    value.integer >>= 16;
  else if (type == RONDO_F16 && number > 0)
    value.integer = (value.integer >> 13) - ((127 - 15) << 10);
  memcpy(place, &value, rondo_type_size(type));
}

/* One period of a rank's input from element `first` on; or of the reduction, for a rank of -1. */
static void make_period(const struct workload *w, int rank, size_t first, char *period) {
  for (size_t i = 0; i < PERIOD; i++)
    encode(w->type, rank < 0 ? combined(w, first + i) : input(w, rank, first + i),
           period + i * rondo_type_size(w->type));
}

void workload_fill(const struct workload *w) {
  size_t size = rondo_type_size(w->type), bytes = w->count * blocks_sent(w) * size;
  char period[PERIOD * sizeof(uint64_t)];
  make_period(w, rondo_rank(w->comm), 0, period);
  memset(w->recv, 0xff, w->count * blocks_received(w) * size);
  if (w->collective == RONDO_BROADCAST && rondo_rank(w->comm) != w->root)
    return;
  for (size_t done = 0; done < bytes; done += PERIOD * size)
    memcpy(w->send + done, period, MIN(PERIOD * size, bytes - done));
}

size_t workload_count_wrong(const struct workload *w) {
  int rank = rondo_rank(w->comm);
  if ((w->collective == RONDO_REDUCE || w->collective == RONDO_GATHER) && rank != w->root)
    return 0;
  size_t size = rondo_type_size(w->type), wrong = 0;
  char period[PERIOD * sizeof(uint64_t)];
  for (size_t block = 0; block < blocks_received(w); block++) {
    int source = cli_reduces(w->collective) ? -1 : blocks_received(w) > 1 ? (int)block : w->root;
    make_period(w, source, blocks_sent(w) > 1 ? rank * w->count : 0, period);
    for (size_t done = 0; done < w->count; done += PERIOD) {
      const char *got = w->recv + (block * w->count + done) * size;
      size_t length = MIN(PERIOD, w->count - done);
      if (memcmp(got, period, length * size) != 0)
        for (size_t i = 0; i < length; i++)
          wrong += memcmp(got + i * size, period + i * size, size) != 0;
    }
  }
  return wrong;
}

void workload_prepare(struct workload *w, size_t bytes) {
  size_t size = rondo_type_size(w->type), blocks = MAX(blocks_sent(w), blocks_received(w));
  w->count = w->collective == RONDO_BARRIER ? 0 : bytes / size / blocks;
  w->elements = w->count * blocks;
  if (w->in_place || w->collective == RONDO_BROADCAST) {
    size_t own_block = rondo_rank(w->comm) * w->count * size;
    w->memory[0] = cli_alloc(w->elements, size);
    w->send = w->memory[0] + (blocks_sent(w) < blocks ? own_block : 0);
    w->recv = w->memory[0] + (blocks_received(w) < blocks ? own_block : 0);
  } else {
    w->send = w->memory[0] = cli_alloc(w->count * blocks_sent(w), size);
    w->recv = w->memory[1] = cli_alloc(w->count * blocks_received(w), size);
  }
  workload_fill(w);
}

rondo_status workload_call(const struct workload *w) {
  rondo_comm *comm = w->comm;
  switch (w->collective) {
  case RONDO_ALLREDUCE: return rondo_allreduce(comm, w->send, w->recv, w->count, w->type, w->op);
  case RONDO_ALLGATHER: return rondo_allgather(comm, w->send, w->recv, w->count, w->type);
  case RONDO_REDUCE_SCATTER:
    return rondo_reduce_scatter(comm, w->send, w->recv, w->count, w->type, w->op);
  case RONDO_BROADCAST: return rondo_broadcast(comm, w->recv, w->count, w->type, w->root);
  case RONDO_REDUCE: return rondo_reduce(comm, w->send, w->recv, w->count, w->type, w->op, w->root);
  case RONDO_ALLTOALL: return rondo_alltoall(comm, w->send, w->recv, w->count, w->type);
  case RONDO_GATHER: return rondo_gather(comm, w->send, w->recv, w->count, w->type, w->root);
  case RONDO_SCATTER: return rondo_scatter(comm, w->send, w->recv, w->count, w->type, w->root);
  default: return rondo_barrier(comm);
  }
}

void workload_release(struct workload *w) {
  free(w->memory[0]);
  free(w->memory[1]);
  w->memory[0] = w->memory[1] = NULL;
}
