/* Makes each random call twice on equal memory, by MPI's name and by its profiling name, and wants
 * the same bytes afterwards, gaps included. Usage: mpi-differential SEED COMMUNICATORS CALLS
 *
 * One stream of chance is shared by all ranks. Another is each rank's own, for what MPI lets
 * differ: datatypes, displacements, and the large-count form. */
#include "drawn_types.h"
#include "support/rank.h"

#include <stdlib.h>

/* clang-format off */
enum { BCAST, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, GATHER, GATHERV, SCATTER, SCATTERV,
       ALLREDUCE, REDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, KINDS };
/* clang-format on */
enum { MOST_RANKS = 16, MARGIN = 64, GAP_BYTE = 0x5a };

struct trial {
  MPI_Comm comm;
  int kind, rank, ranks, root;
  bool in_place, large_count;
  MPI_Datatype send_type, recv_type;
  int send_count, recv_count, counts[MOST_RANKS], places[MOST_RANKS];
  int send_counts[MOST_RANKS], send_places[MOST_RANKS];
  MPI_Op op;
  bool owns_types, owns_op;
  size_t half;    /* of the memory: the send buffer, and then the receive buffer, with margins */
  size_t defined; /* bytes at its start */
  char *memory;
};

static struct random shared, own;

static int draw_count(int most) {
  static const int scales[] = {1, 4, 40, 40, 400, 400, 4000, 20000};
  int scale = scales[random_below(&shared, COUNT_OF(scales))];
  return (int)random_below(&shared, MIN(most, scale)) + (scale > 4);
}

static void allocate(struct trial *t, size_t bytes) {
  t->half = (bytes / MARGIN + 3) * MARGIN;
  t->defined = 2 * t->half;
  t->memory = malloc(2 * t->half);
  EXPECT(t->memory, "out of memory");
  memset(t->memory, GAP_BYTE, 2 * t->half);
}

static void fill_randomly(struct trial *t) {
  for (size_t i = 0; i < 2 * t->half; i += sizeof(uint64_t))
    memcpy(t->memory + i, &(uint64_t){random_next(&own)}, sizeof(uint64_t));
}

/* Returns the elements that the blocks span. */
static int place_blocks(const int *counts, int *places, int ranks) {
  bool tidy = random_below(&own, 2);
  int end = 0;
  for (int i = 0; i < ranks; i++) {
    int rank = tidy ? i : ranks - 1 - i;
    places[rank] = end + !tidy;
    end = places[rank] + counts[rank];
  }
  return end;
}

/* The groups of ints that one rank sends to another. In place, it gets as many back. */
static int share_of(const struct trial *t, uint64_t seed, int groups, int from, int to) {
  bool is_uneven = t->kind == ALLGATHERV || t->kind == GATHERV || t->kind == SCATTERV;
  if (!is_uneven && t->kind != ALLTOALLV)
    return groups;
  int pair = t->in_place ? MIN(from, to) * MOST_RANKS + MAX(from, to) : from * MOST_RANKS + to;
  struct random chance = {fingerprint(seed, is_uneven ? from : pair)};
  return random_below(&chance, 4) ? (int)random_below(&chance, 2 * groups + 1) : 0;
}

/* A scatter is a gather backwards: it sends from the receive buffer. */
static void draw_move(struct trial *t) {
  int send_ints, recv_ints, groups = draw_count(4000 / t->ranks);
  uint64_t seed = random_next(&shared);
  t->send_type = draw_layout(&own, &send_ints);
  t->recv_type = draw_layout(&own, &recv_ints);
  t->owns_types = true;
  t->recv_count = groups * INTS_A_GROUP / recv_ints;
  for (int rank = 0; rank < t->ranks; rank++) {
    t->counts[rank] = share_of(t, seed, groups, rank, t->rank) * INTS_A_GROUP / recv_ints;
    t->send_counts[rank] = share_of(t, seed, groups, t->rank, rank) * INTS_A_GROUP / send_ints;
  }
  t->send_count = t->send_counts[0];
  size_t received = (size_t)place_blocks(t->counts, t->places, t->ranks) * recv_ints;
  size_t sent = (size_t)place_blocks(t->send_counts, t->send_places, t->ranks) * send_ints;
  t->in_place &= t->kind < GATHER || t->rank == t->root;
  allocate(t, MAX(sent, received) * WIDEST_SPREAD * sizeof(int));
  fill_randomly(t);
}

