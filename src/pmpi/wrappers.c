/* Where the front sends the collectives: each is offered to rondo, and otherwise goes to MPI. */
#include "stats.h"
#include "world.h"

#define NUMBERS(array) \
  { array, sizeof *(array) }
#define EVEN(base, type, n) \
  { base, type, .count = (n) }
#define UNEVEN(base, type, ns, places) \
  { base, type, .counts = NUMBERS(ns), .offsets = NUMBERS(places) }

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments bring their own */
#define WRAPPER(name, parameters, arguments, ...) \
  static int own_##name parameters {              \
    if (!world.looks_at_calls)                    \
      return PMPI_##name arguments;               \
    struct mpi_call call = {__VA_ARGS__};         \
    if (!call_handle(&call))                      \
      call.code = PMPI_##name arguments;          \
    if (stats_are_kept)                           \
      stats_count(&call);                         \
    return call.code;                             \
  }

/* The send buffer has m elements of type s, and the receive buffer n of type r. */
/* clang-format off */
#define COLLECTIVES(suffix, count_t, offset_t)                                                     \
  WRAPPER(Bcast##suffix, (void *out, count_t n, MPI_Datatype r, int root, MPI_Comm comm),          \
          (out, n, r, root, comm),                                                                 \
          BCAST, comm, .recv = EVEN(out, r, n), .root = root)                                      \
                                                                                                   \
  WRAPPER(Allgather##suffix, (const void *in, count_t m, MPI_Datatype s, void *out, count_t n,     \
                              MPI_Datatype r, MPI_Comm comm),                                      \
          (in, m, s, out, n, r, comm),                                                             \
          ALLGATHER, comm, .send = EVEN(in, s, m), .recv = EVEN(out, r, n))                        \
                                                                                                   \
  WRAPPER(Allgatherv##suffix, (const void *in, count_t m, MPI_Datatype s, void *out,               \
                               const count_t ns[], const offset_t to[], MPI_Datatype r,            \
                               MPI_Comm comm),                                                     \
          (in, m, s, out, ns, to, r, comm),                                                        \
          ALLGATHERV, comm, .send = EVEN(in, s, m), .recv = UNEVEN(out, r, ns, to))                \
                                                                                                   \
  WRAPPER(Alltoall##suffix, (const void *in, count_t m, MPI_Datatype s, void *out, count_t n,      \
                             MPI_Datatype r, MPI_Comm comm),                                       \
          (in, m, s, out, n, r, comm),                                                             \
          ALLTOALL, comm, .send = EVEN(in, s, m), .recv = EVEN(out, r, n))                         \
                                                                                                   \
  WRAPPER(Alltoallv##suffix, (const void *in, const count_t ms[], const offset_t from[],           \
                              MPI_Datatype s, void *out, const count_t ns[], const offset_t to[],  \
                              MPI_Datatype r, MPI_Comm comm),                                      \
          (in, ms, from, s, out, ns, to, r, comm),                                                 \
          ALLTOALLV, comm, .send = UNEVEN(in, s, ms, from), .recv = UNEVEN(out, r, ns, to))        \
                                                                                                   \
  WRAPPER(Gather##suffix, (const void *in, count_t m, MPI_Datatype s, void *out, count_t n,        \
                           MPI_Datatype r, int root, MPI_Comm comm),                               \
          (in, m, s, out, n, r, root, comm),                                                       \
          GATHER, comm, .send = EVEN(in, s, m), .recv = EVEN(out, r, n), .root = root)             \
                                                                                                   \
  WRAPPER(Gatherv##suffix, (const void *in, count_t m, MPI_Datatype s, void *out,                  \
                            const count_t ns[], const offset_t to[], MPI_Datatype r, int root,     \
                            MPI_Comm comm),                                                        \
          (in, m, s, out, ns, to, r, root, comm),                                                  \
          GATHERV, comm, .send = EVEN(in, s, m), .recv = UNEVEN(out, r, ns, to), .root = root)     \
                                                                                                   \
  WRAPPER(Scatter##suffix, (const void *in, count_t m, MPI_Datatype s, void *out, count_t n,       \
                            MPI_Datatype r, int root, MPI_Comm comm),                              \
          (in, m, s, out, n, r, root, comm),                                                       \
          SCATTER, comm, .send = EVEN(in, s, m), .recv = EVEN(out, r, n), .root = root)            \
                                                                                                   \
  WRAPPER(Scatterv##suffix, (const void *in, const count_t ms[], const offset_t from[],            \
                             MPI_Datatype s, void *out, count_t n, MPI_Datatype r, int root,       \
                             MPI_Comm comm),                                                       \
          (in, ms, from, s, out, n, r, root, comm),                                                \
          SCATTERV, comm, .send = UNEVEN(in, s, ms, from), .recv = EVEN(out, r, n), .root = root)  \
                                                                                                   \
  WRAPPER(Allreduce##suffix, (const void *in, void *out, count_t n, MPI_Datatype r, MPI_Op op,     \
                              MPI_Comm comm),                                                      \
          (in, out, n, r, op, comm),                                                               \
          ALLREDUCE, comm, .send = EVEN(in, r, n), .recv = EVEN(out, r, n), .op = op)              \
                                                                                                   \
  WRAPPER(Reduce##suffix, (const void *in, void *out, count_t n, MPI_Datatype r, MPI_Op op,        \
                           int root, MPI_Comm comm),                                               \
          (in, out, n, r, op, root, comm),                                                         \
          REDUCE, comm, .send = EVEN(in, r, n), .recv = EVEN(out, r, n), .op = op, .root = root)   \
                                                                                                   \
  WRAPPER(Reduce_scatter##suffix, (const void *in, void *out, const count_t ns[], MPI_Datatype r,  \
                                   MPI_Op op, MPI_Comm comm),                                      \
          (in, out, ns, r, op, comm),                                                              \
          REDUCE_SCATTER, comm, .send = {in, r, .counts = NUMBERS(ns)}, .recv = EVEN(out, r, 0),   \
          .op = op)                                                                                \
                                                                                                   \
  WRAPPER(Reduce_scatter_block##suffix, (const void *in, void *out, count_t n, MPI_Datatype r,     \
                                         MPI_Op op, MPI_Comm comm),                                \
          (in, out, n, r, op, comm),                                                               \
          REDUCE_SCATTER_BLOCK, comm, .send = EVEN(in, r, n), .recv = EVEN(out, r, n), .op = op)

COLLECTIVES(, int, int)
#if MPI_VERSION >= 4
COLLECTIVES(_c, MPI_Count, MPI_Aint)
#endif
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

static any_function *wrapper_of(enum mpi_entry entry) {
  static any_function *const collectives[ENTRY_COUNT] = {
#define FUNCTION(name, arguments) [ENTRY_##name] = (any_function *)own_##name,
#include "functions.def"
  };
  if (collectives[entry])
    return collectives[entry];
  return stats_are_kept ? watched_functions[entry].wrapper : NULL;
}

__attribute__((visibility("default")))
const struct core rondo_pmpi_core = {RONDO_PMPI_BUILD, world_start, wrapper_of};
