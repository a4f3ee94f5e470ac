/* The ways to make a communicator, and what one costs. */
#include "scenarios.h"

#include <dirent.h>
#include <limits.h>
#include <malloc.h>

static void exercise_and_end(struct team *team) {
  exercise(team);
  team_end(team);
}

/* Every pair, whether a cable joins it or not, with an id from a rank outside it. */
void subsets(NO_AMOUNT) {
  struct team all = team_of_all();
  for (int a = 0; a < job_size; a++)
    for (int b = 0; b < a; b++) {
      int maker = b > 0 ? 0 : a > 1 ? 1 : 2;
      struct team pair = team_of((int[]){a, b}, 2, maker);
      exercise_and_end(&pair);
    }
  exercise_and_end(&all);
}

/* That many communicators are made without rank 2, which then joins one. */
void left_out_for_long(int communicators) {
  struct team all = team_of_all();
  for (int i = 0; i < communicators; i++) {
    struct team pair = team_of((int[]){0, 1}, 2, 0);
    team_end(&pair);
  }
  struct team late = team_of_all();
  exercise_and_end(&late);
  team_end(&all);
}

static struct team split(const struct team *whole, int colour, int key) {
  ncclComm_t part = whole->comm; /* so that a NULL is seen to be written */
  NCCL(ncclCommSplit(whole->comm, colour, key, &part, NULL));
  return team_around(part);
}

void splits(NO_AMOUNT) {
  struct team all = team_of_all();
  run(plain_call(&all, ALLREDUCE, 5000, 0)); /* still under way */

  struct team half = split(&all, job_rank % 2 * 1000, -job_rank);
  EXPECT(half.size == (job_size + 1 - job_rank % 2) / 2, "size %d", half.size);
  EXPECT(half.rank == half.size - 1 - job_rank / 2, "keys gave rank %d", half.rank);

  struct team rest = split(&all, job_rank == 1 ? NCCL_SPLIT_NOCOLOR : 7, 0);
  EXPECT(!rest.comm == (job_rank == 1), "only a rank without a colour gets no communicator");
  EXPECT(!rest.comm || rest.rank == job_rank - (job_rank > 1), "ties gave rank %d", rest.rank);

  struct team quarter = split(&half, half.rank / 2, 0);
  exercise_and_end(&all);
  exercise_and_end(&half);
  exercise_and_end(&rest);
  exercise_and_end(&quarter);
}

/* Each rank makes its pair with the next rank first, which only a group lets end. */
void inits_in_a_group(NO_AMOUNT) {
  struct team all = team_of_all();
  ncclUniqueId ids[MOST_RANKS];
  for (int rank = 0; rank < job_size; rank++)
    ids[rank] = id_from(rank);
  int previous = (job_rank + job_size - 1) % job_size;
  ncclComm_t comms[MOST_RANKS] = {0};
  NCCL(ncclGroupStart());
  NCCL(ncclCommInitRankConfig(&comms[job_rank], 2, ids[job_rank], 0, NULL));
  NCCL(ncclCommInitRankScalable(&comms[previous], 2, 1, 1, &ids[previous], NULL));
  NCCL(ncclGroupEnd());
  for (int rank = 0; rank < job_size; rank++) {
    struct team pair = team_around(comms[rank]);
    exercise_and_end(&pair);
  }
  team_end(&all);
}

/* A communicator of one rank waits for no other, so only one rank makes one. */
void alone(NO_AMOUNT) {
  ncclComm_t comm = NULL;
  if (job_rank == 1)
    NCCL(ncclCommInitAll(&comm, 1, NULL));
  struct team team = team_around(comm);
  for (int i = 0; i < 6 * COLLECTIVES; i++) {
    struct call call = plain_call(&team, i / 6, 777, 0);
    call.in_place = i % 2;
    call.factor = i / 6 < REDUCTIONS ? i % 3 : NO_FACTOR;
    run(call);
  }
  exercise_and_end(&team);
  team = team_of(&job_rank, 1, 0); /* where all may even have the same id */
  exercise_and_end(&team);
}

