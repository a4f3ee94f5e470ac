/* The sums are the CPU's, and need no GPU to be tested. What a real driver can show is whether the
 * copies and waits keep their order. So each call has fresh inputs that are still on their way when
 * it is enqueued, and two streams take turns with no wait between them. */
#include "nccl_check.h"

#include "gpu.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
  SHORT_BYTES = 8 << 10,
  MIDDLE_BYTES = 1 << 20,
  LONG_CHECK_BYTES = 20 << 20, /* three pieces, so that a slot is used again */
  LONG_TIMING_BYTES = 32 << 20,
  SHORT_ROUNDS = 40,
  LAYERS = 4,
  TIMING_TURNS = 3,
  SECONDS_A_STAGE = 20
};

/* In seconds. With these the whole test takes under a minute, however slow the cables. */
#define TIME_A_TURN 0.1
#define LONGEST_CALL 1.2

struct nccl_test {
  rondo_comm *job;
  struct gpu_call call; /* with what all calls share */
  struct gpu_stream streams[2], sides[2];
  json_t *report;
  const char *fault; /* the first that any rank has found */
};

__attribute__((format(printf, 2, 3))) static void say(const struct nccl_test *t, const char *format,
                                                      ...) {
  va_list arguments;
  va_start(arguments, format);
  if (!cli_json && t->call.rank == 0)
    vprintf(format, arguments);
  va_end(arguments);
}

static void add_to_report(struct nccl_test *t, const char *list, json_t *item) {
  json_array_append_new(json_object_get(t->report, list), item);
}

/* ---- Findings, which every rank learns ---- */

struct gpu_finding {
  bool is_good;
  char text[383];
};

static struct gpu_finding *gather(struct nccl_test *t, bool is_good, const char *text) {
  struct gpu_finding own = {is_good, ""}, *all = lasting_alloc(t->call.size, sizeof own);
  snprintf(own.text, sizeof own.text, "%s", text);
  cli_check(rondo_allgather(t->job, &own, all, sizeof own, RONDO_U8));
  for (int rank = 0; rank < t->call.size; rank++)
    if (!t->fault && !all[rank].is_good)
      t->fault = text_format("on rank %d, %s", rank, all[rank].text);
  return all;
}

/* `fault` is this rank's, or NULL. */
static void conclude(struct nccl_test *t, const char *name, const char *fault) {
  const struct gpu_finding *all = gather(t, !fault, fault ? fault : "");
  const char *first = NULL;
  for (int rank = t->call.size; rank-- > 0;)
    first = all[rank].is_good ? first : text_format("on rank %d, %s", rank, all[rank].text);
  add_to_report(t, "checks", json_pack("{s:s,s:s?}", "name", name, "fault", first));
  say(t, "  %s: %s%s\n", name, first ? "WRONG " : "ok", first ? first : "");
}

/* ---- The calls, and what they must give ---- */

/* Whole numbers, whose sums are exact. Their period divides no piece. */
static float input(int rank, size_t index, int round) {
  return (float)((index + 17 * (size_t)round) % 1021 + rank);
}

static float sum(const struct gpu_call *c, size_t index, int round) {
  return (float)c->size * (input(0, index, round) + input(c->size - 1, index, round)) / 2;
}

static float summed_block(const struct gpu_call *c, size_t i, int round) {
  return sum(c, c->rank * c->count + i, round);
}

static float gathered(const struct gpu_call *c, size_t i, int round) {
  return input((int)(i / c->count), i % c->count, round);
}

static float transposed(const struct gpu_call *c, size_t i, int round) {
  return input((int)(i / c->count), c->rank * c->count + i % c->count, round);
}

static float last_ranks(const struct gpu_call *c, size_t i, int round) {
  return input(c->size - 1, i, round);
}

/* Half way round, where a ring has no cable. */
static int sender(const struct gpu_call *c) { return (c->rank + c->size / 2) % c->size; }
static int receiver(const struct gpu_call *c) { return (c->rank + (c->size + 1) / 2) % c->size; }

static float senders(const struct gpu_call *c, size_t i, int round) {
  return input(sender(c), i, round);
}

#define BUFFERS(c) (c)->on->send, (c)->on->recv, (c)->count, ncclFloat32
#define PLACE(c) (c)->comm, (c)->on->stream

static void allreduce(const struct gpu_call *c) {
  MUST_NCCL(ncclAllReduce, BUFFERS(c), ncclSum, PLACE(c));
}

