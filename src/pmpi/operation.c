#include "operation.h"

#include "buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { BATCH_BYTES = 64 << 10, LARGEST_RECORD = 1 << 20 };

/* The standard's groups of types, under "Predefined Reduction Operations". */
enum type_class {
  SIGNED = 1,
  UNSIGNED = 2,
  OTHER_INTEGER = 4, /* Fortran's, and those of addresses, offsets and counts */
  FLOATING = 8,
  COMPLEX = 16,
  LOGICAL = 32,
  BYTE = 64,
  PAIR = 128,
  C_INTEGER = SIGNED | UNSIGNED,
  INTEGER = C_INTEGER | OTHER_INTEGER,
};

/* clang-format off */
static const struct {
  MPI_Datatype type;
  enum type_class kind;
} types[] = {
    {MPI_DOUBLE, FLOATING}, {MPI_FLOAT, FLOATING}, {MPI_LONG_DOUBLE, FLOATING},
    {MPI_REAL, FLOATING}, {MPI_DOUBLE_PRECISION, FLOATING},
    {MPI_INT, SIGNED}, {MPI_LONG, SIGNED}, {MPI_LONG_LONG, SIGNED}, {MPI_SHORT, SIGNED},
    {MPI_SIGNED_CHAR, SIGNED},
    {MPI_INT8_T, SIGNED}, {MPI_INT16_T, SIGNED}, {MPI_INT32_T, SIGNED}, {MPI_INT64_T, SIGNED},
    {MPI_UNSIGNED, UNSIGNED}, {MPI_UNSIGNED_LONG, UNSIGNED}, {MPI_UNSIGNED_LONG_LONG, UNSIGNED},
    {MPI_UNSIGNED_SHORT, UNSIGNED}, {MPI_UNSIGNED_CHAR, UNSIGNED},
    {MPI_UINT8_T, UNSIGNED}, {MPI_UINT16_T, UNSIGNED}, {MPI_UINT32_T, UNSIGNED},
    {MPI_UINT64_T, UNSIGNED},
    {MPI_INTEGER, OTHER_INTEGER}, {MPI_AINT, OTHER_INTEGER}, {MPI_OFFSET, OTHER_INTEGER},
    {MPI_COUNT, OTHER_INTEGER},
    {MPI_C_FLOAT_COMPLEX, COMPLEX}, {MPI_C_DOUBLE_COMPLEX, COMPLEX},
    {MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX}, {MPI_CXX_FLOAT_COMPLEX, COMPLEX},
    {MPI_CXX_DOUBLE_COMPLEX, COMPLEX}, {MPI_COMPLEX, COMPLEX}, {MPI_DOUBLE_COMPLEX, COMPLEX},
    {MPI_C_BOOL, LOGICAL}, {MPI_CXX_BOOL, LOGICAL}, {MPI_LOGICAL, LOGICAL},
    {MPI_BYTE, BYTE},
    {MPI_FLOAT_INT, PAIR}, {MPI_DOUBLE_INT, PAIR}, {MPI_LONG_DOUBLE_INT, PAIR},
    {MPI_SHORT_INT, PAIR}, {MPI_2INT, PAIR}, {MPI_LONG_INT, PAIR},
#ifdef MPI_REAL8 /* an MPI that was built without Fortran may lack these */
    {MPI_REAL4, FLOATING}, {MPI_REAL8, FLOATING}, {MPI_COMPLEX8, COMPLEX}, {MPI_COMPLEX16, COMPLEX},
    {MPI_INTEGER1, OTHER_INTEGER}, {MPI_INTEGER2, OTHER_INTEGER}, {MPI_INTEGER4, OTHER_INTEGER},
    {MPI_INTEGER8, OTHER_INTEGER},
#endif
    {MPI_2REAL, PAIR}, {MPI_2DOUBLE_PRECISION, PAIR}, {MPI_2INTEGER, PAIR},
};
/* clang-format on */

static const struct predefined {
  MPI_Op op;
  unsigned kinds; /* that it is defined for */
  rondo_op ours;  /* for integers, floats and doubles */
} operations[] = {
    {MPI_SUM, INTEGER | FLOATING | COMPLEX, RONDO_SUM},
    {MPI_PROD, INTEGER | FLOATING | COMPLEX, RONDO_PRODUCT},
    {MPI_MIN, INTEGER | FLOATING, RONDO_MIN},
    {MPI_MAX, INTEGER | FLOATING, RONDO_MAX},
    {MPI_LAND, C_INTEGER | LOGICAL, RONDO_LAND},
    {MPI_LOR, C_INTEGER | LOGICAL, RONDO_LOR},
    {MPI_LXOR, C_INTEGER | LOGICAL, RONDO_LXOR},
    {MPI_BAND, INTEGER | BYTE, RONDO_BAND},
    {MPI_BOR, INTEGER | BYTE, RONDO_BOR},
    {MPI_BXOR, INTEGER | BYTE, RONDO_BXOR},
    {MPI_MINLOC, .kinds = PAIR},
    {MPI_MAXLOC, .kinds = PAIR},
    {MPI_REPLACE, .kinds = 0},
    {MPI_NO_OP, .kinds = 0},
};

