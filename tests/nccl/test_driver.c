/* The stand-in driver keeps CUDA's promises, and really does take its liberties. */
#include "stand_in.h"
#include "support/test.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) assert_int_equal(call, CUDA_SUCCESS)
#define REFUSED(call, error) assert_int_equal(call, CUDA_ERROR_##error)

enum { WORDS = 16, ROUNDS = 300, PATIENCE = 100000, BYTES = 4096 };

static CUcontext context;
static CUstream a, b, blocking;
static CUevent event;
static CUdeviceptr device;
static _Atomic uint32_t *words; /* pinned and mapped */
static char *pinned;

static int set_up(__attribute__((unused)) void **state) {
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  OK(cuStreamCreate(&a, CU_STREAM_NON_BLOCKING));
  OK(cuStreamCreate(&b, CU_STREAM_NON_BLOCKING));
  OK(cuStreamCreate(&blocking, 0));
  OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  OK(cuMemAlloc_v2(&device, BYTES));
  OK(cuMemHostAlloc((void **)&words, WORDS * sizeof *words, CU_MEMHOSTALLOC_DEVICEMAP));
  OK(cuMemHostAlloc((void **)&pinned, BYTES, 0));
  for (int i = 0; i < WORDS; i++)
    words[i] = 0;
  return 0;
}

static int tear_down(__attribute__((unused)) void **state) {
  OK(cuCtxSynchronize());
  OK(cuStreamDestroy_v2(a));
  OK(cuStreamDestroy_v2(b));
  OK(cuStreamDestroy_v2(blocking));
  OK(cuEventDestroy_v2(event));
  OK(cuMemFree_v2(device));
  OK(cuMemFreeHost(words));
  OK(cuMemFreeHost(pinned));
  assert_int_equal(stand_in_pinned_bytes(), 0);
  return 0;
}

static void put(CUstream stream, int word, uint32_t value) {
  OK(cuStreamWriteValue32_v2(stream, (uintptr_t)&words[word], value, 0));
}

static void hold(CUstream stream, int word, uint32_t until) {
  OK(cuStreamWaitValue32_v2(stream, (uintptr_t)&words[word], until, CU_STREAM_WAIT_VALUE_EQ));
}

/* Whether the word gets the value within about that many milliseconds. */
static bool becomes(int word, uint32_t value, int milliseconds) {
  for (int i = 0; i < 10 * milliseconds && words[word] != value; i++)
    usleep(100);
  return words[word] == value;
}

