/* No failure leaves a stream waiting, or an output that could pass for a result. */
#include "scenarios.h"

#include <pthread.h>
#include <signal.h>

enum { PIECE = 8 * MIB / sizeof(float), MESSAGE_PIECE = MIB / sizeof(float) };

static ncclResult_t async_error(const struct team *team) {
  ncclResult_t error;
  NCCL(ncclCommGetAsyncError(team->comm, &error));
  return error;
}

static void expect_refusal(struct team *team, ncclResult_t error) {
  struct call call = plain_call(team, ALLREDUCE, 10, 0);
  call_allocate(&call);
  EXPECT(call_issue(&call) == error, "a call after the failure: %s", ncclGetLastError(NULL));
  call_free(&call);
}

/* ---- A lost rank ---- */

static bool is_running(pid_t process) {
  char path[32], state = 'X';
  snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
  FILE *file = fopen(path, "r");
  bool is_listed = file && fscanf(file, "%*s %*s %c", &state) == 1;
  if (file)
    fclose(file);
  return is_listed && !strchr("TXZ", state);
}

/* The last rank is lost in a replay's first call, which rank 0 starts only afterwards. If the
 * victim has sent all that the others need, that call may still give them its result. */
static void lose_the_last_rank(struct sequence *graph, int signal_number) {
  pid_t victim = getpid();
  share(&victim, sizeof victim, job_size - 1);
  while (job_rank == 0 && is_running(victim))
    usleep(1000);
  graph->outcome = RESULT_OR_SPOILED;
  sequence_replay(graph, streams[0]);
  if (job_rank == job_size - 1) {
    usleep(30000);
    raise(signal_number);
  }
  CUDA(cuCtxSynchronize());
  if (job_rank == 0 && signal_number == SIGSTOP)
    kill(victim, SIGKILL);
  EXPECT(check_calls() > 0, "the whole replay has results");
  graph->outcome = SPOILED;
}

static void survive_a_loss(int pieces, int signal_number) {
  struct team team = team_of_all(), idle = team_of((int[]){0, 1}, 2, 0);
  ncclUniqueId survivors_id = id_from(0);
  struct sequence graph = {0};
  sequence_add(&graph, plain_call(&team, ALLREDUCE, (size_t)(pieces - 1) * PIECE + 1000, 0));
  sequence_add(&graph, plain_call(&team, ALLGATHER, 10, 0));
  sequence_capture(&graph);
  sequence_replay(&graph, streams[0]);
  check_calls();

  lose_the_last_rank(&graph, signal_number);
  char victim[32];
  snprintf(victim, sizeof victim, "rank %d", job_size - 1);
  REFUSED(async_error(&team), ncclRemoteError, victim);
  expect_refusal(&team, ncclRemoteError);
  sequence_replay(&graph, streams[1]);
  sequence_end(&graph);
  if (idle.comm) {
    NCCL(async_error(&idle)); /* no call of its has failed yet */
    run_for(SPOILED, plain_call(&idle, ALLREDUCE, 10, 0));
  }
  check_calls();
  if (idle.comm)
    REFUSED(async_error(&idle), ncclRemoteError, victim);
  NCCL(ncclCommAbort(idle.comm));
  NCCL(ncclCommAbort(team.comm));

  NCCL(ncclCommInitRank(&team.comm, job_size - 1, survivors_id, job_rank));
  team = team_around(team.comm);
  exercise(&team);
  team_end(&team);
}

/* The replay's allreduce has that many pieces. These come last of a program's scenarios. */
void killed_in_a_replay(int pieces) { survive_a_loss(pieces, SIGKILL); }

void frozen_in_a_replay(int pieces) { survive_a_loss(pieces, SIGSTOP); }

/* ---- Mismatches. After each, the ranks make a new communicator. ---- */

static void expect_recovery(void) {
  struct team team = team_of_all();
  exercise(&team);
  team_end(&team);
}

/* If the job has failed, a rank must know that before it makes a new communicator. A collective
 * tells it, on any communicator. */
static void learn_the_news(struct team *team, enum outcome outcome) {
  barrier();
  if (!async_error(team))
    run_for(outcome, plain_call(team, ALLREDUCE, 10, 0));
  check_calls();
}

/* A rank that needed nothing from the odd one may have a true result. One that sees the mismatch
 * itself says so. */
