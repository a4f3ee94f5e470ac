/* Makes each collective with each fault, on all ranks or on one, by MPI's profiling name and then
 * by its usual one. Both must give the same class of error, and if none, the same data.
 *
 * A rank whose call is refused while the others wait repeats it without the fault. */
#include "../../src/base/util.h"
#include "support/rank.h"

#include <mpi.h>
#include <string.h>

/* clang-format off */
enum function { BCAST, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, GATHER, GATHERV, SCATTER,
                SCATTERV, ALLREDUCE, REDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, FUNCTIONS };
enum fault { NONE, ALIASED, OWN_BLOCK_ALIASED, OVERLAPPING, NULL_SEND, NULL_RECV, SEND_IN_PLACE,
             RECV_IN_PLACE, NEGATIVE_SEND, NEGATIVE_RECV, HIGH_ROOT, NEGATIVE_ROOT, NULL_SEND_TYPE,
             NULL_RECV_TYPE, UNCOMMITTED_SEND, UNCOMMITTED_RECV, NULL_OP, UNFIT_OP, LONG_SEND,
             SHORT_SEND, LONG_RECV, EMPTY_NULL_TYPE, EMPTY_IN_PLACE, FAULTS };
/* clang-format on */
enum { RANKS = 3, ROOT = 1, LEAF = 2, EVERYONE = -1, BLOCK = 4, ROOM = 8 * RANKS * BLOCK };

struct arguments {
  void *in, *out;
  int m, n, ms[RANKS], ns[RANKS], places[RANKS], root;
  const int *send_counts;
  MPI_Datatype s, r;
  MPI_Op op;
};

static int rank;
static MPI_Datatype uncommitted;

#define CALLER(name, P)                                                               \
  static int name(enum function function, const struct arguments *a, MPI_Comm c) {    \
    void *in = a->in, *out = a->out;                                                  \
    const int *ms = a->send_counts, *ns = a->ns, *at = a->places, m = a->m, n = a->n; \
    MPI_Datatype s = a->s, r = a->r;                                                  \
    switch (function) {                                                               \
    case BCAST: return P##Bcast(out, n, r, a->root, c);                               \
    case ALLGATHER: return P##Allgather(in, m, s, out, n, r, c);                      \
    case ALLGATHERV: return P##Allgatherv(in, m, s, out, ns, at, r, c);               \
    case ALLTOALL: return P##Alltoall(in, m, s, out, n, r, c);                        \
    case ALLTOALLV: return P##Alltoallv(in, ms, at, s, out, ns, at, r, c);            \
    case GATHER: return P##Gather(in, m, s, out, n, r, a->root, c);                   \
    case GATHERV: return P##Gatherv(in, m, s, out, ns, at, r, a->root, c);            \
    case SCATTER: return P##Scatter(in, m, s, out, n, r, a->root, c);                 \
    case SCATTERV: return P##Scatterv(in, ms, at, s, out, n, r, a->root, c);          \
    case ALLREDUCE: return P##Allreduce(in, out, n, r, a->op, c);                     \
    case REDUCE: return P##Reduce(in, out, n, r, a->op, a->root, c);                  \
    case REDUCE_SCATTER: return P##Reduce_scatter(in, out, ns, r, a->op, c);          \
    default: return P##Reduce_scatter_block(in, out, n, r, a->op, c);                 \
    }                                                                                 \
  }
CALLER(call_mpi_itself, PMPI_)
CALLER(call_as_usual, MPI_)

static void break_buffers(struct arguments *a, enum function function, enum fault fault) {
  bool scatters = function == SCATTER || function == SCATTERV;
  if (fault == ALIASED)
    a->in = a->out;
  if (fault == OWN_BLOCK_ALIASED && scatters)
    a->out = (int *)a->in + rank * BLOCK;
  else if (fault == OWN_BLOCK_ALIASED)
    a->in = (int *)a->out + rank * BLOCK;
  if (fault == OVERLAPPING)
    a->in = (int *)a->out + 1;
  if (fault == NULL_SEND || fault == SEND_IN_PLACE)
    a->in = fault == NULL_SEND ? NULL : MPI_IN_PLACE;
  if (fault == NULL_RECV || fault == RECV_IN_PLACE)
    a->out = fault == NULL_RECV ? NULL : MPI_IN_PLACE;
}

/* Leaves the last rank nothing to send or receive, in a call whose blocks may differ. */
static void empty_last_block(struct arguments *a, enum function function, enum fault fault) {
  a->ms[LEAF] = a->ns[LEAF] = 0;
  if (rank != LEAF)
    return;
  a->m = a->n = 0;
  for (int i = 0; function == ALLTOALLV && i < RANKS; i++)
    a->ms[i] = a->ns[i] = 0;
  bool receives = function == SCATTERV || function == REDUCE_SCATTER;
  if (fault == EMPTY_NULL_TYPE)
    *(receives ? &a->r : &a->s) = MPI_DATATYPE_NULL;
  if (fault == EMPTY_IN_PLACE)
    *(function == GATHERV ? &a->in : &a->out) = MPI_IN_PLACE;
}

