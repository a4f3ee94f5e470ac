/* A byte stream each way, over one queue pair. These are the module's functions of the same names.
 */
#ifndef RONDO_RDMA_STREAM_H
#define RONDO_RDMA_STREAM_H

#include "link/rdma.h"

struct link *stream_open(struct rdma_domain *domain, const struct rdma_request *request,
                         struct rdma_endpoint *ours, struct rdma_refusal *refusal);
bool stream_connect(struct link *link, const struct rdma_endpoint *theirs,
                    struct rdma_refusal *refusal);
void stream_adopt(struct link *link, struct link *tcp);

#endif
