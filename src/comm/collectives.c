/* The public collectives, each as it blocks and as it does not. */
#include "comm/request.h"

rondo_status rondo_allreduce(rondo_comm *comm, const void *send, void *recv, size_t count,
                             rondo_type type, rondo_op op) {
  struct arguments call = {RONDO_ALLREDUCE, send, recv, count, .type = type, .op = op};
  return request_run(comm, &call);
}

rondo_status rondo_iallreduce(rondo_comm *comm, const void *send, void *recv, size_t count,
                              rondo_type type, rondo_op op, rondo_request **request) {
  struct arguments call = {RONDO_ALLREDUCE, send, recv, count, .type = type, .op = op};
  return request_start(comm, &call, request);
}

rondo_status rondo_reduce_scatter(rondo_comm *comm, const void *send, void *recv, size_t count,
                                  rondo_type type, rondo_op op) {
  struct arguments call = {RONDO_REDUCE_SCATTER, send, recv, count, .type = type, .op = op};
  return request_run(comm, &call);
}

rondo_status rondo_ireduce_scatter(rondo_comm *comm, const void *send, void *recv, size_t count,
                                   rondo_type type, rondo_op op, rondo_request **request) {
  struct arguments call = {RONDO_REDUCE_SCATTER, send, recv, count, .type = type, .op = op};
  return request_start(comm, &call, request);
}

rondo_status rondo_reduce(rondo_comm *comm, const void *send, void *recv, size_t count,
                          rondo_type type, rondo_op op, int root) {
  struct arguments call = {RONDO_REDUCE, send, recv, count, .type = type, .op = op, .root = root};
  return request_run(comm, &call);
}

rondo_status rondo_ireduce(rondo_comm *comm, const void *send, void *recv, size_t count,
                           rondo_type type, rondo_op op, int root, rondo_request **request) {
  struct arguments call = {RONDO_REDUCE, send, recv, count, .type = type, .op = op, .root = root};
  return request_start(comm, &call, request);
}

rondo_status rondo_allgather(rondo_comm *comm, const void *send, void *recv, size_t count,
                             rondo_type type) {
  struct arguments call = {RONDO_ALLGATHER, send, recv, count, .type = type};
  return request_run(comm, &call);
}

rondo_status rondo_iallgather(rondo_comm *comm, const void *send, void *recv, size_t count,
                              rondo_type type, rondo_request **request) {
  struct arguments call = {RONDO_ALLGATHER, send, recv, count, .type = type};
  return request_start(comm, &call, request);
}

rondo_status rondo_alltoall(rondo_comm *comm, const void *send, void *recv, size_t count,
                            rondo_type type) {
  struct arguments call = {RONDO_ALLTOALL, send, recv, count, .type = type};
  return request_run(comm, &call);
}

rondo_status rondo_ialltoall(rondo_comm *comm, const void *send, void *recv, size_t count,
                             rondo_type type, rondo_request **request) {
  struct arguments call = {RONDO_ALLTOALL, send, recv, count, .type = type};
  return request_start(comm, &call, request);
}

rondo_status rondo_broadcast(rondo_comm *comm, void *buffer, size_t count, rondo_type type,
                             int root) {
  struct arguments call = {RONDO_BROADCAST, buffer, buffer, count, .type = type, .root = root};
  return request_run(comm, &call);
}

rondo_status rondo_ibroadcast(rondo_comm *comm, void *buffer, size_t count, rondo_type type,
                              int root, rondo_request **request) {
  struct arguments call = {RONDO_BROADCAST, buffer, buffer, count, .type = type, .root = root};
  return request_start(comm, &call, request);
}

rondo_status rondo_gather(rondo_comm *comm, const void *send, void *recv, size_t count,
                          rondo_type type, int root) {
  struct arguments call = {RONDO_GATHER, send, recv, count, .type = type, .root = root};
  return request_run(comm, &call);
}

rondo_status rondo_igather(rondo_comm *comm, const void *send, void *recv, size_t count,
                           rondo_type type, int root, rondo_request **request) {
  struct arguments call = {RONDO_GATHER, send, recv, count, .type = type, .root = root};
  return request_start(comm, &call, request);
}

rondo_status rondo_scatter(rondo_comm *comm, const void *send, void *recv, size_t count,
                           rondo_type type, int root) {
  struct arguments call = {RONDO_SCATTER, send, recv, count, .type = type, .root = root};
  return request_run(comm, &call);
}