static void make_arguments(struct arguments *a, enum function function, enum fault fault,
                           int *memory) {
  *a = (struct arguments){memory,       memory + ROOM, BLOCK,        BLOCK,
                          .root = ROOT, .s = MPI_INT,  .r = MPI_INT, .op = MPI_SUM};
  break_buffers(a, function, fault);
  a->m = fault == NEGATIVE_SEND ? -1 : BLOCK + (fault == LONG_SEND) - (fault == SHORT_SEND);
  a->n = fault == NEGATIVE_RECV ? -1 : BLOCK + (fault == LONG_RECV);
  a->root = fault == HIGH_ROOT ? RANKS : fault == NEGATIVE_ROOT ? -9 : ROOT;
  a->s = fault == NULL_SEND_TYPE     ? MPI_DATATYPE_NULL
         : fault == UNCOMMITTED_SEND ? uncommitted
                                     : a->s;
  a->r = fault == NULL_RECV_TYPE     ? MPI_DATATYPE_NULL
         : fault == UNCOMMITTED_RECV ? uncommitted
                                     : a->r;
  a->op = fault == NULL_OP ? MPI_OP_NULL : fault == UNFIT_OP ? MPI_MINLOC : a->op;
  for (int i = 0; i < RANKS; i++) {
    a->ms[i] = a->m;
    a->ns[i] = a->n;
    a->places[i] = i * MAX(a->m, a->n);
  }
  a->send_counts = fault == ALIASED ? a->ns : a->ms;
}

struct trial {
  enum function function;
  enum fault fault;
  int victim;
};

struct outcome {
  int error_class, memory[2 * ROOM];
};

static bool is_empty(enum fault fault) { return fault >= EMPTY_NULL_TYPE; }

typedef int caller(enum function function, const struct arguments *a, MPI_Comm comm);

/* If so, the other ranks have heard nothing of the call, and still wait for it. */
static bool was_refused(enum function function, int error_class) {
#ifdef OPEN_MPI
  if (function == ALLTOALL || function == ALLTOALLV)
    return error_class != MPI_SUCCESS;
#endif
  (void)function;
  return error_class != MPI_SUCCESS && error_class != MPI_ERR_TRUNCATE &&
         error_class != MPI_ERR_OTHER;
}

static struct outcome attempt(struct trial t, caller *call) {
  struct outcome o;
  for (int i = 0; i < 2 * ROOM; i++)
    o.memory[i] = 1000 * rank + i;
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  bool is_victim = t.victim == EVERYONE || t.victim == rank;
  for (int turn = 0; turn == 0 || (turn == 1 && was_refused(t.function, o.error_class)); turn++) {
    enum fault fault = is_victim && turn == 0 ? t.fault : NONE;
    struct arguments a;
    make_arguments(&a, t.function, fault, o.memory);
    if (is_empty(t.fault))
      empty_last_block(&a, t.function, fault);
    int code = call(t.function, &a, comm);
    if (turn == 0)
      MPI_Error_class(code, &o.error_class);
    else
      EXPECT(code == MPI_SUCCESS, "the repeated call failed");
  }
  PMPI_Barrier(MPI_COMM_WORLD);
  MPI_Comm_free(&comm);
  return o;
}

/* In these MPI itself crashes or hangs, so it has no answer to compare with. */
static bool is_fatal(struct trial t) {
  bool reduces = t.function >= ALLREDUCE, gathers = t.function == GATHER || t.function == GATHERV;
  bool scatters = t.function == SCATTER || t.function == SCATTERV;
  if (t.fault == LONG_SEND)
    return scatters || t.function == ALLGATHER || t.function == ALLGATHERV;
  if (t.fault == LONG_RECV) /* a reduction has one count, so the ranks would differ */
    return reduces;
#ifdef OPEN_MPI
  (void)gathers;
  return t.fault == NULL_SEND || t.fault == NULL_RECV ||
         (t.fault == NEGATIVE_RECV && t.function == ALLGATHERV) ||
         (t.fault == NEGATIVE_SEND && t.function == SCATTER);
#else
  return (t.fault == OVERLAPPING && (gathers || reduces)) ||
         (t.fault == NEGATIVE_RECV && reduces) ||
         (t.fault == SEND_IN_PLACE && (gathers || t.function == REDUCE) && t.victim != ROOT) ||
         (t.fault == RECV_IN_PLACE && (t.function == BCAST || (scatters && t.victim != ROOT)));
#endif
}

