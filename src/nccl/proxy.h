/* A communicator's thread, which answers the stream's doorbells by making rondo's calls. */
#ifndef RONDO_NCCL_PROXY_H
#define RONDO_NCCL_PROXY_H

#include "staging.h"

struct nccl_proxy;

/* If it succeeds, the proxy owns the group and the staging. */
ncclResult_t proxy_start(rondo_comm *group, struct nccl_staging *staging,
                         struct nccl_proxy **proxy);

/* Gives the batch its id, and two references: the caller's, and that of its graph or its one run.
 */
ncclResult_t proxy_add(struct nccl_proxy *proxy, struct nccl_batch *batch);

/* Drops a reference to a batch. It calls no CUDA and does not block, as a graph's destructor must
 * not. */
void proxy_release(void *data);

bool proxy_has_batch_in(struct nccl_proxy *proxy, uint64_t capture);

bool proxy_is_receiving(const struct nccl_proxy *proxy);

/* The communicator's first failure, with its cause; or success. */
ncclResult_t proxy_check(struct nccl_proxy *proxy);

/* From now on every step gets spoilt outputs, or the watchdog ends the process, after a grace in
 * which the program can end or abort. The other ranks would wait for those steps, so this fails the
 * job too. */
void proxy_fail(struct nccl_proxy *proxy, ncclResult_t result);

/* Likewise, but spoilt outputs come at once, and it fails the job only if a collective is stuck. It
 * gives the streams a moment to get past their calls. */
void proxy_abort(struct nccl_proxy *proxy);

/* Gives it up, after that. The proxy stays until no stream or graph can ring it and its sends have
 * arrived, and then frees itself. */
void proxy_close(struct nccl_proxy *proxy);

#endif
