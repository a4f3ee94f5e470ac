#include "buffer.h"

#include "world.h"

#include <assert.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

enum { LEAST_TAG_LIMIT = 32767, BUNDLE = 1 << 30 };

/* How a type was made; and from what, if that was a copy or a repetition. */
static int origin_of(MPI_Datatype type, MPI_Datatype *part) {
  int combiner, repeats[1];
#if MPI_VERSION >= 4
  MPI_Count ints, addresses, counts, types, long_repeats[1];
  PMPI_Type_get_envelope_c(type, &ints, &addresses, &counts, &types, &combiner);
  if (part && (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_CONTIGUOUS))
    PMPI_Type_get_contents_c(type, ints, 0, counts, 1, repeats, NULL, long_repeats, part);
#else
  int ints, addresses, types;
  PMPI_Type_get_envelope(type, &ints, &addresses, &types, &combiner);
  if (part && (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_CONTIGUOUS))
    PMPI_Type_get_contents(type, ints, 0, 1, repeats, NULL, part);
#endif
  return combiner;
}

int type_origin(MPI_Datatype type) { return origin_of(type, NULL); }

/* A size that equals the extent proves too little: the pieces may be out of order. */
bool type_is_packed(MPI_Datatype type) {
  MPI_Datatype part = MPI_DATATYPE_NULL;
  if (origin_of(type, &part) == MPI_COMBINER_NAMED) {
    int size;
    PMPI_Type_size(type, &size);
    return size == type_extent(type);
  }
  if (part == MPI_DATATYPE_NULL)
    return false;
  bool packed = type_is_packed(part);
  int origin = type_origin(part);
  if (origin != MPI_COMBINER_NAMED && origin != MPI_COMBINER_F90_REAL &&
      origin != MPI_COMBINER_F90_COMPLEX && origin != MPI_COMBINER_F90_INTEGER)
    PMPI_Type_free(&part);
  return packed;
}

MPI_Aint type_extent(MPI_Datatype type) {
  MPI_Aint lower, extent;
  PMPI_Type_get_extent(type, &lower, &extent);
  return extent;
}

/* Turns a count that is past an int into one element of a new type, and says whether it did. */
static bool bundle(MPI_Count *count, MPI_Datatype *type) {
  if (*count <= INT_MAX)
    return false;
  int lengths[] = {(int)(*count / BUNDLE), (int)(*count % BUNDLE)};
  MPI_Aint places[] = {0, (MPI_Aint)(*count - lengths[1]) * type_extent(*type)};
  MPI_Datatype parts[] = {MPI_DATATYPE_NULL, *type};
  PMPI_Type_contiguous(BUNDLE, *type, &parts[0]);
  PMPI_Type_create_struct(2, lengths, places, parts, type);
  PMPI_Type_commit(type);
  PMPI_Type_free(&parts[0]);
  *count = 1;
  return true;
}

/* A message to ourselves, which unlike MPI_Pack has no limit of 2 GiB. */
int typed_copy(const void *from, MPI_Count from_count, MPI_Datatype from_type, void *to,
               MPI_Count to_count, MPI_Datatype to_type) {
  static atomic_uint copies;
  int tag = (int)(copies++ % LEAST_TAG_LIMIT); /* keeps threads apart */
  bool from_is_new = bundle(&from_count, &from_type), to_is_new = bundle(&to_count, &to_type);
  int code = PMPI_Sendrecv(from, (int)from_count, from_type, 0, tag, to, (int)to_count, to_type, 0,
                           tag, world.self, MPI_STATUS_IGNORE);
  if (from_is_new)
    PMPI_Type_free(&from_type);
  if (to_is_new)
    PMPI_Type_free(&to_type);
  return code;
}

static MPI_Count number_at(struct numbers numbers, int index) {
  _Static_assert(sizeof(MPI_Count) == sizeof(int64_t), "wide numbers have 64 bits");
  return numbers.width == sizeof(int) ? ((const int *)numbers.items)[index]
                                      : ((const int64_t *)numbers.items)[index];
}