static void expect_mismatch(struct team *team) {
  bool is_spoiled = check_calls();
  ncclResult_t error = async_error(team);
  EXPECT(!is_spoiled || error == ncclInvalidUsage || error == ncclRemoteError, "error %d", error);
  EXPECT(on_any_rank(error == ncclInvalidUsage), "no rank reported the mismatch");
  learn_the_news(team, SPOILED);
  EXPECT(async_error(team), "the failure has not reached this rank");
  expect_refusal(team, async_error(team));
  if (draw_own(2))
    NCCL(ncclCommAbort(team->comm));
  else
    EXPECT(ncclCommDestroy(team->comm), "the end hides the failure");
}

/* The first `cases` of these. */
void collectives_differ(int cases) {
  static const struct {
    enum kind kind, odd_kind;
    size_t count, odd_count;
    int odd_root;
  } table[] = {
      {ALLREDUCE, ALLREDUCE, 100, 101, 0},
      {ALLREDUCE, ALLGATHER, 100, 100, 0},
      {BROADCAST, BROADCAST, 100, 100, 2},
      {ALLREDUCE, ALLREDUCE, PIECE + 1, PIECE, 0}, /* the first pieces are alike in these */
      {ALLREDUCE, ALLREDUCE, PIECE + 1, PIECE + 2, 0},
      {ALLREDUCE, ALLREDUCE, (size_t)2 * PIECE, (size_t)3 * PIECE, 0},
      {ALLGATHER, ALLGATHER, PIECE, PIECE + 1, 0},
      {REDUCE_SCATTER, REDUCE, 100, 100, 0},
  };
  EXPECT(cases <= COUNT_OF(table), "there are only %d cases", COUNT_OF(table));
  for (int i = 0; i < cases; i++) {
    struct team team = team_of_all();
    exercise(&team);
    barrier();
    run_for(table[i].kind == BROADCAST ? RESULT_OR_SPOILED : SPOILED,
            job_rank == 1
                ? plain_call(&team, table[i].odd_kind, table[i].odd_count, table[i].odd_root)
                : plain_call(&team, table[i].kind, table[i].count, 0));
    expect_mismatch(&team);
  }
  expect_recovery();
}

/* The first `cases` of these. */
void messages_differ(int cases) {
  static const size_t table[][2] = {{100, 99},
                                    {MESSAGE_PIECE, (size_t)2 * MESSAGE_PIECE},
                                    {99, 100},
                                    {(size_t)3 * MESSAGE_PIECE, (size_t)2 * MESSAGE_PIECE},
                                    {MESSAGE_PIECE + 1, MESSAGE_PIECE + 2}};
  EXPECT(cases <= COUNT_OF(table), "there are only %d cases", COUNT_OF(table));
  for (int i = 0; i < cases; i++) {
    struct team team = team_of_all();
    barrier();
    if (job_rank == 0)
      run(plain_call(&team, SEND, table[i][0], 2));
    if (job_rank == 2)
      run_for(SPOILED, plain_call(&team, RECEIVE, table[i][1], 0));
    expect_mismatch(&team);
  }
  expect_recovery();
}

/* The first ranks give these sizes and ranks. None of them is left waiting. */
static void expect_no_communicator(int members, const int *sizes, const int *ranks,
                                   const char *cause) {
  struct team witness = team_of_all();
  ncclUniqueId id = id_from(0);
  ncclComm_t comm;
  if (job_rank < members)
    REFUSED(ncclCommInitRank(&comm, sizes[job_rank], id, ranks[job_rank]),
            job_rank == 0 ? ncclInvalidUsage : ncclRemoteError, cause);
  learn_the_news(&witness, SPOILED);
  NCCL(ncclCommAbort(witness.comm));
}

void inits_differ(NO_AMOUNT) {
  expect_no_communicator(3, (int[]){3, 3, 3}, (int[]){0, 2, 2}, "rank 2");
  expect_no_communicator(2, (int[]){2, 3}, (int[]){0, 1}, "size");
  expect_recovery();
}

/* ---- Aborts ---- */

/* It harms no other communicator, and a graph that outlives it gives no result. */
void abort_when_idle(NO_AMOUNT) {
  struct team doomed = team_of_all(), other = team_of_all();
  struct sequence graph = {0};
  sequence_add(&graph, plain_call(&doomed, ALLREDUCE, 100, 0));
  sequence_capture(&graph);
  exercise(&doomed);
  NCCL(ncclCommAbort(doomed.comm));
  graph.outcome = SPOILED;
  sequence_replay(&graph, streams[1]);
  sequence_end(&graph);
  exercise(&other);
  team_end(&other);
}

static void *abort_soon(void *comm) {
  usleep(50000);
  NCCL(ncclCommAbort(comm));
  return NULL;
}

