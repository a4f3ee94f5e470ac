/* What MPI promises beyond a call's result. Usage: mpi-meaning SCENARIO...
 *
 * An ordinary MPI program, for at least three ranks. */
#include "support/flush_to_zero.h"
#include "support/rank.h"

#include <dirent.h>
#include <errno.h>
#include <fenv.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { COUNT = 8192 }; /* ints: enough for the drop-in to want the call */

static int rank, ranks;

static void check_sum(MPI_Comm comm, int salt) {
  int size, values[COUNT];
  MPI_Comm_size(comm, &size);
  for (int i = 0; i < COUNT; i++)
    values[i] = i + salt;
  MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, comm);
  for (int i = 0; i < COUNT; i++)
    EXPECT(values[i] == size * (i + salt), "sum %d is %d", i, values[i]);
}

static void sum(void) { check_sum(MPI_COMM_WORLD, 0); }

static void small(void) {
  MPI_Bcast(&(int){0}, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, NULL, 0, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

/* For RONDO_REPRODUCIBLE: a call too small to gain, and blocks too uneven to. */
static void rank_order(void) {
  float own = rank == 0 ? 0x1p24f : 1, total = 0, block = 0;
  int counts[64] = {1};
  MPI_Allreduce(&own, &total, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Reduce_scatter(&own, &block, counts, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  EXPECT(total == 0x1p24f && (rank > 0 || block == total), "ones were added to each other first");
}

/* Rank 1 cannot reach the collective until rank 0, which is inside it, has taken its message. */
static void progress(void) {
  enum { LONG = 1 << 20 };
  char *message = calloc(LONG, 1);
  sum();
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0)
    PMPI_Irecv(message, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
  if (rank == 1) {
    usleep(20000);
    MPI_Ssend(message, LONG, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  }
  sum();
  PMPI_Wait(&request, MPI_STATUS_IGNORE);
  message[LONG - 1] = (char)rank;
  MPI_Bcast(message, LONG, MPI_BYTE, 2, MPI_COMM_WORLD);
  EXPECT(message[LONG - 1] == 2, "the long broadcast went astray");
  free(message);
}

static int errors_seen;

static void count_error(__attribute__((unused)) MPI_Comm *comm, __attribute__((unused)) int *code,
                        ...) {
  errors_seen++;
}

static MPI_Comm counting_errors(void) {
  MPI_Comm comm;
  MPI_Errhandler handler;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_create_errhandler(count_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  errors_seen = 0;
  return comm;
}

static int class_of(int code) {
  MPI_Error_class(code, &code);
  return code;
}

/* The handler shows that both failed. MPICH 5 may then return success all the same. */
#define FAILS_ALIKE(function, ...)                                                 \
  do {                                                                             \
    int ours = MPI_##function(__VA_ARGS__), theirs = PMPI_##function(__VA_ARGS__); \
    EXPECT(class_of(ours) == class_of(theirs) && errors_seen == 2,                 \
           "%s gave %d, not %d; %d errors", #function, ours, theirs, errors_seen); \
    errors_seen = 0;                                                               \
  } while (0)

static void errors(void) {
  static float in[COUNT], out[COUNT];
  MPI_Comm comm = counting_errors();
  MPI_Datatype uncommitted;
  MPI_Type_contiguous(COUNT, MPI_FLOAT, &uncommitted);
  FAILS_ALIKE(Bcast, in, COUNT, MPI_FLOAT, ranks, comm);
  FAILS_ALIKE(Bcast, in, -1, MPI_FLOAT, 0, comm);
  FAILS_ALIKE(Bcast, in, COUNT, MPI_DATATYPE_NULL, 0, comm);
  FAILS_ALIKE(Bcast, in, 1, uncommitted, 0, comm);
  FAILS_ALIKE(Allreduce, in, out, COUNT, MPI_FLOAT, MPI_BAND, comm);
  FAILS_ALIKE(Allreduce, in, out, COUNT, MPI_FLOAT, MPI_OP_NULL, comm);
  FAILS_ALIKE(Reduce, in, out, COUNT, MPI_FLOAT, MPI_SUM, -7, comm);
  FAILS_ALIKE(Allgather, in, COUNT, MPI_FLOAT, MPI_IN_PLACE, COUNT, MPI_FLOAT, comm);
  check_sum(comm, 0);
  MPI_Type_free(&uncommitted);
  MPI_Comm_free(&comm);
}

/* Only under the drop-in: ranks that disagree on a count all get an error, and keep getting it. */
static void mismatch(void) {
  static int values[COUNT + 1];
  MPI_Comm comm = counting_errors();
  for (int turn = 1; turn <= 2; turn++) {
    int code = MPI_Allreduce(MPI_IN_PLACE, values, COUNT + (rank == 1), MPI_INT, MPI_SUM, comm);
    EXPECT(code == MPI_ERR_OTHER && errors_seen == turn, "the code is %d", code);
  }
  MPI_Comm_free(&comm);
  sum();
}

static void intercommunicator(void) {
  MPI_Comm side, both;
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0, rank, &side);
  MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 0, 0, &both);
  static int in[COUNT] = {1}, out[COUNT];
  MPI_Allreduce(in, out, COUNT, MPI_INT, MPI_SUM, both);
  EXPECT(out[0] == (rank == 0 ? ranks - 1 : 1), "the other side has %d ranks", out[0]);
  MPI_Comm_free(&both);
  MPI_Comm_free(&side);
}

static int open_files(void) {
  int count = 0;
  DIR *folder = opendir("/proc/self/fd");
  EXPECT(folder, "no /proc");
  while (readdir(folder))
    count++;
  closedir(folder);
  return count;
}

static int never_copied(__attribute__((unused)) MPI_Comm comm, __attribute__((unused)) int key,
                        __attribute__((unused)) void *state, __attribute__((unused)) void *in,
                        __attribute__((unused)) void *out, __attribute__((unused)) int *keep) {
  EXPECT(0, "something duplicated the program's communicator");
}

/* More than the drop-in has places for: at once, and then again in the places that were freed. */
static void freed(void) {
  enum { MANY = 34 };
  MPI_Comm comms[MANY];
  int key, files = 0;
  MPI_Comm_create_keyval(never_copied, MPI_COMM_NULL_DELETE_FN, &key, NULL);
  for (int many = MANY; many > 0; many = many == MANY ? 2 : 0) {
    for (int i = 0; i < many; i++) {
      MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
      MPI_Comm_set_attr(comms[i], key, NULL);
      check_sum(comms[i], i);
    }
    for (int i = 0; i < many; i++)
      MPI_Comm_free(&comms[rank % 2 ? i : many - 1 - i]);
    EXPECT(files == 0 || open_files() == files, "%d files were open, now %d", files, open_files());
    files = open_files();
  }
  MPI_Comm_free_keyval(&key);
}

static void *sum_often(void *comm) {
  static _Thread_local int spread[2 * COUNT];
  MPI_Datatype every_other;
  MPI_Type_vector(COUNT, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  int salt = MPI_Comm_c2f(*(MPI_Comm *)comm) % 1000;
  PMPI_Bcast(&salt, 1, MPI_INT, 0, *(MPI_Comm *)comm);
  for (int turn = 0; turn < 5; turn++) {
    check_sum(*(MPI_Comm *)comm, salt + turn);
    spread[2] = rank == 0 ? salt + turn : -1;
    MPI_Bcast(spread, 1, every_other, 0, *(MPI_Comm *)comm);
    EXPECT(spread[2] == salt + turn, "another thread's data arrived");
  }
  MPI_Type_free(&every_other);
  return NULL;
}

static void threads(void) {
  MPI_Comm comms[2];
  pthread_t other;
  MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
  MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
  pthread_create(&other, NULL, sum_often, &comms[0]);
  sum_often(&comms[1]);
  pthread_join(other, NULL);
  MPI_Comm_free(&comms[0]);
  MPI_Comm_free(&comms[1]);
}

/* Absolute addresses; and a field of the program's in what is padding to MPI_DOUBLE_INT. */
static void gaps(void) {
  static struct {
    double value;
    int index, own;
  } items[COUNT];
  for (int i = 0; i < COUNT; i++) {
    items[i].value = (rank + i) % ranks;
    items[i].index = items[i].own = rank;
  }
  MPI_Allreduce(MPI_IN_PLACE, items, COUNT, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
  for (int i = 0; i < COUNT; i++)
    EXPECT((items[i].index + i) % ranks == 0 && items[i].own == rank, "item %d is wrong", i);

  MPI_Aint address;
  MPI_Datatype absolute;
  MPI_Get_address(items, &address);
  MPI_Type_create_hindexed(1, (int[]){sizeof items}, &address, MPI_BYTE, &absolute);
  MPI_Type_commit(&absolute);
  MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD);
  EXPECT(items[0].own == 1 && items[COUNT - 1].own == 1, "the broadcast went astray");
  MPI_Type_free(&absolute);
}

static int sum_at_the_end(__attribute__((unused)) MPI_Comm comm, __attribute__((unused)) int key,
                          __attribute__((unused)) void *value,
                          __attribute__((unused)) void *state) {
  sum();
  return MPI_SUCCESS;
}

static void finalizer(void) {
  int key;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_at_the_end, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  MPI_Comm_free_keyval(&key);
}

static void cartesian(void) {
  MPI_Comm grid;
  int sides[2] = {0};
  MPI_Dims_create(ranks, 2, sides);
  MPI_Cart_create(MPI_COMM_WORLD, 2, sides, (int[]){0, 1}, 0, &grid);
  check_sum(grid, 0);
  MPI_Comm_free(&grid);
}

static void sum_among(int colour) {
  MPI_Comm part;
  MPI_Comm_split(MPI_COMM_WORLD, colour, rank, &part);
  check_sum(part, 0);
  MPI_Comm_free(&part);
}

static void even_ranks(void) { sum_among(rank % 2); }
static void pairs(void) { sum_among(rank / 2); }

/* 16 MiB among all ranks, and then among every other one. */
static void bulk(void) {
  enum { LONG = 4 << 20 };
  int *values = calloc(LONG, sizeof *values), size;
  EXPECT(values, "out of memory");
  MPI_Comm half;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2 % 2, rank, &half);
  MPI_Comm_size(half, &size);
  values[LONG - 1] = 1;
  MPI_Allreduce(MPI_IN_PLACE, values, LONG, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, values, LONG, MPI_INT, MPI_SUM, half);
  EXPECT(values[LONG - 1] == ranks * size, "the sum is %d", values[LONG - 1]);
  MPI_Comm_free(&half);
  free(values);
}

static void chatter(void) {
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (int turn = 0; turn < 20; turn++) {
    int value = turn;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
    EXPECT(value == turn * ranks, "sum %d is %d", turn, value);
  }
  MPI_Comm_free(&comm);
}

static void sum_floats(MPI_Comm comm, int count) {
  static float values[COUNT];
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, comm);
}

/* Float sums that a slower MPI would make worth taking: a short one, one on a single cable, and a
 * lopsided one. Then one whose communicator comes after as many as the drop-in has places for. */
static void inexact(void) {
  enum { MANY = 33, SHORT_CALLS = 16 };
  static float in[COUNT], out[COUNT];
  MPI_Comm pair, comms[MANY];
  sum_floats(MPI_COMM_WORLD, 1);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &pair);
  sum_floats(pair, COUNT);
  MPI_Comm_free(&pair);
  MPI_Reduce_scatter(in, out, (int[64]){COUNT}, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < MANY; i++) {
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int call = 0; call < SHORT_CALLS; call++)
      MPI_Bcast(in, 1, MPI_FLOAT, 0, comms[i]);
  }
  sum_floats(comms[MANY - 1], COUNT);
  sum_floats(comms[0], COUNT);
  for (int i = 0; i < MANY; i++)
    MPI_Comm_free(&comms[i]);
}

/* The standard forbids more room than is sent, but MPIs bear with it and programs count on that. */
static void roomy(void) {
  static int all[64 * COUNT], own[2 * COUNT], counts[64], places[64];
  for (int other = 0; other < ranks; other++) {
    counts[other] = COUNT;
    places[other] = other * COUNT;
    all[places[other]] = other + 1;
  }
  MPI_Scatterv(all, counts, places, MPI_INT, own, 2 * COUNT, MPI_INT, 0, MPI_COMM_WORLD);
  EXPECT(own[0] == rank + 1, "it got %d", own[0]);
}

/* Only under the drop-in: ranks that share no cable disagree, and neither waits for ever. */
static void relayed_mismatch(void) {
  static int values[COUNT + 1];
  MPI_Comm all = counting_errors(), part;
  MPI_Comm_split(all, rank % 2, rank, &part);
  check_sum(part, 0);
  PMPI_Barrier(all);
  if (rank % 2 == 0) {
    int code = MPI_Allreduce(MPI_IN_PLACE, values, COUNT + (rank == 0), MPI_INT, MPI_SUM, part);
    EXPECT(code == MPI_ERR_OTHER, "the code is %d", code);
  }
  MPI_Comm_free(&part);
  MPI_Comm_free(&all);
  sum();
}

static void messages(void) {
  static short in[COUNT], out[COUNT];
  MPI_Request requests[2];
  MPI_Irecv(in, COUNT, MPI_SHORT, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(out, 100, MPI_SHORT, (rank + 1) % ranks, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests, (MPI_Status[2]){0});
  MPI_Ialltoall(out, 10, MPI_SHORT, in, 10, MPI_SHORT, MPI_COMM_WORLD, &requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

/* Communicators that start at the same moment, each with a rank 0. */
static void siblings(void) {
  for (int turn = 0; turn < 5; turn++)
    pairs();
  threads();
}

static void rounding(void) {
  enum { LONG = 60000 };
  static int values[LONG];
  if (rank == 1)
    fesetround(FE_UPWARD);
  for (int i = 0; i < LONG; i++)
    values[i] = i + rank;
  MPI_Allreduce(MPI_IN_PLACE, values, LONG, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < LONG; i++)
    EXPECT(values[i] == ranks * i + ranks * (ranks - 1) / 2, "sum %d is %d", i, values[i]);
  EXPECT(rank != 1 || fegetround() == FE_UPWARD, "the program's rounding mode was changed");
}

/* The bits of a subnormal float add up as an integer's do. */
static void subnormals(void) {
  enum { LONG = 60000 };
  static int values[LONG];
  flush_to_zero(rank == 1);
  for (int i = 0; i < LONG; i++)
    values[i] = i + rank;
  MPI_Allreduce(MPI_IN_PLACE, values, LONG, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < LONG; i++)
    EXPECT(values[i] == ranks * i + ranks * (ranks - 1) / 2, "sum %d is %d", i, values[i]);
}

/* Only under the drop-in: the root has no memory to pack its data in, and nobody waits for it. */
static void starved(void) {
  enum { HALF = 40 << 20 }; /* more than malloc keeps at hand */
  char *bytes = calloc(2 * HALF + 1, 1);
  MPI_Datatype halves;
  MPI_Type_vector(2, HALF, HALF + 1, MPI_BYTE, &halves);
  MPI_Type_commit(&halves);
  MPI_Comm comm = counting_errors();
  check_sum(comm, 0);
  struct rlimit before;
  getrlimit(RLIMIT_DATA, &before);
  if (rank == 0)
    setrlimit(RLIMIT_DATA, &(struct rlimit){1, before.rlim_max});
  int code = MPI_Bcast(bytes, 1, halves, 0, comm);
  setrlimit(RLIMIT_DATA, &before);
  EXPECT(code == (rank == 0 ? MPI_ERR_NO_MEM : MPI_ERR_OTHER), "the code is %d", code);
  MPI_Comm_free(&comm);
  MPI_Type_free(&halves);
  free(bytes);
}

static void sum_across(MPI_Comm both_jobs, int is_child) {
  MPI_Comm merged;
  MPI_Intercomm_merge(both_jobs, is_child, &merged);
  check_sum(merged, 0);
  MPI_Comm_free(&merged);
  MPI_Comm_disconnect(&both_jobs);
}

static void spawned(void) {
  MPI_Comm other;
  MPI_Comm_get_parent(&other);
  int is_child = other != MPI_COMM_NULL;
  if (!is_child)
    MPI_Comm_spawn(program_invocation_name, (char *[]){"spawned", NULL}, 1, MPI_INFO_NULL, 0,
                   MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
  sum_across(other, is_child);
}

/* Over 2 GiB, in one element that is not contiguous at the root. It takes 6 GiB on two ranks, so
 * it is for running by hand. */
static void huge(void) {
  enum { ROWS = 2049, ROW = 1 << 20 };
  size_t stride = ROW + (rank == 0);
  char *bytes = calloc(ROWS, stride);
  EXPECT(bytes, "out of memory");
  for (int row = 0; rank == 0 && row < ROWS; row++)
    bytes[row * stride + row] = 1;
  MPI_Datatype type;
  if (rank == 0)
    MPI_Type_vector(ROWS, ROW, (int)stride, MPI_BYTE, &type);
  else
    MPI_Type_contiguous(ROW, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  MPI_Bcast(bytes, rank == 0 ? 1 : ROWS, type, 0, MPI_COMM_WORLD);
  for (int row = 0; row < ROWS; row++)
    EXPECT(bytes[row * stride + row] == 1, "row %d is wrong", row);
  MPI_Type_free(&type);
  free(bytes);
}

#define SCENARIO(name) \
  { #name, name }
static const struct {
  const char *name;
  void (*run)(void);
} scenarios[] = {SCENARIO(sum),       SCENARIO(small),      SCENARIO(progress),
                 SCENARIO(errors),    SCENARIO(mismatch),   SCENARIO(intercommunicator),
                 SCENARIO(freed),     SCENARIO(threads),    SCENARIO(gaps),
                 SCENARIO(finalizer), SCENARIO(cartesian),  SCENARIO(even_ranks),
                 SCENARIO(pairs),     SCENARIO(spawned),    SCENARIO(huge),
                 SCENARIO(siblings),  SCENARIO(rounding),   SCENARIO(subnormals),
                 SCENARIO(starved),   SCENARIO(rank_order), SCENARIO(bulk),
                 SCENARIO(chatter),   SCENARIO(roomy),      SCENARIO(relayed_mismatch),
                 SCENARIO(messages),  SCENARIO(inexact),    {NULL, NULL}};

int main(int argc, char **argv) {
  int level;
  if (getenv("ROUND_DOWNWARD"))
    fesetround(FE_DOWNWARD);
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  EXPECT(level == MPI_THREAD_MULTIPLE, "this MPI has no threads");
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int i = 1; i < argc; i++) {
    int s = 0;
    while (scenarios[s].name && strcmp(scenarios[s].name, argv[i]) != 0)
      s++;
    EXPECT(scenarios[s].name, "there is no scenario %s", argv[i]);
    scenarios[s].run();
  }
  return MPI_Finalize();
}