rondo_status rondo_iscatter(rondo_comm *comm, const void *send, void *recv, size_t count,
                            rondo_type type, int root, rondo_request **request) {
  struct arguments call = {RONDO_SCATTER, send, recv, count, .type = type, .root = root};
  return request_start(comm, &call, request);
}

rondo_status rondo_barrier(rondo_comm *comm) {
  struct arguments call = {.collective = RONDO_BARRIER};
  return request_run(comm, &call);
}

rondo_status rondo_ibarrier(rondo_comm *comm, rondo_request **request) {
  struct arguments call = {.collective = RONDO_BARRIER};
  return request_start(comm, &call, request);
}

/* ---- With a count for each rank ---- */

rondo_status rondo_allgatherv(rondo_comm *comm, const void *send, void *recv, const size_t *counts,
                              rondo_type type) {
  struct arguments call = {RONDO_ALLGATHER, send, recv, .type = type, .is_uneven = true,
                           .counts = counts};
  return request_run(comm, &call);
}

rondo_status rondo_iallgatherv(rondo_comm *comm, const void *send, void *recv, const size_t *counts,
                               rondo_type type, rondo_request **request) {
  struct arguments call = {RONDO_ALLGATHER, send, recv, .type = type, .is_uneven = true,
                           .counts = counts};
  return request_start(comm, &call, request);
}

rondo_status rondo_reduce_scatterv(rondo_comm *comm, const void *send, void *recv,
                                   const size_t *counts, rondo_type type, rondo_op op) {
  struct arguments call = {RONDO_REDUCE_SCATTER, send,     recv,
                           .type = type,         .op = op, .is_uneven = true,
                           .counts = counts};
  return request_run(comm, &call);
}

rondo_status rondo_ireduce_scatterv(rondo_comm *comm, const void *send, void *recv,
                                    const size_t *counts, rondo_type type, rondo_op op,
                                    rondo_request **request) {
  struct arguments call = {RONDO_REDUCE_SCATTER, send,     recv,
                           .type = type,         .op = op, .is_uneven = true,
                           .counts = counts};
  return request_start(comm, &call, request);
}

rondo_status rondo_gatherv(rondo_comm *comm, const void *send, void *recv, const size_t *counts,
                           rondo_type type, int root) {
  struct arguments call = {
      RONDO_GATHER, send, recv, .type = type, .root = root, .is_uneven = true, .counts = counts};
  return request_run(comm, &call);
}

rondo_status rondo_igatherv(rondo_comm *comm, const void *send, void *recv, const size_t *counts,
                            rondo_type type, int root, rondo_request **request) {
  struct arguments call = {
      RONDO_GATHER, send, recv, .type = type, .root = root, .is_uneven = true, .counts = counts};
  return request_start(comm, &call, request);
}

rondo_status rondo_scatterv(rondo_comm *comm, const void *send, void *recv, const size_t *counts,
                            rondo_type type, int root) {
  struct arguments call = {
      RONDO_SCATTER, send, recv, .type = type, .root = root, .is_uneven = true, .counts = counts};
  return request_run(comm, &call);
}

rondo_status rondo_iscatterv(rondo_comm *comm, const void *send, void *recv, const size_t *counts,
                             rondo_type type, int root, rondo_request **request) {
  struct arguments call = {
      RONDO_SCATTER, send, recv, .type = type, .root = root, .is_uneven = true, .counts = counts};
  return request_start(comm, &call, request);
}

rondo_status rondo_alltoallv(rondo_comm *comm, const void *send, const size_t *send_counts,
                             void *recv, const size_t *recv_counts, rondo_type type) {
  struct arguments call = {RONDO_ALLTOALL,
                           send,
                           recv,
                           .type = type,
                           .is_uneven = true,
                           .counts = send_counts,
                           .recv_counts = recv_counts};
  return request_run(comm, &call);
}

rondo_status rondo_ialltoallv(rondo_comm *comm, const void *send, const size_t *send_counts,
                              void *recv, const size_t *recv_counts, rondo_type type,
                              rondo_request **request) {
  struct arguments call = {RONDO_ALLTOALL,
                           send,
                           recv,
                           .type = type,
                           .is_uneven = true,
                           .counts = send_counts,
                           .recv_counts = recv_counts};
  return request_start(comm, &call, request);
}
