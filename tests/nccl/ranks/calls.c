/* A call's memory is a factor, a guard, its blocks, and another guard. A block repeats a short
 * pattern, whose period is a prime and so divides no piece. */
#include "calls.h"

#include "reference.h"

enum { PERIOD = 509, FACTOR_BYTES = 8, GUARD_BYTES = 48, UNTOUCHED = 0x5a };

/* One run of a call, with a pinned image of its memory. */
struct run {
  struct call call;
  uint64_t seed;
  enum outcome outcome;
  unsigned char *image;
  struct run *next;
};

struct leftover {
  CUdeviceptr memory;
  struct leftover *next;
};

static struct run *collected;
static struct leftover *leftovers;

struct call plain_call(struct team *team, enum kind kind, size_t count, int peer) {
  return (struct call){team, kind, count, ncclFloat32, .peer = peer, .stream = streams[0]};
}

/* ---- Where things lie ---- */

struct layout {
  int inputs, outputs, first_input, first_output, blocks;
};

static struct layout layout_of(const struct call *c) {
  int size = c->team->size, rank = c->team->rank, root = rank == c->peer;
  const struct layout in_place[] = {
      [ALLREDUCE] = {1, 1, 0, 0, 1},
      [REDUCE_SCATTER] = {size, 1, 0, rank, size},
      [REDUCE] = {1, root, 0, 0, 1},
      [BROADCAST] = {root, 1, 0, 0, 1},
      [ALLGATHER] = {1, size, rank, 0, size},
      [ALLTOALL] = {size, size, 0, 0, size},
      [GATHER] = {1, root * size, rank, 0, size},
      [SCATTER] = {root * size, 1, 0, rank, size},
      [SEND] = {1, 0, 0, 0, 1},
      [RECEIVE] = {0, 1, 0, 0, 1},
  };
  struct layout l = in_place[c->kind];
  return c->in_place ? l : (struct layout){l.inputs, l.outputs, 0, l.inputs, l.inputs + l.outputs};
}

static size_t block_bytes(const struct call *c) { return c->count * width_of(c->type); }

/* A buffer is aligned to its elements, and no better. */
static size_t offset_of(const struct call *c, int block) {
  return FACTOR_BYTES + GUARD_BYTES + (width_of(c->type) & 7) + block * block_bytes(c);
}

static size_t bytes_of(const struct call *c) {
  return offset_of(c, layout_of(c).blocks) + GUARD_BYTES;
}

/* ---- What they hold ---- */

static uint64_t factor_of(const struct call *c, uint64_t seed, int rank) {
  return draw_factor(c->type, mix(c->factor == DEVICE_FACTOR ? seed : c->count, rank));
}

static uint64_t input(const struct run *r, int rank, int block, size_t place) {
  return draw_element(r->call.type, r->call.op, mix(r->seed, rank * MOST_RANKS + block), place);
}

static uint64_t reduction(const struct run *r, int block, size_t place) {
  const struct call *c = &r->call;
  uint64_t elements[MOST_RANKS], factors[MOST_RANKS];
  for (int rank = 0; rank < c->team->size; rank++) {
    elements[rank] = input(r, rank, block, place);
    factors[rank] = c->factor ? factor_of(c, r->seed, rank) : 0;
  }
  return reduce_elements(c->type, c->op, elements, c->factor ? factors : NULL, c->team->size);
}

static uint64_t output(const struct run *r, int block, size_t place) {
  int rank = r->call.team->rank;
  switch (r->call.kind) {
  case ALLREDUCE:
  case REDUCE: return reduction(r, 0, place);
  case REDUCE_SCATTER: return reduction(r, rank, place);
  case ALLGATHER:
  case GATHER: return input(r, block, 0, place);
  case ALLTOALL: return input(r, block, rank, place);
  case SCATTER: return input(r, r->call.peer, rank, place);
  default: return input(r, r->call.peer, 0, place);
  }
}

enum moment { BEFORE, AFTER, AFTER_FAILURE };

