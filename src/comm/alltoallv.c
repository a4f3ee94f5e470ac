/* An uneven all-to-all. A rank knows only its own counts, but passes on blocks of others, so the
 * call is two: an allgather of what each rank sends to each, and then the all-to-all itself. In
 * between, each rank checks that what the others send it is what it expects. */
#include "comm/request.h"

#include <string.h>

rondo_status alltoallv_describe(rondo_request *request, const struct arguments *arguments) {
  const struct arguments *a = arguments;
  rondo_comm *comm = request->comm;
  struct collective *c = &request->collective;
  size_t ranks = c->call.ranks, size = c->call.element_size;
  TRY(counts_add_up(&c->call, a->counts, request->starts));
  size_t send_bytes = request->starts[ranks] * size;
  TRY(counts_add_up(&c->call, a->recv_counts, request->starts));
  bool overlap;
  TRY(buffers_check(comm, a, send_bytes, request->starts[ranks] * size, &overlap));
  if (overlap)
    return FAIL(RONDO_INVALID, "the buffers of this alltoallv overlap on rank %d", comm->rank);
  size_t most = comm_most_ranks(comm);
  if (!request->pair_starts)
    request->pair_starts = POOL_NEW(&comm->pool, size_t, most * most + 1);
  if (!request->pair_starts)
    return FAIL_NO_MEMORY();

  /* The counts lie one place on, where adding them up leaves each block's end. */
  size_t *counts = request->pair_starts + 1, *own = counts + comm->rank * ranks;
  memcpy(own, a->counts, ranks * sizeof *own);
  c->call = call_on_buffer(RONDO_ALLGATHER, (int)ranks, 0, ranks * ranks, sizeof *counts);
  c->send = own;
  c->recv = counts;
  c->in_place = true;
  c->gathers_counts = true;
  c->final_send = a->send;
  c->final_recv = a->recv;
  return RONDO_OK;
}

static rondo_status check_counts(const rondo_request *request) {
  int ranks = rondo_size(request->comm), rank = request->comm->rank;
  for (int from = 0; from < ranks; from++) {
    size_t sent = request->pair_starts[1 + from * ranks + rank];
    size_t expected = request->starts[from + 1] - request->starts[from];
    if (sent != expected)
      return FAIL(RONDO_MISMATCH,
                  "ranks differ in the counts: in an alltoallv, rank %d sends rank %d %zu "
                  "elements, but the receiver expects %zu",
                  from, rank, sent, expected);
  }
  return RONDO_OK;
}

rondo_status alltoallv_proceed(rondo_request *request) {
  struct collective *c = &request->collective;
  int ranks = c->call.ranks;
  size_t *starts = request->pair_starts, blocks = (size_t)ranks * ranks;
  TRY(check_counts(request));
  for (size_t block = 0; block < blocks; block++)
    starts[block + 1] += starts[block];
  c->call = (struct call){RONDO_ALLTOALL, ranks, .elements = starts[blocks],
                          .element_size = rondo_type_size(c->signature.type), .starts = starts};
  c->signature.count = c->call.elements;
  c->send = c->final_send;
  c->recv = c->final_recv;
  c->in_place = false;
  c->gathers_counts = false;
  return collective_plan(request);
}
