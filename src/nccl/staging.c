#include "staging.h"

#include "driver.h"
#include "os/lock.h"

#include <stdlib.h>

#define QUERY_EVERY 200e-6

static struct lock lock = LOCK_INITIALIZER;
static struct nccl_staging *spares;

static struct nccl_staging *take_spare(unsigned long long context_id) {
  lock_take(&lock);
  struct nccl_staging **place = &spares;
  while (*place && (*place)->context_id != context_id)
    place = &(*place)->next_spare;
  struct nccl_staging *spare = *place;
  if (spare)
    *place = spare->next_spare;
  lock_release(&lock);
  return spare;
}

void staging_give_back(struct nccl_staging *staging) {
  lock_take(&lock);
  staging->next_spare = spares;
  spares = staging;
  lock_release(&lock);
}

/* CUDA's runtime lets go of its context at exit, which would unmap what a proxy still polls. */
static ncclResult_t keep_context(CUdevice device) {
  int is_active;
  CHECK(CUDA(cuDevicePrimaryCtxGetState, device, &(unsigned){0}, &is_active));
  return is_active ? CUDA(cuDevicePrimaryCtxRetain, &(CUcontext){NULL}, device) : ncclSuccess;
}

static ncclResult_t equip(void *staging) {
  struct nccl_staging *s = staging;
  CHECK(CUDA(cuCtxGetDevice, &s->device));
  CHECK(keep_context(s->device));
  CHECK(CUDA(cuEventCreate, &s->last_batch, CU_EVENT_DISABLE_TIMING));
  CHECK(CUDA(cuEventCreate, &s->last_captured, CU_EVENT_DISABLE_TIMING));
  CHECK(CUDA(cuEventCreate, &s->join, CU_EVENT_DISABLE_TIMING));
  CHECK(CUDA(cuMemHostAlloc, (void **)&s->slots, SLOTS * sizeof *s->slots,
             CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
  for (int i = 0; i < SLOTS; i++)
    s->slots[i].doorbell = DOORBELL_IDLE;
  return CUDA(cuMemHostGetDevicePointer, &s->slots_on_gpu, s->slots, 0);
}

ncclResult_t staging_take(CUcontext context, struct nccl_staging **staging) {
  struct nccl_staging fresh = {.context = context};
  CHECK(CUDA(cuCtxGetId, context, &fresh.context_id));
  if ((*staging = take_spare(fresh.context_id)))
    return ncclSuccess;
  CHECK(driver_call_in(context, equip, &fresh));
  if (!(*staging = malloc(sizeof fresh)))
    return OUT_OF_MEMORY();
  **staging = fresh;
  return ncclSuccess;
}

static ncclResult_t query(void *event) {
  return cuda.cuEventQuery(event) == CUDA_ERROR_NOT_READY ? ncclInProgress : ncclSuccess;
}

/* A context that has failed runs nothing more, so its batches count as ended. */
bool staging_await(struct nccl_staging *s, double seconds) {
  for (double end = clock_now() + seconds;
       driver_call_in(s->context, query, s->last_batch) == ncclInProgress;
       poll_for(NULL, 0, QUERY_EVERY))
    if (clock_now() >= end)
      return false;
  return true;
}