static uint64_t element(const struct run *r, struct layout l, int block, size_t place,
                        enum moment moment) {
  if (moment != BEFORE && block >= l.first_output && block < l.first_output + l.outputs)
    return moment == AFTER ? output(r, block - l.first_output, place) : UINT64_MAX;
  if (block >= l.first_input && block < l.first_input + l.inputs)
    return input(r, r->call.team->rank, block - l.first_input, place);
  return UINT64_MAX / 0xff * UNTOUCHED;
}

struct pattern {
  unsigned char bytes[PERIOD * sizeof(uint64_t)];
  size_t length;
};

static void pattern_of(const struct run *r, int block, enum moment moment, struct pattern *p) {
  struct layout layout = layout_of(&r->call);
  size_t width = width_of(r->call.type), count = r->call.count < PERIOD ? r->call.count : PERIOD;
  for (size_t place = 0; place < count; place++) {
    uint64_t bits = element(r, layout, block, place, moment);
    memcpy(p->bytes + place * width, &bits, width);
  }
  p->length = count * width;
}

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static void write_image(const struct run *r) {
  const struct call *c = &r->call;
  memset(r->image, UNTOUCHED, offset_of(c, 0));
  memset(r->image + bytes_of(c) - GUARD_BYTES, UNTOUCHED, GUARD_BYTES);
  memcpy(r->image, &(uint64_t){factor_of(c, r->seed, c->team->rank)}, FACTOR_BYTES);
  for (int block = 0; block < layout_of(c).blocks; block++) {
    struct pattern p;
    pattern_of(r, block, BEFORE, &p);
    for (size_t at = 0, end = block_bytes(c); at < end; at += p.length)
      memcpy(r->image + offset_of(c, block) + at, p.bytes, least(p.length, end - at));
  }
}

/* Returns the offset of the first wrong byte, or 0. */
static size_t first_difference(const struct run *r, enum moment moment) {
  const struct call *c = &r->call;
  for (int block = 0; block < layout_of(c).blocks; block++) {
    struct pattern p;
    pattern_of(r, block, moment, &p);
    for (size_t at = 0, end = block_bytes(c); at < end; at += p.length) {
      const unsigned char *found = r->image + offset_of(c, block) + at;
      if (memcmp(found, p.bytes, least(p.length, end - at)) == 0)
        continue;
      for (size_t i = 0; i < p.length; i++)
        if (found[i] != p.bytes[i])
          return found + i - r->image;
    }
  }
  return 0;
}

static bool is_untouched(const unsigned char *guard) {
  return guard[0] == UNTOUCHED && memcmp(guard, guard + 1, GUARD_BYTES - 1) == 0;
}

/* Returns whether the output is spoiled. */
static bool check(const struct run *r) {
  const struct call *c = &r->call;
  EXPECT(is_untouched(r->image + offset_of(c, 0) - GUARD_BYTES) &&
             is_untouched(r->image + bytes_of(c) - GUARD_BYTES),
         "wrong bytes round the buffers of a call of kind %d", c->kind);
  if (r->outcome != SPOILED && !first_difference(r, AFTER))
    return false;
  size_t wrong = first_difference(r, r->outcome == RESULT ? AFTER : AFTER_FAILURE);
  EXPECT(!wrong,
         "wrong byte 0x%02x at %zu, on rank %d of %d: kind %d, count %zu, type %d, op %d, factor "
         "%d, peer %d, in place %d, outcome %d; last error: %s",
         r->image[wrong], wrong - offset_of(c, 0), c->team->rank, c->team->size, c->kind, c->count,
         c->type, c->op, c->factor, c->peer, c->in_place, r->outcome, ncclGetLastError(NULL));
  return true;
}

/* ---- A run's steps ---- */

void call_allocate(struct call *c) { CUDA(cuMemAlloc_v2(&c->memory, bytes_of(c))); }

static uint64_t next_seed(const struct call *c) {
  struct team *t = c->team;
  if (c->kind == SEND)
    return mix(t->salt + 1 + c->peer, t->sent[c->peer]++);
  if (c->kind == RECEIVE)
    return mix(t->salt + 1 + t->rank, t->received[c->peer]++);
  return mix(t->salt, t->collectives++);
}

