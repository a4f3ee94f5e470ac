/* What a communicator has of CUDA's: pinned memory, and the events that order its calls. */
#ifndef RONDO_NCCL_STAGING_H
#define RONDO_NCCL_STAGING_H

#include "batch.h"

#include <stdalign.h>
#include <stdatomic.h>

/* The stream empties and fills one while the proxy works in the other. */
enum { SLOTS = 2 };

/* A doorbell goes from idle to a batch's id, by the stream; to answered, by the proxy; and to idle
 * again, by the stream. The slot is the proxy's only while its doorbell has an id. */
enum { DOORBELL_IDLE = 0, DOORBELL_ANSWERED = INT32_MAX };

struct nccl_slot {
  alignas(128) _Atomic uint32_t doorbell;
  alignas(128) char bytes[SLOT_BYTES];
};

struct nccl_staging {
  struct nccl_slot *slots;
  CUdeviceptr slots_on_gpu; /* the same memory */
  CUcontext context;
  unsigned long long context_id; /* which differs after a reset, where the handle may not */
  CUdevice device;

  CUevent last_batch;    /* ends with the last batch that was enqueued or launched in a graph */
  CUevent last_captured; /* ends with the last batch that was captured, inside its capture */
  CUevent join;          /* for a moment, between the streams of a group */

  struct nccl_staging *next_spare;
};

ncclResult_t staging_take(CUcontext context, struct nccl_staging **staging);

/* Keeps it for a later communicator, and calls no CUDA. Freeing pinned memory waits for the whole
 * GPU, and could deadlock with the calls of other communicators. */
void staging_give_back(struct nccl_staging *staging);

/* Returns whether all the batches so far have ended within that time, which may be INFINITY. */
bool staging_await(struct nccl_staging *staging, double seconds);

#endif
