#include "schedule/call.h"

#include "base/ascii.h"
#include "base/error.h"
#include "base/util.h"

#include <assert.h>
#include <string.h>

enum call_part { ALL, ALL_AT_ROOT, OWN_BLOCK, PAIR_BLOCKS };

static const struct {
  const char *name;
  enum call_part input, output;
} meanings[COLLECTIVE_COUNT] = {
    [RONDO_ALLREDUCE] = {"allreduce", ALL, ALL},
    [RONDO_ALLGATHER] = {"allgather", OWN_BLOCK, ALL},
    [RONDO_REDUCE_SCATTER] = {"reduce-scatter", ALL, OWN_BLOCK},
    [RONDO_BROADCAST] = {"broadcast", ALL_AT_ROOT, ALL},
    [RONDO_REDUCE] = {"reduce", ALL, ALL_AT_ROOT},
    [RONDO_ALLTOALL] = {"alltoall", PAIR_BLOCKS, PAIR_BLOCKS},
    [RONDO_GATHER] = {"gather", OWN_BLOCK, ALL_AT_ROOT},
    [RONDO_SCATTER] = {"scatter", ALL_AT_ROOT, OWN_BLOCK},
    [RONDO_BARRIER] = {"barrier", ALL, ALL},
};

const char *rondo_collective_name(rondo_collective collective) {
  return (unsigned)collective < COLLECTIVE_COUNT ? meanings[collective].name : NULL;
}

static bool same_letters(const char *text, const char *name) {
  for (;; text++, name++) {
    text += strspn(text, "-_");
    name += strspn(name, "-");
    if (ascii_lower(*text) != *name || !*name)
      return !*text && !*name;
  }
}

rondo_status rondo_parse_collective(const char *text, rondo_collective *collective) {
  NEED(text, collective);
  for (int c = 0; c < COLLECTIVE_COUNT; c++)
    if (same_letters(text, meanings[c].name)) {
      *collective = c;
      return RONDO_OK;
    }
  return FAIL(RONDO_INVALID,
              "unknown collective '%s'; they are allreduce, allgather, reduce-scatter, broadcast, "
              "reduce, alltoall, gather, scatter and barrier",
              text);
}

bool collective_reduces(rondo_collective collective) { return meanings[collective].input == ALL; }

static bool involves(rondo_collective collective, enum call_part part) {
  return meanings[collective].input == part || meanings[collective].output == part;
}

bool collective_has_root(rondo_collective collective) { return involves(collective, ALL_AT_ROOT); }

bool collective_counts_blocks(rondo_collective collective) {
  return involves(collective, OWN_BLOCK) || involves(collective, PAIR_BLOCKS);
}

struct call call_on_buffer(rondo_collective collective, int ranks, int root, size_t elements,
                           size_t element_size) {
  if (collective == RONDO_BARRIER)
    elements = element_size = 1;
  return (struct call){.collective = collective,
                       .ranks = ranks,
                       .root = collective_has_root(collective) ? root : 0,
                       .elements = collective == RONDO_ALLTOALL ? elements * ranks : elements,
                       .element_size = element_size};
}

size_t call_buffer_bytes(const struct call *call) {
  if (call->collective != RONDO_ALLTOALL)
    return call_extent(call);
  size_t most = call_extent(call) / call->ranks;
  size_t ranks = call->ranks;
  for (size_t rank = 0; call->starts && rank < ranks; rank++) {
    size_t sent = call->starts[(rank + 1) * ranks] - call->starts[rank * ranks], received = 0;
    for (size_t block = rank; block < ranks * ranks; block += ranks)
      received += call->starts[block + 1] - call->starts[block];
    most = MAX(most, MAX(sent, received) * call->element_size);
  }
  return most;
}

size_t call_block_start(const struct call *call, int64_t block, int64_t blocks) {
  if (!call->starts)
    return scale(call->elements, block, blocks);
  if (blocks == call_blocks(call))
    return call->starts[block];
  assert(call_blocks(call) % blocks == 0);
  return call->starts[block * (call_blocks(call) / blocks)];
}

struct region call_block(const struct call *call, int64_t block, int64_t blocks) {
  return (struct region){call_block_start(call, block, blocks) * call->element_size,
                         call_block_start(call, block + 1, blocks) * call->element_size};
}

static struct region held(const struct call *call, enum call_part part, int rank) {
  if (part == OWN_BLOCK || part == PAIR_BLOCKS)
    return call_block(call, rank, call->ranks);
  return (struct region){0, part == ALL || rank == call->root ? call_extent(call) : 0};
}

struct region call_input(const struct call *call, int rank) {
  return held(call, meanings[call->collective].input, rank);
}

int call_output_count(const struct call *call) {
  return call->collective == RONDO_ALLTOALL ? call->ranks : 1;
}

struct region call_output(const struct call *call, int rank, int index) {
  int64_t ranks = call->ranks;
  if (call->collective == RONDO_ALLTOALL)
    return call_block(call, index * ranks + rank, ranks * ranks);
  return held(call, meanings[call->collective].output, rank);
}

size_t call_output_bytes(const struct call *call, int rank) {
  size_t bytes = 0;
  for (int index = 0; index < call_output_count(call); index++)
    bytes += region_bytes(call_output(call, rank, index));
  return bytes;
}

/* The last block that starts at or before the element. */
static int64_t block_of(const struct call *call, size_t element) {
  if (!call->starts)
    return (int64_t)((((unsigned __int128)element + 1) * call_blocks(call) - 1) / call->elements);
  int64_t block = 0;
  for (int64_t span = call_blocks(call); span > 1; span -= span / 2)
    if (call->starts[block + span / 2] <= element)
      block += span / 2;
  return block;
}

struct rank_span call_receivers(const struct call *call, size_t offset) {
  enum call_part output = meanings[call->collective].output;
  if (output == ALL)
    return (struct rank_span){0, call->ranks};
  if (output == ALL_AT_ROOT)
    return (struct rank_span){call->root, 1};
  return (struct rank_span){(int)(block_of(call, offset / call->element_size) % call->ranks), 1};
}