/* The drop-in takes the primary context, and leaves the thread as it found it. */
void without_a_context(NO_AMOUNT) {
  CUcontext current;
  CUDA(cuCtxSetCurrent(NULL));
  struct team team = team_of_all();
  CUDA(cuCtxSetCurrent(context));
  struct call call = plain_call(&team, ALLREDUCE, 100, 0);
  call_allocate(&call);
  call_load(&call, call.stream);
  CUDA(cuCtxSetCurrent(NULL));
  NCCL(call_issue(&call));
  team_end(&team);
  CUDA(cuCtxGetCurrent(&current));
  EXPECT(!current, "a context was left current");
  CUDA(cuCtxSetCurrent(context));
  call_collect(&call, call.stream, RESULT);
  call_free(&call);
  check_calls();
}

/* Making, asking and destroying other communicators must not spoil a capture. */
void beside_a_capture(NO_AMOUNT) {
  struct team team = team_of_all();
  struct sequence s = {0};
  sequence_add(&s, plain_call(&team, ALLREDUCE, 100, 0));
  CUDA(cuStreamBeginCapture_v2(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
  NCCL(call_issue(&s.calls[0]));
  struct team other = team_of_all();
  ncclResult_t error;
  NCCL(ncclCommGetAsyncError(team.comm, &error));
  NCCL(error);
  team_end(&other);
  CUgraph graph;
  CUDA(cuStreamEndCapture(streams[0], &graph));
  CUDA(cuGraphInstantiateWithFlags(&s.graph, graph, 0));
  CUDA(cuGraphDestroy(graph));
  sequence_replay(&s, streams[1]);
  sequence_end(&s);
  exercise_and_end(&team);
}

/* ---- Leaks ---- */

static int entries_in(const char *path) {
  DIR *folder = opendir(path);
  EXPECT(folder, "can't list %s", path);
  int count = 0;
  while (readdir(folder))
    count++;
  closedir(folder);
  return count;
}

static int proxies(void) {
  DIR *tasks = opendir("/proc/self/task");
  EXPECT(tasks, "can't list the threads");
  int count = 0;
  for (struct dirent *task; (task = readdir(tasks));) {
    char path[PATH_MAX], name[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
    FILE *file = fopen(path, "r");
    count += file && fgets(name, sizeof name, file) && strcmp(name, "rondo-nccl\n") == 0;
    if (file)
      fclose(file);
  }
  closedir(tasks);
  return count;
}

/* A proxy ends some time after its communicator and its graphs. If it never does, this hangs. */
static void await_proxies(int count) {
  while (proxies() > count)
    usleep(1000);
}

struct usage {
  int threads, files;
  size_t pinned, heap;
};

static struct usage usage_now(void) {
  barrier();
  struct mallinfo2 heap = mallinfo2(); /* all zero under a sanitizer, which has its own check */
  struct usage usage = {entries_in("/proc/self/task"), entries_in("/proc/self/fd"),
                        stand_in_pinned_bytes(), heap.uordblks + heap.hblkhd};
  barrier();
  return usage;
}

static void use_a_graph(struct team *team) {
  struct sequence s = {0};
  sequence_add(&s, plain_call(team, ALLREDUCE, 10, 0));
  sequence_capture(&s);
  sequence_replay(&s, streams[0]);
  sequence_end(&s);
}

static void churn(struct team *lasting, int rounds) {
  for (int i = 0; i < rounds; i++) {
    struct team brief = team_of_all();
    for (int k = 0; k < 4; k++)
      use_a_graph(k ? lasting : &brief);
    exercise(&brief);
    NCCL((i % 2 ? ncclCommAbort : ncclCommDestroy)(brief.comm));
    await_proxies(1);
  }
}

/* The heap may vary by a constant, and by less than a call's records for each round. */
void no_leaks(int rounds) {
  await_proxies(0);
  size_t pinned = stand_in_pinned_bytes();
  struct team lasting = team_of_all();
  churn(&lasting, 12);
  struct usage before = usage_now();
  EXPECT(before.pinned <= pinned + (size_t)2 * 17 * MIB, "%zu bytes are pinned", before.pinned);
  churn(&lasting, rounds);
  struct usage after = usage_now();
  EXPECT(after.threads == before.threads, "%d more threads", after.threads - before.threads);
  EXPECT(after.files == before.files, "%d more descriptors", after.files - before.files);
  EXPECT(after.pinned == before.pinned, "%zu more pinned bytes", after.pinned - before.pinned);
  EXPECT(after.heap <= before.heap + (size_t)128 * KIB + (size_t)128 * rounds,
         "%zu more bytes on the heap", after.heap - before.heap);
  team_end(&lasting);
}