static void reduce_scatter(const struct gpu_call *c) {
  MUST_NCCL(ncclReduceScatter, BUFFERS(c), ncclSum, PLACE(c));
}

static void allgather(const struct gpu_call *c) { MUST_NCCL(ncclAllGather, BUFFERS(c), PLACE(c)); }
static void alltoall(const struct gpu_call *c) { MUST_NCCL(ncclAlltoAll, BUFFERS(c), PLACE(c)); }

static void broadcast(const struct gpu_call *c) {
  MUST_NCCL(ncclBroadcast, BUFFERS(c), c->size - 1, PLACE(c));
}

static void exchange(const struct gpu_call *c) {
  MUST_NCCL(ncclGroupStart);
  MUST_NCCL(ncclRecv, c->on->recv, c->count, ncclFloat32, sender(c), PLACE(c));
  MUST_NCCL(ncclSend, c->on->send, c->count, ncclFloat32, receiver(c), PLACE(c));
  MUST_NCCL(ncclGroupEnd);
}

/* As in a model's graph: many calls that depend on each other, half of them on a side stream and a
 * second communicator. Each half of the buffer is summed, and then keeps its maximum. */
static void layers(const struct gpu_call *c) {
  size_t half = c->count / 2;
  float *send = c->on->send, *recv = c->on->recv;
  gpu_join(c->on, c->side);
  for (int layer = 0; layer < LAYERS; layer++) {
    const float *from = layer == 0 ? send : recv;
    ncclRedOp_t op = layer == 0 ? ncclSum : ncclMax;
    MUST_NCCL(ncclAllReduce, from, recv, half, ncclFloat32, op, PLACE(c));
    MUST_NCCL(ncclAllReduce, from + half, recv + half, c->count - half, ncclFloat32, op,
              c->second_comm, c->side->stream);
  }
  gpu_join(c->side, c->on);
}

static const struct nccl_trial {
  const char *name;
  void (*issue)(const struct gpu_call *call);
  float (*expected)(const struct gpu_call *call, size_t index, int round);
  bool reads_all_blocks, writes_all_blocks, is_only_short;
} trials[] = {{"allreduce", allreduce, sum, false, false, false},
              {"reduce-scatter", reduce_scatter, summed_block, true, false, false},
              {"allgather", allgather, gathered, false, true, false},
              {"all-to-all", alltoall, transposed, true, true, false},
              {"broadcast", broadcast, last_ranks, false, false, false},
              {"send and receive", exchange, senders, false, false, false},
              {"two communicators side by side", layers, sum, false, false, true}};

/* ---- Checking ---- */

static size_t elements(const struct gpu_call *c, bool has_all_blocks) {
  return c->count * (has_all_blocks ? c->size : 1);
}

static void fetch_outputs(const struct gpu_stream *s, size_t count) {
  gpu_copy(s, s->outputs, s->recv, count * sizeof(float));
}

static void start_round(const struct nccl_trial *trial, const struct gpu_call *c, int round) {
  const struct gpu_stream *s = c->on;
  size_t count = elements(c, trial->reads_all_blocks);
  for (size_t i = 0; i < count; i++)
    s->inputs[i] = input(c->rank, i, round);
  gpu_copy(s, s->send, s->inputs, count * sizeof(float));
  gpu_call_start(c);
  fetch_outputs(s, elements(c, trial->writes_all_blocks));
}

static const char *find_fault(const struct nccl_trial *trial, const struct gpu_call *c, int round) {
  MUST_CUDA(cuStreamSynchronize, c->on->stream);
  for (size_t i = 0; i < elements(c, trial->writes_all_blocks); i++)
    if (c->on->outputs[i] != trial->expected(c, i, round))
      return text_format("element %zu of call %d (%s) is %g and not %g", i, round,
                         c->graph ? "replayed" : "eager", c->on->outputs[i],
                         trial->expected(c, i, round));
  return NULL;
}