MPI_Count block_count(const struct mpi_buffer *buffer, int block) {
  assert(!buffer->counts.width || block < buffer->blocks); /* the program's array ends there */
  return buffer->counts.width ? number_at(buffer->counts, block) : buffer->count;
}

size_t block_bytes(const struct mpi_buffer *buffer, int block) {
  return (size_t)block_count(buffer, block) * buffer->element_size;
}

char *block_start(const struct mpi_buffer *b, int block) {
  MPI_Count offset = b->offsets.width ? number_at(b->offsets, block) : block * b->count;
  /* The base may be MPI_BOTTOM, a null pointer, on which C allows no arithmetic. */
  uintptr_t address = (uintptr_t)b->base + (uintptr_t)(offset * type_extent(b->type));
  return (char *)address; /* NOLINT(performance-no-int-to-ptr) */
}

bool buffer_measure(struct mpi_buffer *b, int blocks, size_t *bytes) {
  if ((b->counts.width && !b->counts.items) || (b->offsets.width && !b->offsets.items))
    return false;
  b->blocks = blocks;
  size_t elements = 0;
  for (int block = 0; block < (b->counts.width ? blocks : 1); block++)
    if (block_count(b, block) < 0 ||
        __builtin_add_overflow(elements, block_count(b, block), &elements))
      return false;
  MPI_Count size = 0;
  if (elements > 0 &&
      (!b->type || b->type == MPI_DATATYPE_NULL || PMPI_Type_size_x(b->type, &size) != MPI_SUCCESS))
    return false;
  b->element_size = (size_t)size;
  return !__builtin_mul_overflow(elements, size, bytes) &&
         !__builtin_mul_overflow(*bytes, b->counts.width ? 1 : blocks, bytes);
}

/* A message to nobody gets all of MPI's checks. */
bool buffer_is_valid(const struct mpi_buffer *buffer) {
  const void *base = buffer->element_size > 0 ? buffer->base : buffer; /* else NULL will do */
  return buffer->base != MPI_IN_PLACE &&
         PMPI_Send(base, 1, buffer->type, MPI_PROC_NULL, 0, world.self) == MPI_SUCCESS;
}

size_t bytes_before(const struct mpi_buffer *buffer, int block) {
  size_t bytes = 0;
  while (block-- > 0)
    bytes += block_bytes(buffer, block);
  return bytes;
}

bool buffers_overlap(const struct mpi_buffer *a, const struct mpi_buffer *b) {
  uintptr_t x = (uintptr_t)a->base, y = (uintptr_t)b->base;
  return x < y + bytes_before(b, b->blocks) && y < x + bytes_before(a, a->blocks);
}

char *buffer_as_packed(const struct mpi_buffer *buffer) {
  MPI_Count next = 0;
  for (int block = 0; buffer->offsets.width && block < buffer->blocks; block++) {
    if (block_count(buffer, block) > 0 && number_at(buffer->offsets, block) != next)
      return NULL;
    next += block_count(buffer, block);
  }
  return type_is_packed(buffer->type) ? (char *)buffer->base : NULL;
}

int block_copy(const struct mpi_buffer *buffer, int block, enum packing way, char *packed) {
  MPI_Count bytes = (MPI_Count)block_bytes(buffer, block), count = block_count(buffer, block);
  if (bytes == 0)
    return MPI_SUCCESS;
  char *start = block_start(buffer, block);
  if (!type_is_packed(buffer->type))
    return way == PACK ? typed_copy(start, count, buffer->type, packed, bytes, MPI_PACKED)
                       : typed_copy(packed, bytes, MPI_PACKED, start, count, buffer->type);
  if (start != packed)
    memmove(way == PACK ? packed : start, way == PACK ? start : packed, bytes);
  return MPI_SUCCESS;
}

int buffer_copy(const struct mpi_buffer *buffer, enum packing way, char *packed) {
  int code = MPI_SUCCESS;
  for (int block = 0; block < buffer->blocks && code == MPI_SUCCESS; block++) {
    code = block_copy(buffer, block, way, packed);
    packed += block_bytes(buffer, block);
  }
  return code;
}
