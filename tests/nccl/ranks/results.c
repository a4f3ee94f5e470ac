/* Every call gives what the reference gives. */
#include "reference.h"
#include "scenarios.h"

enum { VARIANTS = ncclNumOps + 2 }; /* the operations, and a sum with either kind of factor */

static struct call variant_of(struct team *team, enum kind kind, ncclDataType_t type, int variant) {
  struct call call = plain_call(team, kind, 0, (int)draw_alike(team->size));
  call.type = type;
  call.op = variant < ncclNumOps ? variant : ncclSum;
  call.factor = variant < ncclNumOps ? NO_FACTOR : HOST_FACTOR + variant - ncclNumOps;
  return call;
}

/* The first forms cover both placements at a size that shows mistakes. */
static void run_forms(struct call call, int forms) {
  static const size_t counts[] = {131, 1, 0, 2049};
  int first_placement = (int)draw_alike(2);
  for (int form = 0; form < forms; form++) {
    call.count = counts[form / 2 % COUNT_OF(counts)];
    call.in_place = (first_placement + form) % 2;
    run(call);
  }
}

/* Every collective, type and operation, in `forms` of the 8 pairs of a size and a placement. One
 * type of each collective has all 8. */
void every_call(int forms) {
  struct team team = team_of_all();
  for (int kind = 0; kind < COLLECTIVES; kind++) {
    for (int type = 0; type < ncclNumTypes; type++)
      for (int variant = 0; variant < (kind < REDUCTIONS ? VARIANTS : 1); variant++)
        run_forms(variant_of(&team, kind, type, variant), forms);
    run_forms(variant_of(&team, kind, draw_alike(ncclNumTypes), ncclSum), 8);
    check_calls();
  }
  team_end(&team);
}

/* Three pieces or more, so that a slot is used twice. A piece holds 8 MiB of all blocks, in which
 * an 8-bit float takes four bytes. */
static size_t count_for_pieces(const struct call *call) {
  bool has_one_block = call->kind == ALLREDUCE || call->kind == REDUCE || call->kind == BROADCAST;
  int blocks = (has_one_block ? 1 : call->team->size) * (call->kind == ALLTOALL ? 2 : 1);
  bool is_widened = call->kind < (int)REDUCTIONS && call->type >= ncclFloat8e4m3;
  return (size_t)17 * MIB / blocks / (is_widened ? 4 : width_of(call->type)) | 1;
}

/* That many large collectives, of each kind in turn. Some ranks replay them from a graph. */
void large_calls(int calls) {
  struct team team = team_of_all();
  for (int i = 0; i < calls; i++) {
    enum kind kind = i % COLLECTIVES;
    ncclDataType_t type = draw_alike(ncclNumTypes);
    struct call call =
        variant_of(&team, kind, type, i % COLLECTIVES < REDUCTIONS ? (int)draw_alike(VARIANTS) : 0);
    call.count = count_for_pieces(&call);
    call.in_place = draw_alike(2);
    struct sequence s = {0};
    sequence_add(&s, call);
    if (draw_own(2)) {
      sequence_run(&s);
    } else {
      sequence_capture(&s);
      sequence_replay(&s, streams[1]);
      sequence_end(&s);
    }
    check_calls();
  }
  team_end(&team);
}

/* One graph, replayed that often, with new inputs and a new factor on the device each time. */
void replays(int times) {
  struct team team = team_of_all();
  struct call with_factor = plain_call(&team, REDUCE_SCATTER, 65, 0);
  with_factor.factor = DEVICE_FACTOR;
  struct sequence s = {0};
  sequence_add(&s, plain_call(&team, ALLREDUCE, 2048, 0));
  sequence_add(&s, with_factor);
  sequence_capture(&s);
  for (int i = 0; i < times; i++)
    sequence_replay(&s, streams[0]);
  sequence_end(&s);
  check_calls();
  team_end(&team);
}

/* Ranks 0 and 1 sum the first two values of each row, and the rest add zero. */
void special_8_bit_floats(NO_AMOUNT) {
  enum { ANY_NAN = 0x7f };
  static const struct {
    ncclDataType_t type;
    uint8_t values[2], sum;
  } table[] = {
      {ncclFloat8e4m3, {0x01, 0x07}, 0x08}, /* subnormal numbers make a normal one */
      {ncclFloat8e4m3, {0xfe, 0xfe}, 0xfe}, /* an overflow saturates */
      {ncclFloat8e4m3, {0xff, 0x38}, ANY_NAN}, {ncclFloat8e5m2, {0x7b, 0x7b}, 0x7b},
      {ncclFloat8e5m2, {0xfc, 0x3c}, 0xfc}, /* an infinity stays */
      {ncclFloat8e5m2, {0x7c, 0xfc}, ANY_NAN},
  };
  struct team team = team_of_all();
  void *memory;
  NCCL(ncclMemAlloc(&memory, 1));
  for (int i = 0; i < COUNT_OF(table); i++) {
    uint8_t value = job_rank < 2 ? table[i].values[job_rank] : 0;
    CUDA(cuMemcpyHtoD_v2((uintptr_t)memory, &value, 1));
    NCCL(ncclAllReduce(memory, memory, 1, table[i].type, ncclSum, team.comm, NULL));
    CUDA(cuMemcpyDtoH_v2(&value, (uintptr_t)memory, 1));
    EXPECT((table[i].sum == ANY_NAN ? value & 0x7f : value) == table[i].sum, "row %d gives 0x%02x",
           i, value);
  }
  NCCL(ncclMemFree(memory));
  team_end(&team);
}
