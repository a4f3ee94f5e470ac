/* The communicator that a server's tensor split adds up its partial results with. */
#ifndef RONDO_LLAMA_COMMUNICATOR_H
#define RONDO_LLAMA_COMMUNICATOR_H

#include "ggml.h"

/* Joins the job of all the servers, unless this one has. Like the functions below, it ends the
 * process if it fails: llama.cpp would go on, by a slower way or without the cause. */
void communicator_join(void);

void *communicator_new(struct ggml_backend *backend, int rank, int ranks,
                       ggml_backend_comm_bootstrap_callback allgather, void *data);
bool communicator_allreduce(void *context, struct ggml_tensor **tensors);
void communicator_free(void *context);

#endif
