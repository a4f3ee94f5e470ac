/* The host's part of a step: rondo's calls, on the data that the stream has put in a slot. */
#ifndef RONDO_NCCL_STEP_H
#define RONDO_NCCL_STEP_H

#include "batch.h"
#include "outbox.h"

/* If it fails, receives may still be using the slot. */
ncclResult_t step_run(struct nccl_step step, char *slot, rondo_comm *group,
                      struct nccl_outbox *outbox);

/* For once the job has failed, or this rank has left the group. It ends those receives, and fills
 * the outputs with bytes that are NaN in every type of float, so that they pass for no result. */
void step_spoil(struct nccl_step step, char *slot);

#endif