/* Of the two streams, `graphs` replay the call. Returns the first fault, or NULL. */
static const char *run_rounds(struct nccl_test *t, const struct nccl_trial *trial, size_t bytes,
                              int graphs, int rounds) {
  struct gpu_call calls[2] = {t->call, t->call};
  bool has_blocks = trial->reads_all_blocks || trial->writes_all_blocks;
  for (int i = 0; i < 2; i++) {
    calls[i].issue = trial->issue;
    calls[i].count = bytes / sizeof(float) / (has_blocks ? t->call.size : 1);
    calls[i].on = &t->streams[i];
    calls[i].side = &t->sides[i];
    if (i < graphs)
      gpu_call_capture(&calls[i]);
  }
  const char *fault = NULL;
  for (int round = 0; round < rounds + 2; round++) {
    const char *found = round >= 2 ? find_fault(trial, &calls[round % 2], round - 2) : NULL;
    fault = fault ? fault : found;
    if (round < rounds)
      start_round(trial, &calls[round % 2], round);
  }
  gpu_call_free(&calls[0]);
  gpu_call_free(&calls[1]);
  return fault;
}

static void check_results(struct nccl_test *t, const struct nccl_trial *trial, bool has_long) {
  gpu_begin_stage(trial->name, SECONDS_A_STAGE);
  const char *fault = NULL;
  for (int graphs = 0; graphs <= 2; graphs++) {
    const char *found = run_rounds(t, trial, SHORT_BYTES, graphs, SHORT_ROUNDS);
    fault = fault ? fault : found;
  }
  const char *found =
      has_long && !trial->is_only_short ? run_rounds(t, trial, LONG_CHECK_BYTES, 1, 2) : NULL;
  conclude(t, trial->name, fault ? fault : found);
}

/* A rank alone waits for a message from itself, so the job is not harmed. */
static void check_abort(struct nccl_test *t) {
  const char *name = "an abort releases the stream";
  const struct gpu_stream *s = t->streams;
  ncclUniqueId id;
  ncclComm_t alone;
  gpu_begin_stage(name, SECONDS_A_STAGE);
  MUST_NCCL(ncclGetUniqueId, &id);
  MUST_NCCL(ncclCommInitRank, &alone, 1, id, 0);
  MUST_NCCL(ncclRecv, s->recv, 1, ncclFloat32, 0, alone, s->stream);
  fetch_outputs(s, 1);
  MUST_NCCL(ncclCommAbort, alone);
  MUST_CUDA(cuStreamSynchronize, s->stream);
  conclude(t, name, isnan(*s->outputs) ? NULL : "the output of the aborted call is not NaN");
}

/* ---- Timing ---- */

/* Seconds a call on the slowest rank. Without `on`, the call is rondo's own, from host memory. */
static double time_calls(struct nccl_test *t, const struct gpu_call *c, int calls) {
  cli_check(rondo_barrier(t->job));
  double began = clock_now();
  for (int i = 0; i < calls; i++) {
    if (c->on)
      gpu_call_start(c);
    else
      cli_check(rondo_allreduce(t->job, t->streams->inputs, t->streams->outputs, c->count,
                                RONDO_F32, RONDO_SUM));
  }
  if (c->on)
    MUST_CUDA(cuStreamSynchronize, c->on->stream);
  double seconds = (clock_now() - began) / calls;
  cli_check(rondo_allreduce(t->job, &seconds, &seconds, 1, RONDO_F64, RONDO_MAX));
  return seconds;
}

/* The three ways take turns, and each gets its median. */
static void time_allreduce(struct nccl_test *t, size_t bytes) {
  enum { HOST, EAGER, REPLAYED, WAYS };
  gpu_begin_stage(text_format("timing %s", cli_size(bytes).text), SECONDS_A_STAGE);
  struct gpu_call ways[WAYS];
  for (int way = 0; way < WAYS; way++) {
    ways[way] = t->call;
    ways[way].issue = allreduce;
    ways[way].count = bytes / sizeof(float);
    ways[way].on = way == HOST ? NULL : t->streams;
  }
  gpu_call_capture(&ways[REPLAYED]);
  int calls = (int)fmin(ceil(TIME_A_TURN / time_calls(t, &ways[EAGER], 1)), 1000);
  double turns[WAYS][TIMING_TURNS], seconds[WAYS];
  for (int turn = 0; turn < TIMING_TURNS; turn++)
    for (int way = 0; way < WAYS; way++)
      turns[way][turn] = time_calls(t, &ways[way], calls);
  for (int way = 0; way < WAYS; way++)
    seconds[way] = cli_median(turns[way], TIMING_TURNS);
  gpu_call_free(&ways[REPLAYED]);
  add_to_report(t, "allreduce",
                json_pack("{s:I,s:f,s:f,s:f}", "bytes", (json_int_t)bytes, "host_s", seconds[HOST],
                          "eager_s", seconds[EAGER], "replayed_s", seconds[REPLAYED]));
  say(t, "  an allreduce of %s takes %s eager, %s replayed, and %s without the GPU\n",
      cli_size(bytes).text, cli_time(seconds[EAGER]).text, cli_time(seconds[REPLAYED]).text,
      cli_time(seconds[HOST]).text);
}