static unsigned kind_of(MPI_Datatype type) {
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    if (types[i].type == type)
      return types[i].kind;
  int origin = type && type != MPI_DATATYPE_NULL ? type_origin(type) : MPI_COMBINER_NAMED;
  if (origin == MPI_COMBINER_F90_INTEGER)
    return OTHER_INTEGER;
  if (origin == MPI_COMBINER_F90_REAL)
    return FLOATING;
  return origin == MPI_COMBINER_F90_COMPLEX ? COMPLEX : 0;
}

static const struct predefined *find_predefined(MPI_Op op) {
  for (size_t i = 0; i < sizeof operations / sizeof *operations; i++)
    if (operations[i].op == op)
      return &operations[i];
  return NULL;
}

/* The least of 0.0 and -0.0 depends on the order too. */
bool operation_is_exact(MPI_Op op, MPI_Datatype type) {
  if (!find_predefined(op))
    return false;
  unsigned kind = kind_of(type);
  if (kind == PAIR)
    return type == MPI_2INT || type == MPI_SHORT_INT || type == MPI_LONG_INT ||
           type == MPI_2INTEGER;
  return kind != FLOATING && kind != COMPLEX;
}

enum reason operation_check(MPI_Op op, MPI_Datatype type) {
  const struct predefined *predefined = find_predefined(op);
  if (predefined)
    return predefined->kinds & kind_of(type) ? NO_REASON : OTHER_OPERATION;
  int commutes;
  if (!op || op == MPI_OP_NULL || PMPI_Op_commutative(op, &commutes) != MPI_SUCCESS)
    return BAD_ARGUMENT;
  return commutes ? NO_REASON : NOT_COMMUTATIVE;
}

static bool find_type(unsigned kind, size_t size, rondo_type *type) {
  static const struct {
    rondo_type type;
    unsigned kinds;
  } ours[] = {{RONDO_F32, FLOATING},
              {RONDO_F64, FLOATING},
              {RONDO_U8, UNSIGNED | BYTE},
              {RONDO_U16, UNSIGNED},
              {RONDO_U32, UNSIGNED},
              {RONDO_U64, UNSIGNED},
              {RONDO_I8, SIGNED | OTHER_INTEGER},
              {RONDO_I16, SIGNED | OTHER_INTEGER},
              {RONDO_I32, SIGNED | OTHER_INTEGER},
              {RONDO_I64, SIGNED | OTHER_INTEGER}};
  for (size_t i = 0; i < sizeof ours / sizeof *ours; i++)
    if ((ours[i].kinds & kind) && rondo_type_size(ours[i].type) == size) {
      *type = ours[i].type;
      return true;
    }
  return false;
}

static size_t batch_size(const struct operation *o) { return MAX(1, BATCH_BYTES / o->extent); }

/* MPI overwrites its right operand. Swapping the two would save a copy, but could leave ranks with
 * different bits, as the least of 0.0 and -0.0 shows. */
static void reduce_by_mpi(const void *left, const void *right, void *result, size_t count,
                          void *context) {
  struct operation *o = context;
  for (size_t done = 0; done < count; done += batch_size(o)) {
    size_t batch = MIN(count - done, batch_size(o)), at = done * o->extent;
    char *target = (char *)result + at, *work = result == left ? o->spare : target;
    if (work != (const char *)right + at)
      memcpy(work, (const char *)right + at, batch * o->extent);
    call_check_mpi(o->call, PMPI_Reduce_local((const char *)left + at, work, (int)batch,
                                              o->call->send.type, o->call->op));
    if (work != target)
      memcpy(target, work, batch * o->extent);
  }
}

/* With an operation of the program's, each rank may lay its elements out in its own way. */
static bool all_have_plain_records(struct mpi_call *c) {
  size_t size = c->send.element_size;
  int record = size <= LARGEST_RECORD && type_is_packed(c->send.type) ? (int)size : 0;
  int least[] = {record, -record};
  return PMPI_Allreduce(MPI_IN_PLACE, least, 2, MPI_INT, MPI_MIN, c->comm) == MPI_SUCCESS &&
         least[0] > 0 && least[0] == -least[1];
}

enum reason operation_open(struct mpi_call *call, struct operation *o) {
  const struct predefined *predefined = find_predefined(call->op);
  if (!predefined && !all_have_plain_records(call))
    return AWKWARD_RECORDS;
  *o = (struct operation){.extent = type_extent(call->send.type), .scale = 1, .call = call};
  if (predefined && find_type(kind_of(call->send.type), o->extent, &o->type)) {
    o->op = predefined->ours;
    return NO_REASON;
  }
  /* Complex numbers add up as their parts do. */
  if (call->op == MPI_SUM && kind_of(call->send.type) == COMPLEX &&
      find_type(FLOATING, o->extent / 2, &o->type)) {
    o->op = RONDO_SUM;
    o->scale = 2;
    return NO_REASON;
  }
  o->type = RONDO_U8;
  o->scale = o->extent;
  o->spare = call_allocate(call, batch_size(o) * o->extent);
  call_check(call, rondo_op_create(call->rondo, reduce_by_mpi, o, o->extent, &o->op));
  return NO_REASON;
}

void operation_close(struct operation *operation) {
  if (operation->op >= RONDO_FIRST_USER_OP)
    rondo_op_free(operation->call->rondo, operation->op);
  free(operation->spare);
}
