/* For a program that has a rondo job of its own, as the PyTorch back end has. Its job and the
 * front's communicators then share one node. */
#ifndef RONDO_NCCL_EMBEDDING_H
#define RONDO_NCCL_EMBEDDING_H

#include "nccl.h"

#include <rondo.h>

#include <stdbool.h>

/* Makes later communicators groups of this job. All its ranks call it. A failure leaves its cause
 * in rondo_last_error(). */
EXPORTED rondo_status rondo_nccl_attach(rondo_comm *job);

/* Takes that back. Returns whether communicators remain, which need the job to go on. */
EXPORTED bool rondo_nccl_detach(void);

/* Calls that fail from now on leave the program's exit status alone. If it has succeeded, the calls
 * that are still on their streams get a while to end. */
EXPORTED void rondo_nccl_end_program(bool has_succeeded);

#endif
