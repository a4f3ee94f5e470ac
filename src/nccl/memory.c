/* NCCL's calls for the GPU's memory. rondo stages every buffer alike, and has no memory of its own
 * there. So it has nothing to register or to suspend. */
#include "communicator.h"
#include "driver.h"

struct nccl_allocation {
  CUdeviceptr address;
  size_t bytes;
};

static ncclResult_t allocate(void *allocation) {
  struct nccl_allocation *a = allocation;
  return CUDA(cuMemAlloc, &a->address, a->bytes);
}

static ncclResult_t release(void *memory) { return CUDA(cuMemFree, (uintptr_t)memory); }

static ncclResult_t call_in_current_context(ncclResult_t (*function)(void *data), void *data) {
  CUcontext context;
  CHECK(driver_current_context(&context));
  return driver_call_in(context, function, data);
}

ncclResult_t ncclMemAlloc(void **memory, size_t bytes) {
  REQUIRE(memory);
  struct nccl_allocation allocation = {0, bytes};
  if (bytes > 0)
    CHECK(call_in_current_context(allocate, &allocation));
  *memory = (void *)(uintptr_t)allocation.address; /* NOLINT(performance-no-int-to-ptr) */
  return ncclSuccess;
}

ncclResult_t ncclMemFree(void *memory) {
  return memory ? call_in_current_context(release, memory) : ncclSuccess;
}

static ncclResult_t check(ncclComm_t comm, const char *function) {
  HOLD(comm, function);
  return ncclSuccess;
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void *memory, UNUSED size_t bytes, void **handle) {
  REQUIRE(handle);
  *handle = memory;
  return check(comm, __func__);
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, UNUSED void *handle) {
  return check(comm, __func__);
}

/* NCCL too gives no window where its ranks cannot share memory. */
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, UNUSED void *memory, UNUSED size_t bytes,
                                    ncclWindow_t *window, UNUSED int flags) {
  REQUIRE(window);
  *window = NULL;
  return check(comm, __func__);
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, UNUSED ncclWindow_t window) {
  return check(comm, __func__);
}

ncclResult_t ncclCommSuspend(ncclComm_t comm, UNUSED int flags) {
  HOLD(comm, __func__);
  comm->is_suspended = true;
  return ncclSuccess;
}

ncclResult_t ncclCommResume(ncclComm_t comm) {
  HOLD(comm, __func__);
  comm->is_suspended = false;
  return ncclSuccess;
}

ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t which, uint64_t *value) {
  REQUIRE(value);
  HOLD(comm, __func__);
  if ((unsigned)which > ncclStatGpuMemTotal)
    return FAIL(ncclInvalidArgument, "%s: %d is not a known memory statistic", __func__,
                (int)which);
  *value = which == ncclStatGpuMemSuspended && comm->is_suspended;
  return ncclSuccess;
}