static bool applies(struct trial t) {
  bool is_uneven = t.function == ALLGATHERV || t.function == ALLTOALLV || t.function == GATHERV ||
                   t.function == SCATTERV || t.function == REDUCE_SCATTER;
  bool has_root = t.function == BCAST || t.function == REDUCE ||
                  (t.function >= GATHER && t.function <= SCATTERV);
  if (t.victim == ROOT && !has_root)
    return false;
  if (t.fault == HIGH_ROOT || t.fault == NEGATIVE_ROOT)
    return has_root;
  if (t.fault == NULL_OP || t.fault == UNFIT_OP)
    return t.function >= ALLREDUCE;
  return is_empty(t.fault) ? is_uneven && t.victim == LEAF : !is_fatal(t);
}

static bool has_defined_data(struct trial t) {
  if (t.fault == LONG_RECV) /* MPICH fills the spare room from its scratch memory */
    return t.function != ALLGATHER && t.function != ALLGATHERV;
  return t.fault != ALIASED && t.fault != OWN_BLOCK_ALIASED && t.fault != OVERLAPPING;
}

static void compare(struct trial t) {
  struct outcome wanted = attempt(t, call_mpi_itself), got = attempt(t, call_as_usual);
  EXPECT(got.error_class == wanted.error_class,
         "function %d, fault %d on rank %d: rank %d has the error class %d, not %d", t.function,
         t.fault, t.victim, rank, got.error_class, wanted.error_class);
  EXPECT(got.error_class != MPI_SUCCESS || !has_defined_data(t) ||
             !memcmp(got.memory, wanted.memory, sizeof got.memory),
         "function %d, fault %d on rank %d: rank %d has other data", t.function, t.fault, t.victim,
         rank);
}

static void compare_operations(void) {
  const MPI_Op ops[] = {MPI_SUM,    MPI_PROD,   MPI_MIN,     MPI_MAX,  MPI_LAND,
                        MPI_LOR,    MPI_LXOR,   MPI_BAND,    MPI_BOR,  MPI_BXOR,
                        MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP};
  const MPI_Datatype types[] = {MPI_INT,  MPI_UNSIGNED, MPI_INTEGER, MPI_AINT, MPI_C_DOUBLE_COMPLEX,
                                MPI_BYTE, MPI_C_BOOL,   MPI_LOGICAL, MPI_2INT, MPI_PACKED,
                                MPI_WCHAR};
  static const long double in[2 * BLOCK];
  long double out[2 * BLOCK];
  for (size_t op = 0; op < sizeof ops / sizeof(MPI_Op); op++)
    for (size_t type = 0; type < sizeof types / sizeof(MPI_Datatype); type++) {
      int wanted, got;
      MPI_Error_class(PMPI_Allreduce(in, out, BLOCK, types[type], ops[op], MPI_COMM_WORLD),
                      &wanted);
      MPI_Error_class(MPI_Allreduce(in, out, BLOCK, types[type], ops[op], MPI_COMM_WORLD), &got);
      EXPECT(got == wanted, "operation %zu on type %zu gives %d, not %d", op, type, got, wanted);
    }
}

/* Ranks do not compare again a kind of call that has passed. So this one cannot reach MPI, but it
 * must neither hang nor succeed. */
static void repeat_with_a_fault(void) {
  int memory[2 * ROOM] = {0};
  struct arguments a;
  make_arguments(&a, ALLTOALL, NONE, memory);
  EXPECT(call_as_usual(ALLTOALL, &a, MPI_COMM_WORLD) == MPI_SUCCESS, "a valid call failed");
  a.m += rank == LEAF;
  int code = call_as_usual(ALLTOALL, &a, MPI_COMM_WORLD);
#ifdef OPEN_MPI
  if (rank == LEAF) /* which has refused it */
    code = MPI_Alltoall(a.in, a.m, a.s, a.out, a.m, a.r, MPI_COMM_WORLD);
#endif
  EXPECT(code != MPI_SUCCESS, "rank %d noticed nothing", rank);
}

int main(int argc, char **argv) {
  int ranks, trials = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  EXPECT(ranks == RANKS, "it needs %d ranks", RANKS);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Type_contiguous(1, MPI_INT, &uncommitted);
  static const int victims[] = {EVERYONE, ROOT, LEAF};
  for (enum function function = 0; function < FUNCTIONS; function++)
    for (enum fault fault = 0; fault < FAULTS; fault++)
      for (size_t victim = 0; victim < COUNT_OF(victims); victim++) {
        struct trial t = {function, fault, victims[victim]};
        if (applies(t))
          compare(t);
        trials += applies(t);
      }
  compare_operations();
  repeat_with_a_fault();
  if (rank == 0)
    printf("%d calls agree\n", trials);
  MPI_Type_free(&uncommitted);
  return MPI_Finalize();
}