static void draw_user_op(struct trial *t) {
  bool commutes = random_below(&shared, 3);
  MPI_Op_create(commutes ? add_and_mix : compose_lines, commutes, &t->op);
  if (random_below(&shared, 3) || random_below(&own, 2))
    MPI_Type_contiguous(2, MPI_UNSIGNED, &t->recv_type);
  else
    MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &t->recv_type);
  MPI_Type_commit(&t->recv_type);
  t->owns_types = t->owns_op = true;
}

static void draw_reduction(struct trial *t) {
  const struct element_type *element = NULL;
  if (random_below(&shared, 5)) {
    element = &element_types[random_below(&shared, COUNT_OF(element_types))];
    t->recv_type = element->type;
    t->op = draw_op(&shared, element->ops);
  } else {
    draw_user_op(t);
  }
  bool scatters = t->kind >= REDUCE_SCATTER, lopsided = random_below(&shared, 4) == 0;
  int count = t->recv_count = draw_count(20000 / (scatters ? t->ranks : 1)), total = 0;
  for (int rank = 0; rank < (scatters ? t->ranks : 1); rank++)
    total += t->counts[rank] = t->kind != REDUCE_SCATTER ? count
                               : lopsided                ? count * (int)random_below(&shared, 2)
                                                         : count + (int)random_below(&shared, 3);
  MPI_Aint lower, extent;
  MPI_Type_get_extent(t->recv_type, &lower, &extent);
  allocate(t, total * extent);
  for (int i = 0; element && i < 2 * total; i++)
    element->fill(t->memory + i % 2 * t->half + MARGIN + i / 2 * extent,
                  (int)random_below(&own, 3) - 1, (int)random_below(&own, 9));
  for (size_t i = 0; !element && i < 2 * (size_t)total; i++) {
    unsigned *record = (unsigned *)(t->memory + i % 2 * t->half + MARGIN + i / 2 * extent);
    record[0] = (unsigned)random_next(&own);
    record[extent / sizeof *record - 1] = (unsigned)random_next(&own);
  }
  t->in_place &= t->kind != REDUCE || t->rank == t->root;
  if (t->in_place && scatters)
    t->defined = t->half + MARGIN + t->counts[t->rank] * extent;
}

#define CALLER(name, prefix, suffix, count_t, offset_t)                                         \
  static int name(const struct trial *t, char *memory) {                                        \
    void *in = t->in_place ? MPI_IN_PLACE : memory + MARGIN;                                    \
    bool is_rooted = t->kind == REDUCE || (t->kind >= GATHER && t->kind <= SCATTERV);           \
    void *out = is_rooted && t->rank != t->root ? NULL : memory + t->half + MARGIN;             \
    MPI_Datatype sent = t->in_place ? MPI_DATATYPE_NULL : t->send_type, type = t->recv_type;    \
    count_t ms[MOST_RANKS], ns[MOST_RANKS], m = t->in_place ? 0 : t->send_count,                \
                                            n = t->recv_count;                                  \
    offset_t from[MOST_RANKS], to[MOST_RANKS];                                                  \
    for (int rank = 0; rank < MOST_RANKS; rank++) {                                             \
      ms[rank] = t->send_counts[rank];                                                          \
      ns[rank] = t->counts[rank];                                                               \
      from[rank] = t->send_places[rank];                                                        \
      to[rank] = t->places[rank];                                                               \
    }                                                                                           \
    MPI_Comm c = t->comm;                                                                       \
    switch (t->kind) {                                                                          \
    case BCAST: return prefix##Bcast##suffix(out, n, type, t->root, c);                         \
    case ALLGATHER: return prefix##Allgather##suffix(in, m, sent, out, n, type, c);             \
    case ALLGATHERV: return prefix##Allgatherv##suffix(in, m, sent, out, ns, to, type, c);      \
    case ALLTOALL: return prefix##Alltoall##suffix(in, m, sent, out, n, type, c);               \
    case ALLTOALLV: return prefix##Alltoallv##suffix(in, ms, from, sent, out, ns, to, type, c); \
    case GATHER: return prefix##Gather##suffix(in, m, sent, out, n, type, t->root, c);          \
    case GATHERV: return prefix##Gatherv##suffix(in, m, sent, out, ns, to, type, t->root, c);   \
    case SCATTER: return prefix##Scatter##suffix(out, n, type, in, m, sent, t->root, c);        \
    case SCATTERV: return prefix##Scatterv##suffix(out, ns, to, type, in, m, sent, t->root, c); \
    case ALLREDUCE: return prefix##Allreduce##suffix(in, out, n, type, t->op, c);               \
    case REDUCE: return prefix##Reduce##suffix(in, out, n, type, t->op, t->root, c);            \
    case REDUCE_SCATTER: return prefix##Reduce_scatter##suffix(in, out, ns, type, t->op, c);    \
    default: return prefix##Reduce_scatter_block##suffix(in, out, n, type, t->op, c);           \
    }                                                                                           \
  }

