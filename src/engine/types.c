/* The names and sizes of the built-in types and operations. */
#include "engine/reduce.h"

static const struct {
  const char *name;
  size_t size;
} types[TYPE_COUNT] = {{"u8", 1},  {"i8", 1},  {"u16", 2}, {"i16", 2},  {"u32", 4}, {"i32", 4},
                       {"u64", 8}, {"i64", 8}, {"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8}};

static const char *const op_names[RONDO_AVERAGE + 1] = {
    "sum", "product", "min", "max", "land", "lor", "lxor", "band", "bor", "bxor", "average"};

const char *rondo_type_name(rondo_type type) {
  return (unsigned)type < TYPE_COUNT ? types[type].name : NULL;
}
size_t rondo_type_size(rondo_type type) {
  return (unsigned)type < TYPE_COUNT ? types[type].size : 0;
}
const char *rondo_op_name(rondo_op op) {
  return (unsigned)op <= RONDO_AVERAGE ? op_names[op] : NULL;
}
