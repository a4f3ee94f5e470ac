/* The driver's start, its devices, their primary contexts, and each thread's stack of them. */
#include "internal.h"

#include <stdio.h>

enum { VERSION = 13000, STACK_DEPTH = 32 };

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local bool on_device_thread;

static int device_count; /* 0 until cuInit succeeds */
static struct CUctx_st contexts[MOST_DEVICES];
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int depth;

CUcontext current_context(void) { return depth ? stack[depth - 1] : NULL; }

/* cuInit: it comes before any other call. cuLaunchHostFunc, cuUserObjectCreate: callbacks may not
 * call the driver. Undocumented: whether a call that names a stream needs a current context. */
CUresult enter(enum need need) {
  pthread_mutex_lock(&driver_lock);
  REQUIRE(!on_device_thread, NOT_PERMITTED);
  REQUIRE(device_count, NOT_INITIALIZED);
  if (need == NEEDS_CONTEXT) {
    REQUIRE(current_context(), INVALID_CONTEXT);
    REQUIRE(current_context()->references, CONTEXT_IS_DESTROYED);
  }
  return CUDA_SUCCESS;
}

void leave(const CUresult *entered) {
  (void)entered;
  pthread_mutex_unlock(&driver_lock);
}

static uint64_t setting(const char *name, uint64_t otherwise) {
  const char *text = getenv(name);
  return text && *text ? strtoull(text, NULL, 10) : otherwise;
}

static void start(void) {
  uint64_t wanted = setting("STAND_IN_GPUS", 1);
  device_count = wanted < MOST_DEVICES ? (int)wanted : MOST_DEVICES;
  chance_seed(setting("STAND_IN_SEED", 0) << 16 ^ setting("RONDO_RANK", 0),
              setting("STAND_IN_PROMPT", 0));
  for (int i = 0; i < device_count; i++)
    contexts[i].device = i;
  if (device_count)
    device_start();
}

CUresult cuInit(unsigned flags) {
  REQUIRE(flags == 0, INVALID_VALUE);
  pthread_mutex_lock(&driver_lock);
  if (!device_count)
    start();
  CUresult result = device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
  pthread_mutex_unlock(&driver_lock);
  return result;
}

CUresult cuDriverGetVersion(int *version) {
  REQUIRE(version, INVALID_VALUE);
  *version = VERSION;
  return CUDA_SUCCESS;
}

/* ---- Devices ---- */

static bool is_device(CUdevice device) { return device >= 0 && device < device_count; }

CUresult cuDeviceGetCount(int *count) {
  ENTER(NEEDS_INIT);
  *count = device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER(NEEDS_INIT);
  REQUIRE(is_device(ordinal), INVALID_DEVICE);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
  ENTER(NEEDS_INIT);
  REQUIRE(is_device(device), INVALID_DEVICE);
  REQUIRE(room > 0, INVALID_VALUE);
  snprintf(name, room, "Stand-in GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
  ENTER(NEEDS_INIT);
  REQUIRE(is_device(device), INVALID_DEVICE);
  *bytes = DEVICE_BYTES;
  return CUDA_SUCCESS;
}

/* A discrete GPU of capability 9.0, with no optional feature. */
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  ENTER(NEEDS_INIT);
  REQUIRE(is_device(device), INVALID_DEVICE);
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0;
  return CUDA_SUCCESS;
}

/* ---- Contexts ---- */

/* cuDevicePrimaryCtxRetain: it does not make the context current. cuCtxGetId: no id is reused. */
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  static unsigned long long last_id;
  ENTER(NEEDS_INIT);
  REQUIRE(is_device(device), INVALID_DEVICE);
  *context = &contexts[device];
  if (contexts[device].references++ == 0)
    contexts[device].id = ++last_id;
  return CUDA_SUCCESS;
}

/* cuDevicePrimaryCtxRelease: the last release resets the context, but leaves it on the stacks.
 * The stand-in refuses calls from then on, and frees nothing. */
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  ENTER(NEEDS_INIT);
  REQUIRE(is_device(device), INVALID_DEVICE);
  REQUIRE(contexts[device].references, INVALID_CONTEXT);
  contexts[device].references--;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  ENTER(NEEDS_INIT);
  REQUIRE(is_device(device), INVALID_DEVICE);
  *flags = 0;
  *active = contexts[device].references > 0;
  return CUDA_SUCCESS;
}

static bool is_context(CUcontext context) {
  for (int i = 0; i < device_count; i++)
    if (context == &contexts[i])
      return true;
  return false;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER(NEEDS_INIT);
  *context = current_context();
  return CUDA_SUCCESS;
}

/* cuCtxSetCurrent: it replaces the top of the stack, and NULL pops it. */
CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(NEEDS_INIT);
  REQUIRE(!context || is_context(context), INVALID_CONTEXT);
  if (depth)
    depth--;
  if (context)
    stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  ENTER(NEEDS_INIT);
  REQUIRE(is_context(context), INVALID_CONTEXT);
  if (depth == STACK_DEPTH)
    die("contexts are pushed and never popped");
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  ENTER(NEEDS_INIT);
  REQUIRE(depth, INVALID_CONTEXT);
  if (context)
    *context = current_context();
  depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  ENTER(NEEDS_CONTEXT);
  *device = current_context()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  ENTER(NEEDS_INIT);
  if (!context)
    context = current_context();
  REQUIRE(context && is_context(context), INVALID_CONTEXT);
  REQUIRE(context->references, CONTEXT_IS_DESTROYED);
  *id = context->id;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  ENTER(NEEDS_CONTEXT);
  TRY(capture_allows_context_wait(current_context()));
  context_await(current_context());
  return CUDA_SUCCESS;
}
