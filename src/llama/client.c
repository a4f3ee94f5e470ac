/* In the client: keeps every allreduce among the servers, and reports a refusal of the split.
 *
 * A server gets no share of a layer that has fewer heads than there are servers. Its partial result
 * is then garbage, so llama.cpp leaves the communicator aside and adds up through the client, with
 * several round trips. Here that result becomes zeros instead. */
#include "ggml.h"
#include "hooks.h"
#include "notes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct client_communicator {
  void *original;
  size_t servers;
  bool has_warned;
};

static ggml_backend_comm_init_t original_new;
static ggml_backend_comm_allreduce_tensor_t original_allreduce;
static ggml_backend_comm_free_t original_free;
static bool has_hold_on_split;

static void warn_of_slow_sums(const char *cause) {
  fprintf(stderr, "rondo llama: llama.cpp adds up through the client, which is slow, since %s\n",
          cause);
}

static void *client_new(struct ggml_backend **backends, size_t count) {
  struct client_communicator *c = malloc(sizeof *c);
  has_hold_on_split = true;
  void *original = c && count <= MOST_SERVERS ? original_new(backends, count) : NULL;
  if (original) {
    *c = (struct client_communicator){original, .servers = count};
    return c;
  }
  free(c);
  warn_of_slow_sums("it has made no communicator; check that every --device is an RPC server");
  return NULL;
}

static void client_free(void *context) {
  struct client_communicator *c = context;
  original_free(c->original);
  free(c);
}

static bool is_left_out(const struct ggml_tensor *tensor) {
  bool has_known_layout = tensor && ggml_get_name(tensor) == tensor->name;
  return has_known_layout && !(tensor->flags & GGML_TENSOR_FLAG_COMPUTE) && tensor->buffer &&
         ggml_is_contiguously_allocated(tensor);
}

static bool client_allreduce(void *context, struct ggml_tensor **tensors) {
  struct client_communicator *c = context;
  struct ggml_tensor *zeroed[MOST_SERVERS];
  size_t count = 0;
  for (size_t i = 0; i < c->servers; i++) {
    if (!is_left_out(tensors[i]))
      continue;
    ggml_backend_tensor_memset(tensors[i], 0, 0, ggml_nbytes(tensors[i]));
    tensors[i]->flags |= GGML_TENSOR_FLAG_COMPUTE;
    zeroed[count++] = tensors[i];
  }
  bool is_done = original_allreduce(c->original, tensors);
  while (count > 0)
    zeroed[--count]->flags &= ~GGML_TENSOR_FLAG_COMPUTE;
  if (!is_done && !c->has_warned)
    warn_of_slow_sums("it keeps some of this model's tensors from the servers' communicator");
  c->has_warned |= !is_done;
  return is_done;
}

/* ---- What llama.cpp says ---- */

static void report_refusal(const char *text) {
  struct llama_note note = note_with_text(NOTE_REFUSAL, "%.*s", (int)strcspn(text, "\n"), text);
  note_send(getenv(LLAMA_COMMAND_SOCKET), &note);
}

/* That file is the tensor split. */
static void on_abort(const char *message) {
  fprintf(stderr, "%s\n", message);
  const char *place = strstr(message, "ggml-backend-meta.");
  if (place)
    report_refusal(place);
}

struct logger {
  ggml_log_callback callback;
  void *data;
};

/* Such as "[ggml_backend_rpc_buffer_type_alloc_buffer] endpoint: rondo/a:2, ... -> failed". */
static void watch_allocations(const char *text) {
  const char *endpoint = strstr(text, "alloc_buffer] endpoint: ");
  const char *port = endpoint ? strchr(strchr(endpoint, ':') + 1, ':') : NULL;
  if (port && strstr(port, "-> failed"))
    note_send(getenv(LLAMA_COMMAND_SOCKET),
              &(struct llama_note){NOTE_NO_MEMORY, .port = (int)strtol(port + 1, NULL, 10)});
}

/* The split asks for its communicator from within the library that answers. */
static void watch_communicators(const char *text) {
  static bool has_warned;
  if (has_hold_on_split || has_warned ||
      !strstr(text, "rpc_comm_init: pairwise communicator initialized"))
    return;
  warn_of_slow_sums(
      "its libggml-base was linked with -Bsymbolic-functions. That affects only layers "
      "with fewer key-value heads than there are servers");
  has_warned = true;
}

static void watch_log(enum ggml_log_level level, const char *text, void *data) {
  const struct logger *logger = data;
  if (level == GGML_LOG_LEVEL_ERROR && strstr(text, "SPLIT_MODE_TENSOR"))
    report_refusal(text);
  watch_allocations(text);
  watch_communicators(text);
  if (logger->callback)
    logger->callback(level, text, logger->data);
  else
    fputs(text, stderr);
}

/* A logger is never freed, since the program may have saved it to set it again. */
void llama_log_set(ggml_log_callback callback, void *data) {
  __typeof__(llama_log_set) *original = ORIGINAL(llama_log_set);
  if (!original)
    return;
  struct logger *logger = callback == watch_log ? NULL : malloc(sizeof *logger);
  if (logger)
    *logger = (struct logger){callback, data};
  original(logger ? watch_log : callback, logger ? logger : data);
}

void *client_hook(const char *name, void *original) {
  if (!original)
    return NULL;
  if (!strcmp(name, "ggml_backend_rpc_add_server") && ggml_set_abort_callback)
    ggml_set_abort_callback(on_abort);
  if (!strcmp(name, "ggml_backend_comm_init")) {
    original_new = original;
    return client_new;
  }
  if (!strcmp(name, "ggml_backend_comm_allreduce_tensor")) {
    original_allreduce = original;
    return client_allreduce;
  }
  if (!strcmp(name, "ggml_backend_comm_free")) {
    original_free = original;
    return client_free;
  }
  return original;
}
