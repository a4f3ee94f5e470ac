#include "communicator.h"

#include "notes.h"
#include "os/system.h"

#include <rondo.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct communicator {
  struct ggml_backend *backend;
  rondo_comm *group;
  void *staging; /* for tensors that are not in the host's memory */
  size_t staging_bytes;
  char first_tensor[64]; /* the name with which every pass begins */
  struct allreduce_tally *tally;
};

static struct allreduce_tally tallies[PASS_KINDS];
static rondo_comm *job;

static void report_tallies(void) {
  struct llama_note note = {.kind = NOTE_TALLY};
  memcpy(note.server.tallies, tallies, sizeof tallies);
  note_send(getenv(LLAMA_AGENT_SOCKET), &note);
}

/* The client stays connected until the agent has had its say, or it would abort without a cause. */
__attribute__((noreturn)) static void fail(struct llama_note why) {
  report_tallies();
  int agent = note_open(getenv(LLAMA_AGENT_SOCKET), &why);
  if (agent < 0)
    fprintf(stderr, "rondo: %s\n", why.text);
  _exit(read(agent, &(char){0}, 1) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void check(rondo_status status) {
  if (status != RONDO_OK)
    fail(note_with_text(NOTE_FAILURE, "%s", rondo_last_error()));
}

void communicator_join(void) {
  if (!job)
    check(rondo_init(NULL, &job));
}

/* The client may have chosen only some of the servers, and in any order. */
void *communicator_new(struct ggml_backend *backend, __attribute__((unused)) int rank, int ranks,
                       ggml_backend_comm_bootstrap_callback allgather, void *data) {
  communicator_join();
  int members[MOST_SERVERS];
  struct communicator *c = calloc(1, sizeof *c);
  if (!c || ranks > MOST_SERVERS || !allgather(data, &(int){rondo_rank(job)}, members, sizeof(int)))
    fail(note_with_text(NOTE_FAILURE, "%d servers could not make a communicator", ranks));
  c->backend = backend;
  check(rondo_group(job, members, ranks, 0, &c->group));
  return c;
}

void communicator_free(void *context) {
  struct communicator *c = context;
  report_tallies();
  rondo_free(c->group, c->staging);
  rondo_finalize(c->group);
  free(c);
}

static rondo_type type_of(const struct ggml_tensor *tensor) {
  if (!ggml_is_contiguously_allocated(tensor))
    fail(note_with_text(NOTE_FAILURE, "cannot add up %s, which has gaps", ggml_get_name(tensor)));
  switch (tensor->type) {
  case GGML_TYPE_F32: return RONDO_F32;
  case GGML_TYPE_F16: return RONDO_F16;
  case GGML_TYPE_BF16: return RONDO_BF16;
  }
  fail(note_with_text(NOTE_FAILURE, "cannot add up %s, whose type is %s", ggml_get_name(tensor),
                      ggml_type_name(tensor->type)));
}

static void *stage(struct communicator *c, const struct ggml_tensor *tensor, size_t bytes) {
  if (bytes > c->staging_bytes) {
    check(rondo_free(c->group, c->staging));
    c->staging_bytes = 2 * bytes; /* since batches grow by little, and registering is slow */
    check(rondo_allocate(c->group, c->staging_bytes, &c->staging));
  }
  ggml_backend_tensor_get(tensor, c->staging, 0, bytes);
  return c->staging;
}

static void count(struct communicator *c, const struct ggml_tensor *tensor, double seconds) {
  if (!c->tally)
    snprintf(c->first_tensor, sizeof c->first_tensor, "%s", ggml_get_name(tensor));
  if (!c->tally || !strcmp(ggml_get_name(tensor), c->first_tensor)) {
    int64_t tokens = ggml_nrows(tensor);
    c->tally = &tallies[tokens == 1 ? PASS_OF_ONE_TOKEN : PASS_OF_MANY_TOKENS];
    c->tally->tokens += tokens;
  }
  c->tally->calls++;
  c->tally->bytes += ggml_nbytes(tensor);
  c->tally->seconds += seconds;
}

bool communicator_allreduce(void *context, struct ggml_tensor **tensors) {
  struct communicator *c = context;
  struct ggml_tensor *tensor = tensors[0];
  rondo_type type = type_of(tensor);
  size_t bytes = ggml_nbytes(tensor);
  ggml_backend_synchronize(c->backend);

  double began = clock_now();
  bool is_staged = !ggml_backend_buffer_is_host(tensor->buffer);
  void *values = is_staged ? stage(c, tensor, bytes) : ggml_get_data(tensor);
  check(rondo_allreduce(c->group, values, values, bytes / rondo_type_size(type), type, RONDO_SUM));
  if (is_staged)
    ggml_backend_tensor_set(tensor, values, 0, bytes);
  count(c, tensor, clock_now() - began);
  return true;
}