void call_load(struct call *c, CUstream stream) {
  struct run *r = c->run = malloc(sizeof *r);
  EXPECT(r, "out of memory");
  *r = (struct run){*c, .seed = next_seed(c)};
  CUDA(cuMemHostAlloc((void **)&r->image, bytes_of(c), 0));
  write_image(r);
  CUDA(cuMemcpyHtoDAsync_v2(c->memory, r->image, bytes_of(c), stream));
}

static void *pointer(CUdeviceptr address) {
  return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* A buffer that this rank does not use is NULL, unless the call is in place. */
static ncclResult_t issue_with(const struct call *c, ncclRedOp_t op) {
  struct layout l = layout_of(c);
  void *in = l.inputs || c->in_place ? pointer(c->memory + offset_of(c, l.first_input)) : NULL;
  void *out = l.outputs || c->in_place ? pointer(c->memory + offset_of(c, l.first_output)) : NULL;
  ncclComm_t comm = c->team->comm;
  switch (c->kind) {
  case ALLREDUCE: return ncclAllReduce(in, out, c->count, c->type, op, comm, c->stream);
  case REDUCE_SCATTER: return ncclReduceScatter(in, out, c->count, c->type, op, comm, c->stream);
  case REDUCE: return ncclReduce(in, out, c->count, c->type, op, c->peer, comm, c->stream);
  case BROADCAST:
    return c->in_place && c->count % 2
               ? ncclBcast(out, c->count, c->type, c->peer, comm, c->stream)
               : ncclBroadcast(in, out, c->count, c->type, c->peer, comm, c->stream);
  case ALLGATHER: return ncclAllGather(in, out, c->count, c->type, comm, c->stream);
  case ALLTOALL: return ncclAlltoAll(in, out, c->count, c->type, comm, c->stream);
  case GATHER: return ncclGather(in, out, c->count, c->type, c->peer, comm, c->stream);
  case SCATTER: return ncclScatter(in, out, c->count, c->type, c->peer, comm, c->stream);
  case SEND: return ncclSend(in, c->count, c->type, c->peer, comm, c->stream);
  default: return ncclRecv(out, c->count, c->type, c->peer, comm, c->stream);
  }
}

/* As in PyTorch, neither the operation nor the host's factor outlives the call. */
ncclResult_t call_issue(const struct call *c) {
  if (!c->factor)
    return issue_with(c, c->op);
  static uint64_t factor;
  factor = factor_of(c, 0, c->team->rank);
  bool on_device = c->factor == DEVICE_FACTOR;
  ncclRedOp_t op;
  NCCL(ncclRedOpCreatePreMulSum(&op, on_device ? pointer(c->memory) : &factor, c->type,
                                on_device ? ncclScalarDevice : ncclScalarHostImmediate,
                                c->team->comm));
  factor = 0;
  ncclResult_t result = issue_with(c, op);
  NCCL(ncclRedOpDestroy(op, c->team->comm));
  return result;
}

void call_collect(struct call *c, CUstream stream, enum outcome outcome) {
  CUDA(cuMemcpyDtoHAsync_v2(c->run->image, c->memory, bytes_of(c), stream));
  c->run->outcome = outcome;
  c->run->next = collected;
  collected = c->run;
}

void call_free(struct call *c) {
  struct leftover *leftover = malloc(sizeof *leftover);
  EXPECT(leftover, "out of memory");
  *leftover = (struct leftover){c->memory, leftovers};
  leftovers = leftover;
}

int check_calls(void) {
  int spoiled = 0;
  CUDA(cuCtxSynchronize());
  for (struct run *r; (r = collected); free(r)) {
    collected = r->next;
    spoiled += check(r);
    CUDA(cuMemFreeHost(r->image));
  }
  for (struct leftover *l; (l = leftovers); free(l)) {
    leftovers = l->next;
    CUDA(cuMemFree_v2(l->memory));
  }
  return spoiled;
}
