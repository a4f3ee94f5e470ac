/* Wrappers that only count and time a call. */
#include "stats.h"

#include "arguments.h"

/* Where a call's size is among its arguments. */
struct sizing {
  enum { IS_UNKNOWN, IS_ONE_BLOCK, IS_EVEN, IS_UNEVEN, IS_TYPED } form;
  int count, type, comm;
};

#define NO_BYTES IS_UNKNOWN, 0, 0, 0
#define ONE_BLOCK(count, type) IS_ONE_BLOCK, count, type, 0
#define EVEN_BLOCKS(count, type, comm) IS_EVEN, count, type, comm
#define UNEVEN_BLOCKS(counts, type, comm) IS_UNEVEN, counts, type, comm
#define TYPED_BLOCKS(counts, types, comm) IS_TYPED, counts, types, comm

static uint64_t bytes_of(int count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count > 0 && type != MPI_DATATYPE_NULL)
    PMPI_Type_size_x(type, &size);
  return (uint64_t)count * (uint64_t)size;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): the words are the program's pointers and handles */
static uint64_t measure(struct sizing s, const uintptr_t *words) {
  if (s.form == IS_UNKNOWN)
    return 0;
  if (s.form == IS_ONE_BLOCK)
    return bytes_of((int)words[s.count], (MPI_Datatype)words[s.type]);
  int ranks, inter;
  PMPI_Comm_test_inter((MPI_Comm)words[s.comm], &inter);
  if (inter)
    return 0;
  PMPI_Comm_size((MPI_Comm)words[s.comm], &ranks);
  uint64_t bytes = 0;
  for (int rank = 0; rank < ranks; rank++) {
    int count = s.form == IS_EVEN ? (int)words[s.count] : ((const int *)words[s.count])[rank];
    bytes += bytes_of(count, s.form == IS_TYPED ? ((const MPI_Datatype *)words[s.type])[rank]
                                                : (MPI_Datatype)words[s.type]);
  }
  return bytes;
}
/* NOLINTEND(performance-no-int-to-ptr) */

/* The size is read once MPI has accepted the arguments. */
#define WATCHED(name, arguments, kind, size)                                               \
  static int watch_##name(ARGUMENTS_##arguments(uintptr_t)) {                              \
    any_function *volatile function = (any_function *)PMPI_##name; /* of any type, then */ \
    uint64_t began = stats_clock();                                                        \
    int code = ((__typeof__(watch_##name) *)function)(ARGUMENTS_##arguments());            \
    const uintptr_t words[] = {ARGUMENTS_##arguments()};                                   \
    stats_count_watched(ENTRY_##name, began,                                               \
                        code == MPI_SUCCESS ? measure((struct sizing){size}, words) : 0);  \
    return code;                                                                           \
  }
#include "watched.def"

const struct watched watched_functions[ENTRY_COUNT] = {
#define WATCHED(name, arguments, kind, size) \
  [ENTRY_##name] = {"MPI_" #name, kind, (any_function *)watch_##name},
#include "watched.def"
};