static void begin(CUstream stream) {
  OK(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUgraphExec instantiate(CUstream stream) {
  CUgraph graph;
  CUgraphExec runnable;
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuGraphInstantiateWithFlags(&runnable, graph, 0));
  OK(cuGraphDestroy(graph));
  return runnable;
}

static void end_valid(CUstream stream) { OK(cuGraphExecDestroy(instantiate(stream))); }

static void end_invalidated(CUstream stream) {
  CUstreamCaptureStatus status;
  OK(cuStreamIsCapturing(stream, &status));
  assert_int_equal(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  REFUSED(cuMemsetD8Async(device, 0, 1, stream), STREAM_CAPTURE_INVALIDATED);
  CUgraph graph;
  REFUSED(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
  assert_null(graph);
}

static void order(CUstream first, CUstream second) {
  OK(cuEventRecord(event, first));
  OK(cuStreamWaitEvent(second, event, 0));
}

struct request {
  CUresult (*call)(void);
  CUresult result;
};

static void *run_request(void *data) {
  struct request *request = data;
  cuCtxSetCurrent(context);
  request->result = request->call();
  return NULL;
}

static CUresult on_another_thread(CUresult (*call)(void)) {
  struct request request = {.call = call};
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, run_request, &request), 0);
  pthread_join(thread, NULL);
  return request.result;
}

/* ---- Liberties ---- */

TEST(work_runs_late) {
  bool late = false;
  for (uint32_t i = 1; i < PATIENCE && !late; i++) {
    put(a, 0, i);
    usleep(500);
    late = words[0] != i;
    OK(cuStreamSynchronize(a));
    assert_int_equal(words[0], i);
  }
  assert_true(late);
}

/* Two writes of word 0, of 1 and of 2, have been enqueued: each must sometimes be the last. */
static void assert_both_orders(void (*enqueue)(void *), void *data) {
  bool last[3] = {0};
  for (int i = 0; i < PATIENCE && !(last[1] && last[2]); i++) {
    enqueue(data);
    OK(cuCtxSynchronize());
    last[words[0]] = true;
  }
  assert_true(last[1] && last[2]);
}

static void write_on_both(__attribute__((unused)) void *data) {
  put(a, 0, 1);
  put(b, 0, 2);
}

static void launch(void *runnable) { OK(cuGraphLaunch(runnable, a)); }

TEST(streams_are_reordered) { assert_both_orders(write_on_both, NULL); }

TEST(branches_are_reordered) {
  begin(a);
  order(a, b);
  write_on_both(NULL);
  order(b, a);
  CUgraphExec runnable = instantiate(a);
  assert_both_orders(launch, runnable);
  OK(cuGraphExecDestroy(runnable));
}

TEST(a_copy_can_be_seen_half_done) {
  bool torn = false;
  for (int i = 0; i < PATIENCE && !torn; i++) {
    OK(cuMemsetD8Async(device, i, BYTES, a));
    OK(cuMemcpyDtoHAsync_v2(pinned, device, BYTES, b));
    OK(cuCtxSynchronize());
    torn = i && pinned[0] != pinned[BYTES - 1];
  }
  assert_true(torn);
}

TEST(a_dependency_through_a_value_sometimes_deadlocks) {
  bool passed = false, stuck = false;
  for (uint32_t i = 1; i < PATIENCE && !(passed && stuck); i++) {
    hold(a, 0, i);
    put(b, 0, i);
    *(becomes(0, i, 50) ? &passed : &stuck) = true;
    words[0] = i;
    OK(cuCtxSynchronize());
  }
  assert_true(passed && stuck);
}

/* Word 0 is 1, and the stream writes 2 and then waits for 1. Only an early test lets it pass. */
static bool passes_a_stale_wait(bool waits_between) {
  words[0] = 1;
  words[1] = words[2] = 0;
  hold(a, 2, 1);
  put(a, 0, 2);
  if (waits_between)
    hold(a, 0, 2);
  hold(a, 0, 1);
  put(a, 1, 1);
  words[2] = 1;
  assert_true(becomes(0, 2, PATIENCE));
  bool passed = becomes(1, 1, 3);
  while (!becomes(1, 1, 1)) /* either wait may still need its value */
    words[0] = 3 - words[0];
  OK(cuStreamSynchronize(a));
  return passed;
}

TEST(a_wait_may_be_tested_ahead_of_writes_but_not_of_waits) {
  int tries = 0;
  while (!passes_a_stale_wait(false))
    assert_in_range(++tries, 0, PATIENCE);
  for (int i = 0; i < 30; i++)
    assert_false(passes_a_stale_wait(true));
}

static void *enqueue_plenty(void *unused) {
  cuCtxSetCurrent(context);
  for (uint32_t i = 0; i < 2000; i++)
    cuStreamWriteValue32_v2(a, (uintptr_t)&words[1], i, 0);
  words[2] = 1;
  return unused;
}

TEST(a_full_queue_blocks_the_caller) {
  hold(a, 0, 1);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, enqueue_plenty, NULL), 0);
  assert_false(becomes(2, 1, 20));
  words[0] = 1;
  pthread_join(thread, NULL);
  OK(cuStreamSynchronize(a));
  assert_int_equal(words[1], 1999);
}

/* ---- Order ---- */

static void assert_ordered(CUstream first, CUstream second, bool by_event) {
  for (int i = 0; i < ROUNDS; i++) {
    put(first, 0, 1);
    if (by_event)
      order(first, second);
    put(second, 0, 2);
    OK(cuCtxSynchronize());
    assert_int_equal(words[0], 2);
  }
}

TEST(streams_and_events_order_work) {
  assert_ordered(a, a, false);
  assert_ordered(a, b, true);
}