static pthread_t start_thread(void *(*function)(void *), ncclComm_t comm) {
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, function, comm) == 0, "no thread");
  return thread;
}

/* As in PyTorch, another thread aborts while this one waits for the stream. */
static void abort_while_stuck(struct call call) {
  run_for(SPOILED, call);
  pthread_t watchdog = start_thread(abort_soon, call.team->comm);
  check_calls();
  pthread_join(watchdog, NULL);
}

/* Rank 0 has given up, while the rest did nothing. */
static void abort_the_rest(struct team *team) {
  barrier();
  if (job_rank != 0)
    NCCL(ncclCommAbort(team->comm));
  expect_recovery();
}

void abort_a_receive(NO_AMOUNT) {
  struct team team = team_of_all();
  barrier();
  if (job_rank == 0)
    abort_while_stuck(plain_call(&team, RECEIVE, MESSAGE_PIECE + 1, 1));
  abort_the_rest(&team);
}

/* The second send no longer fits the buffer. The first has ended, and so must still arrive. */
void abort_a_send(NO_AMOUNT) {
  struct team team = team_of_all(), witness = team_of_all();
  barrier();
  if (job_rank == 0) {
    run(plain_call(&team, SEND, (size_t)127 * MESSAGE_PIECE, 1));
    check_calls();
    abort_while_stuck(plain_call(&team, SEND, (size_t)2 * MESSAGE_PIECE, 1));
  }
  barrier();
  if (job_rank == 1)
    run(plain_call(&team, RECEIVE, (size_t)127 * MESSAGE_PIECE, 0));
  check_calls();
  learn_the_news(&witness, RESULT_OR_SPOILED);
  NCCL(ncclCommAbort(witness.comm));
  abort_the_rest(&team);
}

static _Atomic int calls_issued;

static void *abort_when_blocked(void *comm) {
  for (int seen = -1; seen != calls_issued; usleep(100000))
    seen = calls_issued;
  NCCL(ncclCommAbort(comm));
  return NULL;
}

/* Repeats a call that can't end. The abort comes while it waits for room in the stream's queue. */
static void abort_while_enqueueing(struct call call) {
  call_allocate(&call);
  call_load(&call, call.stream);
  NCCL(call_issue(&call));
  pthread_t watchdog = start_thread(abort_when_blocked, call.team->comm);
  while (call_issue(&call) == ncclSuccess)
    calls_issued++;
  pthread_join(watchdog, NULL);
  call_collect(&call, call.stream, SPOILED);
  call_free(&call);
  check_calls();
}

void abort_a_full_stream(NO_AMOUNT) {
  struct team team = team_of_all();
  barrier();
  if (job_rank == 0)
    abort_while_enqueueing(plain_call(&team, RECEIVE, 10, 1));
  abort_the_rest(&team);
}

/* One group of collectives is too long for the queue, so that the abort finds no end of a call on
 * the stream to wait for. The other ranks stay away. */
void abort_an_endless_group(NO_AMOUNT) {
  struct team team = team_of_all(), witness = team_of_all();
  barrier();
  if (job_rank == 0) {
    struct call call = plain_call(&team, ALLREDUCE, PIECE / 32, 0);
    call_allocate(&call);
    call_load(&call, call.stream);
    NCCL(ncclGroupStart());
    for (int i = 0; i < 300; i++)
      NCCL(call_issue(&call));
    pthread_t watchdog = start_thread(abort_soon, team.comm);
    bool was_enqueued = ncclGroupEnd() == ncclSuccess; /* unless the abort was even quicker */
    pthread_join(watchdog, NULL);
    if (was_enqueued)
      call_collect(&call, call.stream, SPOILED);
    call_free(&call);
    check_calls();
  }
  learn_the_news(&witness, RESULT_OR_SPOILED);
  NCCL(ncclCommAbort(witness.comm));
  abort_the_rest(&team);
}

/* Rank 1 comes too late for a collective that rank 0 gives up on. The rest are waiting in it. */
void abort_a_collective(NO_AMOUNT) {
  struct team team = team_of_all(), witness = team_of_all();
  struct call call = plain_call(&team, ALLREDUCE, 1000, 0);
  barrier();
  if (job_rank == 0)
    abort_while_stuck(call);
  if (job_rank > 1)
    run_for(SPOILED, call);
  check_calls();
  learn_the_news(job_rank == 1 ? &team : &witness, SPOILED);
  if (job_rank != 0)
    REFUSED(async_error(&team), ncclRemoteError, "rank 0");
  NCCL(ncclCommAbort(witness.comm));
  abort_the_rest(&team);
}