CALLER(call_mpi_itself, PMPI_, , int, int)
CALLER(call_as_usual, MPI_, , int, int)
#if MPI_VERSION >= 4
CALLER(call_with_large_counts, MPI_, _c, MPI_Count, MPI_Aint)
#else
CALLER(call_with_large_counts, MPI_, , int, int)
#endif

static void clean_up(struct trial *t) {
  if (t->owns_types && t->send_type != MPI_INT)
    MPI_Type_free(&t->send_type);
  if (t->owns_types && t->recv_type != MPI_INT)
    MPI_Type_free(&t->recv_type);
  if (t->owns_op)
    MPI_Op_free(&t->op);
  free(t->memory);
}

static void run_trial(MPI_Comm comm) {
  struct trial t = {comm, (int)random_below(&shared, KINDS), .send_type = MPI_INT};
  MPI_Comm_rank(comm, &t.rank);
  MPI_Comm_size(comm, &t.ranks);
  t.root = (int)random_below(&shared, t.ranks);
  t.in_place = random_below(&shared, 3) == 0;
  t.large_count = random_below(&own, 2);
  (t.kind < ALLREDUCE ? draw_move : draw_reduction)(&t);

  char *expected = malloc(2 * t.half);
  EXPECT(expected, "out of memory");
  memcpy(expected, t.memory, 2 * t.half);
  call_mpi_itself(&t, expected);
  (t.large_count ? call_with_large_counts : call_as_usual)(&t, t.memory);
  char name[MPI_MAX_OBJECT_NAME];
  MPI_Type_get_name(t.recv_type, name, &(int){0});
  for (size_t i = 0; i < t.defined; i++)
    EXPECT(t.memory[i] == expected[i],
           "rank %d of %d: byte %zu of 2 x %zu differs after call %d of %d '%s', in place %d",
           t.rank, t.ranks, i, t.half, t.kind, t.recv_count, name, t.in_place);
  free(expected);
  clean_up(&t);
}

/* The whole world, shuffled or not; two parts of it; or a Cartesian grid. */
static MPI_Comm draw_communicator(int rank, int ranks) {
  MPI_Comm comm;
  uint64_t seed = random_next(&shared);
  int kind = (int)random_below(&shared, 4), cut = (int)random_below(&shared, ranks);
  int key = kind == 0 ? rank : (int)(fingerprint(seed, rank) % 1000), sides[2] = {0};
  MPI_Dims_create(ranks, 2, sides);
  if (kind == 3)
    MPI_Cart_create(MPI_COMM_WORLD, 2, sides, (int[]){cut % 2, cut / 2 % 2}, 0, &comm);
  else
    MPI_Comm_split(MPI_COMM_WORLD, kind == 2 && (rank == cut || key % 4 == 0), key, &comm);
  return comm;
}

int main(int argc, char **argv) {
  EXPECT(argc == 4, "usage: %s SEED COMMUNICATORS CALLS", argv[0]);
  uint64_t seed = strtoull(argv[1], NULL, 10);
  long communicators = strtol(argv[2], NULL, 10), calls = strtol(argv[3], NULL, 10);
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  EXPECT(ranks <= MOST_RANKS, "too many ranks");
  own = (struct random){fingerprint(~seed, rank)};
  for (long round = 0; round < communicators; round++) {
    shared = (struct random){fingerprint(seed, round)};
    MPI_Comm comm = draw_communicator(rank, ranks);
    for (long call = 0; call < calls; call++)
      run_trial(comm);
    MPI_Comm_free(&comm);
  }
  if (rank == 0)
    printf("%ld calls agree\n", communicators * calls);
  return MPI_Finalize();
}