TEST(the_legacy_stream_and_blocking_ones_wait_for_each_other) {
  assert_ordered(NULL, blocking, false);
  assert_ordered(blocking, CU_STREAM_LEGACY, false);
  assert_ordered(CU_STREAM_PER_THREAD, NULL, false);
  hold(a, 1, 1);
  OK(cuStreamQuery(NULL));
  hold(blocking, 1, 1);
  REFUSED(cuStreamQuery(NULL), NOT_READY);
  words[1] = 1;
}

TEST(an_event_tells_of_its_last_record) {
  CUevent timed;
  float milliseconds;
  OK(cuEventCreate(&timed, 0));
  OK(cuEventQuery(timed));
  REFUSED(cuEventElapsedTime_v2(&milliseconds, timed, timed), INVALID_HANDLE);
  hold(a, 0, 1);
  OK(cuEventRecord(timed, a));
  OK(cuEventRecord(event, a));
  REFUSED(cuEventQuery(timed), NOT_READY);
  REFUSED(cuEventElapsedTime_v2(&milliseconds, timed, timed), NOT_READY);
  words[0] = 1;
  OK(cuEventSynchronize(event));
  OK(cuEventElapsedTime_v2(&milliseconds, timed, timed));
  REFUSED(cuEventElapsedTime_v2(&milliseconds, timed, event), INVALID_HANDLE);
  OK(cuEventDestroy_v2(timed));
}

TEST(a_destroyed_stream_finishes_its_work) {
  CUstream brief;
  OK(cuStreamCreate(&brief, CU_STREAM_NON_BLOCKING));
  hold(brief, 0, 1);
  put(brief, 1, 1);
  OK(cuStreamDestroy_v2(brief));
  REFUSED(cuStreamQuery(brief), INVALID_HANDLE);
  words[0] = 1;
  OK(cuCtxSynchronize());
  assert_int_equal(words[1], 1);
}

static void call_the_driver(void *result) { *(CUresult *)result = cuStreamQuery(a); }

TEST(a_host_function_may_not_call_the_driver) {
  CUresult result = CUDA_SUCCESS;
  OK(cuLaunchHostFunc(a, call_the_driver, &result));
  OK(cuStreamSynchronize(a));
  REFUSED(result, NOT_PERMITTED);
}

/* ---- Memory and contexts ---- */

TEST(a_device_address_faults_on_the_host) {
  pid_t child = fork();
  if (!child) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, SIG_DFL);
    _exit(*(volatile char *)(uintptr_t)device); /* NOLINT(performance-no-int-to-ptr) */
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

TEST(fresh_memory_is_garbage) {
  assert_int_not_equal(pinned[0], 0);
  OK(cuMemcpyDtoH_v2(pinned, device, BYTES));
  assert_null(memchr(pinned, 0, BYTES));
}

TEST(bad_ranges_are_refused) {
  char pageable[8] = {0};
  CUdeviceptr freed;
  OK(cuMemAlloc_v2(&freed, 8));
  OK(cuMemFree_v2(freed));
  REFUSED(cuMemFree_v2(freed), INVALID_VALUE);
  REFUSED(cuMemcpyAsync((uintptr_t)pinned, freed, 8, a), INVALID_VALUE);
  REFUSED(cuMemcpyDtoHAsync_v2(pinned, device + 1, BYTES, a), INVALID_VALUE);
  REFUSED(cuMemcpyDtoHAsync_v2(pinned + 1, device, BYTES, a), INVALID_VALUE);
  REFUSED(cuMemcpyDtoHAsync_v2(pinned, (uintptr_t)pageable, 8, a), INVALID_VALUE);
  REFUSED(cuMemcpyDtoDAsync_v2(device, device + 4, 8, a), INVALID_VALUE);
  REFUSED(cuMemsetD8Async(device, 0, BYTES + 1, a), INVALID_VALUE);
}

/* Run as a program of its own, since the device's thread does not survive a fork. */
static int replay_on_freed_memory(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});
  set_up(NULL);
  begin(a);
  OK(cuMemsetD8Async(device, 0, BYTES, a));
  CUgraphExec runnable = instantiate(a);
  OK(cuMemFree_v2(device));
  launch(runnable);
  return cuCtxSynchronize();
}

