#include "gpu.h"

#include "cli/local/replace.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

struct nccl_front front;

/* ---- Failures and hangs ---- */

static const char *stage = "starting";
static const char *volatile hang_message;

void gpu_must(ncclResult_t result, bool is_front) {
  if (result != ncclSuccess)
    cli_exit(EXIT_FAILED, "nccl: %s failed: %s", stage,
             is_front ? front.ncclGetLastError(NULL) : rondo_last_error());
}

/* A stream that hangs cannot be woken, and would hang the exit handlers too. */
static void report_hang(__attribute__((unused)) int signal) {
  (void)!write(STDERR_FILENO, hang_message, strlen(hang_message));
  _exit(EXIT_FAILED);
}

void gpu_begin_stage(const char *name, unsigned seconds) {
  fflush(stdout);
  stage = name;
  hang_message = text_format("rondo doctor: nccl: %s did not end within %u s\n", name, seconds);
  signal(SIGALRM, report_hang);
  alarm(seconds);
}

/* ---- Opening ---- */

static void load_front(void) {
  void *library = dlopen(replace_find_nccl(), RTLD_NOW);
#define FIND(name) &&(front.name = (typeof(name) *)dlsym(library, #name))
  if (!(library FRONT_FUNCTIONS(FIND)))
    cli_exit(EXIT_FAILED, "cannot load rondo's stand-in for NCCL: %s", dlerror());
}

static int attribute(CUdevice_attribute which, CUdevice device) {
  int value;
  MUST_CUDA(cuDeviceGetAttribute, &value, which, device);
  return value;
}

static const char *cuda_variables(void) {
  const char *text = "";
  for (char **setting = environ; *setting; setting++)
    if (text_starts_with(*setting, "CUDA_DEVICE_") || text_starts_with(*setting, "CUDA_LAUNCH_"))
      text = text_format("%s, %s", text, *setting);
  return text;
}

static const char *describe(int ordinal, int count) {
  CUdevice device;
  char name[128];
  int version;
  struct utsname system;
  MUST_CUDA(cuCtxGetDevice, &device);
  MUST_CUDA(cuDeviceGetName, name, sizeof name, device);
  MUST_CUDA(cuDriverGetVersion, &version);
  uname(&system);
  return text_format(
      "GPU %d of %d, %s, sm_%d%d%s, driver for CUDA %d.%d, Linux %s on %s%s", ordinal, count, name,
      attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
      attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device),
      attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED, device) ? ", integrated" : "", version / 1000,
      version % 1000 / 10, system.release, system.machine, cuda_variables());
}

static ncclResult_t take_gpu(const char **description) {
  int count;
  CUcontext context;
  CHECK(driver_load());
  CHECK(CUDA(cuDeviceGetCount, &count));
  const char *local_rank = getenv("LOCAL_RANK") ?: getenv("RONDO_LOCAL_RANK") ?: "0";
  int ordinal = (int)(strtoul(local_rank, NULL, 10) % MAX(count, 1));
  CHECK(driver_primary_context(ordinal, &context));
  CHECK(CUDA(cuCtxPushCurrent, context));
  *description = describe(ordinal, count);
  return ncclSuccess;
}

bool gpu_open(const char **description) {
  load_front();
  if (take_gpu(description) == ncclSuccess)
    return true;
  *description = text_format("no GPU: %s", rondo_last_error());
  return false;
}

/* ---- Streams and calls ---- */

static void *allocate_on_gpu(size_t bytes) {
  CUdeviceptr address;
  MUST_CUDA(cuMemAlloc, &address, bytes);
  return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

struct gpu_stream gpu_stream_new(size_t bytes) {
  struct gpu_stream s = {.send = allocate_on_gpu(bytes), .recv = allocate_on_gpu(bytes)};
  MUST_CUDA(cuStreamCreate, &s.stream, CU_STREAM_NON_BLOCKING);
  MUST_CUDA(cuEventCreate, &s.event, CU_EVENT_DISABLE_TIMING);
  MUST_CUDA(cuMemHostAlloc, (void **)&s.inputs, bytes, 0);
  MUST_CUDA(cuMemHostAlloc, (void **)&s.outputs, bytes, 0);
  return s;
}

void gpu_copy(const struct gpu_stream *s, void *to, const void *from, size_t bytes) {
  MUST_CUDA(cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from, bytes, s->stream);
}

void gpu_join(const struct gpu_stream *earlier, const struct gpu_stream *later) {
  MUST_CUDA(cuEventRecordWithFlags, earlier->event, earlier->stream, 0);
  MUST_CUDA(cuStreamWaitEvent, later->stream, earlier->event, 0);
}

void gpu_call_capture(struct gpu_call *call) {
  CUgraph graph;
  MUST_CUDA(cuStreamBeginCapture, call->on->stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  call->issue(call);
  MUST_CUDA(cuStreamEndCapture, call->on->stream, &graph);
  MUST_CUDA(cuGraphInstantiateWithFlags, &call->graph, graph, 0);
  MUST_CUDA(cuGraphDestroy, graph);
}

void gpu_call_start(const struct gpu_call *call) {
  if (call->graph)
    MUST_CUDA(cuGraphLaunch, call->graph, call->on->stream);
  else
    call->issue(call);
}

void gpu_call_free(struct gpu_call *call) {
  if (call->graph)
    MUST_CUDA(cuGraphExecDestroy, call->graph);
}