static bool has_time_for_long_calls(struct nccl_test *t) {
  struct gpu_call probe = {.count = MIDDLE_BYTES / sizeof(float)};
  double seconds = time_calls(t, &probe, 1);
  seconds = fmin(seconds, time_calls(t, &probe, 1));
  return seconds * LONG_TIMING_BYTES / MIDDLE_BYTES <= LONGEST_CALL;
}

/* ---- The whole test ---- */

static void open_gpus(struct nccl_test *t) {
  const char *description;
  bool has_gpu = gpu_open(&description);
  const struct gpu_finding *all =
      gather(t, has_gpu, text_format("%s: %s", host_name().text, description));
  for (int rank = 0; rank < t->call.size; rank++) {
    add_to_report(t, "gpus", json_string(all[rank].text));
    say(t, "  rank %d on %s\n", rank, all[rank].text);
  }
}

static void make_communicator(struct nccl_test *t) {
  ncclUniqueId id;
  gpu_begin_stage("making a communicator", SECONDS_A_STAGE);
  cli_check(front.rondo_nccl_attach(t->job));
  MUST_NCCL(ncclGetUniqueId, &id);
  cli_check(rondo_broadcast(t->job, &id, sizeof id, RONDO_U8, 0));
  MUST_NCCL(ncclCommInitRank, &t->call.comm, t->call.size, id, t->call.rank);
  MUST_NCCL(ncclCommSplit, t->call.comm, 0, t->call.rank, &t->call.second_comm, NULL);
  for (size_t i = 0; i < COUNT_OF(t->streams); i++) {
    t->streams[i] = gpu_stream_new(LONG_TIMING_BYTES);
    t->sides[i] = gpu_stream_new(sizeof(float));
  }
  memset(t->streams->inputs, 0, LONG_TIMING_BYTES);
  gpu_copy(t->streams, t->streams->send, t->streams->inputs, LONG_TIMING_BYTES);
  MUST_CUDA(cuStreamSynchronize, t->streams->stream);
}

static void check_and_time(struct nccl_test *t) {
  make_communicator(t);
  bool has_long = has_time_for_long_calls(t);
  if (!has_long)
    say(t, "  these cables are too slow to try calls of several pieces in the time\n");
  json_object_set_new(t->report, "tried_long_calls", json_boolean(has_long));
  for (size_t i = 0; i < COUNT_OF(trials); i++)
    check_results(t, &trials[i], has_long);
  check_abort(t);
  time_allreduce(t, SHORT_BYTES);
  time_allreduce(t, MIDDLE_BYTES);
  if (has_long)
    time_allreduce(t, LONG_TIMING_BYTES);
  MUST_NCCL(ncclCommDestroy, t->call.second_comm);
  MUST_NCCL(ncclCommDestroy, t->call.comm);
  front.rondo_nccl_detach();
}

static void run_test(struct nccl_test *t) {
  t->call = (struct gpu_call){.rank = rondo_rank(t->job), .size = rondo_size(t->job)};
  const char *link = rondo_link_description(t->job, 0) ?: "no link";
  json_object_set_new(t->report, "first_link", json_string(link));
  say(t, "nccl: rondo %s stands in for it; rank 0 of %d has %s\n", rondo_version(), t->call.size,
      link);
  gpu_begin_stage("opening the GPUs", SECONDS_A_STAGE);
  open_gpus(t);
  if (!t->fault)
    check_and_time(t);
  alarm(0);
  cli_check(rondo_finalize(t->job));
}

/* Every rank names the fault, since a launcher quotes whichever ends first. */
json_t *nccl_check(void) {
  struct nccl_test t = {.report = json_pack("{s:s,s:[],s:[],s:[]}", "version", rondo_version(),
                                            "gpus", "checks", "allreduce")};
  if (rondo_init(NULL, &t.job) == RONDO_OK)
    run_test(&t);
  else
    t.fault = text_format("the job cannot start: %s", rondo_last_error());
  json_object_set_new(t.report, "passed", json_boolean(!t.fault));
  if (!t.fault)
    say(&t, "nccl: passed\n");
  fflush(stdout);
  if (t.fault)
    fprintf(stderr, "rondo doctor: nccl: failed: %s\n", t.fault);
  return t.report;
}