TEST(work_on_freed_memory_aborts) {
  pid_t child = fork();
  if (!child)
    _exit(execl("/proc/self/exe", "test_driver", "freed", NULL));
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

TEST(values_live_in_mapped_memory) {
  static uint32_t word;
  CUdeviceptr address;
  REFUSED(cuStreamWaitValue32_v2(a, (uintptr_t)&word, 0, 0), INVALID_VALUE);
  REFUSED(cuStreamWriteValue32_v2(a, (uintptr_t)pinned, 0, 0), INVALID_VALUE);
  REFUSED(cuMemHostGetDevicePointer_v2(&address, pinned, 0), INVALID_VALUE);
  REFUSED(cuStreamWriteValue32_v2(a, device + 1, 0, 0), INVALID_VALUE);
  OK(cuMemHostRegister_v2(&word, sizeof word, CU_MEMHOSTREGISTER_DEVICEMAP));
  REFUSED(cuMemHostRegister_v2(&word, sizeof word, 0), HOST_MEMORY_ALREADY_REGISTERED);
  OK(cuMemHostGetDevicePointer_v2(&address, &word, 0));
  OK(cuStreamWriteValue32_v2(a, address, 7, 0));
  OK(cuMemHostUnregister(&word));
  assert_int_equal(word, 7);
}

TEST(pageable_memory_is_free_when_a_copy_returns) {
  for (int i = 0; i < ROUNDS; i++) {
    int sent = i, received = -1;
    OK(cuMemcpyHtoDAsync_v2(device, &sent, sizeof sent, a));
    *(volatile int *)&sent = -1;
    OK(cuMemcpyDtoHAsync_v2(&received, device, sizeof received, a));
    assert_int_equal(received, i);
  }
}

TEST(a_pointer_has_a_type) {
  unsigned type;
  OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device + 1));
  assert_int_equal(type, CU_MEMORYTYPE_DEVICE);
  OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)pinned));
  assert_int_equal(type, CU_MEMORYTYPE_HOST);
  REFUSED(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)&type),
          INVALID_VALUE);
}

TEST(calls_need_a_context) {
  CUcontext popped;
  CUdeviceptr memory;
  OK(cuCtxPopCurrent_v2(&popped));
  REFUSED(cuMemAlloc_v2(&memory, 1), INVALID_CONTEXT);
  REFUSED(cuMemsetD8Async(device, 0, 1, a), INVALID_CONTEXT);
  REFUSED(cuCtxPopCurrent_v2(NULL), INVALID_CONTEXT);
  OK(cuCtxPushCurrent_v2(popped));
}

/* ---- Captures ---- */

TEST(a_capture_can_not_be_awaited) {
  begin(a);
  REFUSED(cuStreamSynchronize(a), STREAM_CAPTURE_UNSUPPORTED);
  end_invalidated(a);
  OK(cuStreamBeginCapture_v2(a, CU_STREAM_CAPTURE_MODE_RELAXED));
  REFUSED(cuStreamQuery(a), STREAM_CAPTURE_UNSUPPORTED);
  end_invalidated(a);
  OK(cuStreamBeginCapture_v2(a, CU_STREAM_CAPTURE_MODE_RELAXED));
  REFUSED(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
  end_invalidated(a);
  OK(cuStreamBeginCapture_v2(a, CU_STREAM_CAPTURE_MODE_RELAXED));
  OK(cuEventRecord(event, a));
  REFUSED(cuEventQuery(event), CAPTURED_EVENT);
  end_invalidated(a);
  REFUSED(cuEventSynchronize(event), CAPTURED_EVENT);
  REFUSED(cuStreamWaitEvent(b, event, 0), CAPTURED_EVENT);
}

static CUstreamCaptureMode callers_mode;

static CUresult allocate(void) {
  CUstreamCaptureMode mode = callers_mode;
  CUdeviceptr memory;
  cuThreadExchangeStreamCaptureMode(&mode);
  CUresult result = cuMemAlloc_v2(&memory, 1);
  if (!result)
    result = cuMemFree_v2(memory);
  cuThreadExchangeStreamCaptureMode(&mode);
  return result;
}

TEST(modes_decide_on_unsafe_calls) {
  /* By the capture's mode, then the caller's: global, thread-local, relaxed. */
  static const bool refused_here[3][3] = {{1, 1, 0}, {1, 1, 0}, {0, 0, 0}};
  static const bool refused_elsewhere[3][3] = {{1, 0, 0}, {0, 0, 0}, {0, 0, 0}};
  for (int i = 0; i < 2 * 3 * 3; i++) {
    int here = i % 2, mode = i / 2 % 3;
    callers_mode = i / 6;
    OK(cuStreamBeginCapture_v2(a, mode));
    CUresult result = here ? allocate() : on_another_thread(allocate);
    bool refused = (here ? refused_here : refused_elsewhere)[mode][callers_mode];
    assert_int_equal(result, refused ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS);
    (refused ? end_invalidated : end_valid)(a);
  }
}

TEST(the_legacy_stream_stays_out_of_captures) {
  CUstreamCaptureStatus status;
  REFUSED(cuStreamBeginCapture_v2(NULL, 0), STREAM_CAPTURE_UNSUPPORTED);
  begin(a);
  put(NULL, 0, 1);
  end_valid(a);
  begin(blocking);
  REFUSED(cuStreamIsCapturing(NULL, &status), STREAM_CAPTURE_IMPLICIT);
  end_valid(blocking);
  begin(blocking);
  REFUSED(cuMemsetD8Async(device, 0, 1, NULL), STREAM_CAPTURE_IMPLICIT);
  end_invalidated(blocking);
}

TEST(waits_stay_within_a_capture) {
  REFUSED(cuEventRecordWithFlags(event, b, CU_EVENT_RECORD_EXTERNAL), ILLEGAL_STATE);
  REFUSED(cuStreamWaitEvent(b, event, CU_EVENT_WAIT_EXTERNAL), ILLEGAL_STATE);
  OK(cuEventRecord(event, b));
  begin(a);
  REFUSED(cuStreamWaitEvent(a, event, 0), STREAM_CAPTURE_ISOLATION);
  end_invalidated(a);
  begin(a);
  begin(b);
  OK(cuEventRecord(event, b));
  REFUSED(cuStreamWaitEvent(a, event, 0), STREAM_CAPTURE_MERGE);
  end_invalidated(a);
  end_invalidated(b);
}

static CUresult end_a(void) { return cuStreamEndCapture(a, &(CUgraph){0}); }

TEST(a_capture_ends_where_it_began) {
  begin(a);
  REFUSED(cuStreamBeginCapture_v2(a, 0), ILLEGAL_STATE);
  order(a, b);
  put(b, 0, 1);
  REFUSED(end_a(), STREAM_CAPTURE_UNJOINED);
  begin(a);
  order(a, b);
  REFUSED(cuStreamEndCapture(b, &(CUgraph){0}), STREAM_CAPTURE_UNMATCHED);
  end_invalidated(a);
  begin(a);
  REFUSED(on_another_thread(end_a), STREAM_CAPTURE_WRONG_THREAD);
  REFUSED(end_a(), ILLEGAL_STATE);
  assert_int_equal(words[0], 0);
}

/* ---- Graphs ---- */

TEST(a_graph_keeps_addresses_and_reads_them_afresh) {
  begin(a);
  OK(cuMemcpyHtoDAsync_v2(device, pinned, 1, a));
  OK(cuMemcpyDtoHAsync_v2(pinned + 1, device, 1, a));
  CUgraphExec runnable = instantiate(a);
  for (char i = 0; i < 100; i++) {
    pinned[0] = i;
    launch(runnable);
    OK(cuStreamSynchronize(a));
    assert_int_equal(pinned[1], i);
  }
  OK(cuGraphExecDestroy(runnable));
}

static void enter_section(void *unused) {
  (void)unused;
  words[1] += words[0]++;
}

static void leave_section(void *unused) {
  (void)unused;
  words[0]--;
}

TEST(launches_of_a_graph_never_overlap) {
  begin(a);
  OK(cuLaunchHostFunc(a, enter_section, NULL));
  OK(cuLaunchHostFunc(a, leave_section, NULL));
  CUgraphExec runnable = instantiate(a);
  for (int i = 0; i < ROUNDS; i++)
    OK(cuGraphLaunch(runnable, i % 2 ? a : b));
  OK(cuGraphExecDestroy(runnable));
  OK(cuCtxSynchronize());
  assert_int_equal(words[1], 0);
}

TEST(external_events_take_effect_at_the_launch) {
  begin(a);
  OK(cuStreamWaitEvent(a, event, CU_EVENT_WAIT_EXTERNAL));
  OK(cuMemcpyDtoDAsync_v2((uintptr_t)&words[1], (uintptr_t)&words[0], sizeof *words, a));
  OK(cuEventRecordWithFlags(event, a, CU_EVENT_RECORD_EXTERNAL));
  CUgraphExec runnable = instantiate(a);
  for (uint32_t i = 1; i < ROUNDS; i++) {
    put(b, 0, i);
    OK(cuEventRecord(event, b));
    launch(runnable);
    OK(cuEventSynchronize(event));
    assert_int_equal(words[1], i);
  }
  OK(cuGraphExecDestroy(runnable));
}

static void note_destruction(void *creator) {
  words[1] = pthread_equal(*(pthread_t *)creator, pthread_self()) ? 2 : 1;
}

TEST(a_user_object_outlives_the_graph_and_its_launches) {
  pthread_t self = pthread_self();
  CUuserObject object;
  CUgraph graph;
  size_t nodes;
  REFUSED(cuUserObjectCreate(&object, &self, note_destruction, 1, 0), INVALID_VALUE);
  OK(cuUserObjectCreate(&object, &self, note_destruction, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  begin(a);
  hold(a, 0, 1);
  OK(cuStreamGetCaptureInfo_v2(a, &(CUstreamCaptureStatus){0}, NULL, &graph, NULL, NULL));
  OK(cuGraphGetNodes(graph, NULL, &nodes));
  assert_int_equal(nodes, 1);
  OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  CUgraphExec runnable = instantiate(a);
  assert_false(becomes(1, 1, 10));
  launch(runnable);
  OK(cuGraphExecDestroy(runnable));
  assert_false(becomes(1, 1, 10));
  words[0] = 1;
  assert_true(becomes(1, 1, PATIENCE));
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, __attribute__((unused)) char **argv) {
  unsetenv("STAND_IN_PROMPT");
  if (argc > 1)
    return replay_on_freed_memory();
  const struct CMUnitTest tests[] = {
      CASE(work_runs_late),
      CASE(streams_are_reordered),
      CASE(branches_are_reordered),
      CASE(a_copy_can_be_seen_half_done),
      CASE(a_dependency_through_a_value_sometimes_deadlocks),
      CASE(a_wait_may_be_tested_ahead_of_writes_but_not_of_waits),
      CASE(a_full_queue_blocks_the_caller),
      CASE(streams_and_events_order_work),
      CASE(the_legacy_stream_and_blocking_ones_wait_for_each_other),
      CASE(an_event_tells_of_its_last_record),
      CASE(a_destroyed_stream_finishes_its_work),
      CASE(a_host_function_may_not_call_the_driver),
      CASE(a_device_address_faults_on_the_host),
      CASE(fresh_memory_is_garbage),
      CASE(bad_ranges_are_refused),
      CASE(work_on_freed_memory_aborts),
      CASE(values_live_in_mapped_memory),
      CASE(pageable_memory_is_free_when_a_copy_returns),
      CASE(a_pointer_has_a_type),
      CASE(calls_need_a_context),
      CASE(a_capture_can_not_be_awaited),
      CASE(modes_decide_on_unsafe_calls),
      CASE(the_legacy_stream_stays_out_of_captures),
      CASE(waits_stay_within_a_capture),
      CASE(a_capture_ends_where_it_began),
      CASE(a_graph_keeps_addresses_and_reads_them_afresh),
      CASE(launches_of_a_graph_never_overlap),
      CASE(external_events_take_effect_at_the_launch),
      CASE(a_user_object_outlives_the_graph_and_its_launches),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
