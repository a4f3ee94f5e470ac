/* Stands in for llama.cpp's programs, with nothing but ggml, which is much quicker to build.
 *
 * It takes the options that rondo inserts, and then steps. It prints each step once it is done.
 *   arguments  prints all its arguments
 *   upload     sends seeded weights to every server
 *   reseed     makes later weights different ones
 *   from=FILE  makes each server's first weight start with that file's bytes, from then on
 *   verify     reads the weights back
 *   sums       allreduces on all the servers, also with a partial sum that was never computed
 *   subsets    allreduces on some of the servers, and in another order
 *   wait       prints "waiting", and copies a line of its input to both of its outputs
 *   forever    repeats the step before it
 *   exit=N     ends with that status
 * A wrong result ends it with status 3. */
#include "partials.h"

#include <float.h>
#include <ggml-rpc.h>

enum { NOBODY = -1, WEIGHT_COUNT = 3, COLUMNS = 1024 };
static const int64_t ROWS[WEIGHT_COUNT] = {3001, 1024, 1}; /* 16 MiB a server, in all */

struct server {
  ggml_backend_t backend;
  struct ggml_tensor *weights[WEIGHT_COUNT];
};

static struct server servers[GGML_RPC_MAX_SERVERS];
static int server_count;
static ggml_backend_reg_t rpc;
static int weight_seed;
static const char *weight_file;

static void add_servers(char *list) {
  ggml_backend_reg_t (*add_server)(const char *) =
      ggml_backend_reg_get_proc_address(rpc, "ggml_backend_rpc_add_server");
  for (char *endpoint; (endpoint = strsep(&list, ","));) {
    ggml_backend_reg_t registry = add_server(endpoint);
    REQUIRE(registry, "no server at %s", endpoint);
    ggml_backend_register(registry);
  }
}

static void use_devices(char *list) {
  for (char *name; (name = strsep(&list, ",/"));) {
    servers[server_count].backend = ggml_backend_init_by_name(name, NULL);
    REQUIRE(servers[server_count++].backend, "no device %s", name);
  }
}

static float *seeded_array(int seed, int64_t count) {
  float *values = malloc(count * sizeof *values);
  for (int64_t i = 0; i < count; i++)
    values[i] = seeded(seed, i);
  return values;
}

static float *weight_values(int server, int weight) {
  size_t count = ROWS[weight] * COLUMNS;
  float *values = seeded_array(weight_seed + server * WEIGHT_COUNT + weight, count);
  if (weight_file && weight == 0) {
    FILE *file = fopen(weight_file, "rb");
    REQUIRE(file && fread(values, sizeof *values, count, file), "cannot read %s", weight_file);
    fclose(file);
  }
  return values;
}

static void allocate_weights(struct server *server) {
  struct ggml_context *context = new_context();
  for (int w = 0; w < WEIGHT_COUNT; w++) {
    server->weights[w] = ggml_new_tensor_2d(context, GGML_TYPE_F32, COLUMNS, ROWS[w]);
    ggml_format_name(server->weights[w], "blk.%d.ffn_up.weight", w);
  }
  ggml_backend_buffer_set_usage(ggml_backend_alloc_ctx_tensors(context, server->backend),
                                GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
}

/* llama.cpp sends a tensor whole if it splits it by rows, and with strides if by columns. */
static void upload(void) {
  for (int s = 0; s < server_count; s++) {
    if (!servers[s].weights[0])
      allocate_weights(&servers[s]);
    for (int w = 0; w < WEIGHT_COUNT; w++) {
      struct ggml_tensor *weight = servers[s].weights[w];
      float *values = weight_values(s, w);
      size_t row = weight->nb[1];
      if (w == 1)
        ggml_backend_tensor_set_2d(weight, values, 0, row, ROWS[w], row, row);
      else
        ggml_backend_tensor_set(weight, values, 0, ggml_nbytes(weight));
      free(values);
    }
    float arrived; /* The answer to this comes after all that was sent. */
    ggml_backend_tensor_get(servers[s].weights[0], &arrived, 0, sizeof arrived);
  }
}

static void verify(void) {
  for (int s = 0; s < server_count; s++)
    for (int w = 0; w < WEIGHT_COUNT; w++) {
      float *sent = weight_values(s, w), *held = read_tensor(servers[s].weights[w]);
      REQUIRE(!memcmp(sent, held, ggml_nbytes(servers[s].weights[w])),
              "server %d holds a wrong weight %d", s, w);
      free(sent);
      free(held);
    }
}

/* Twice the seeded values; or garbage, as llama.cpp leaves on a server that has no head. */
static struct ggml_tensor *new_partial(ggml_backend_t backend, struct ggml_context *context,
                                       int seed, int64_t count, bool computed) {
  struct ggml_tensor *input = ggml_new_tensor_1d(context, GGML_TYPE_F32, count);
  struct ggml_tensor *partial = ggml_scale(context, input, 2);
  ggml_backend_alloc_ctx_tensors(context, backend);
  float *values = seeded_array(seed, count);
  ggml_backend_tensor_set(input, values, 0, ggml_nbytes(input));
  values[0] = NAN;
  ggml_backend_tensor_set(partial, values, 0, ggml_nbytes(partial));
  free(values);
  if (computed)
    start_computing(backend, context, partial);
  return partial;
}

static void check_totals(struct ggml_tensor **totals, int size, int idle) {
  float *first = read_tensor(totals[0]);
  for (int64_t i = 0; i < ggml_nelements(totals[0]); i++) {
    double exact = 0;
    for (int rank = 0; rank < size; rank++)
      exact += rank == idle ? 0 : seeded(rank, i);
    check_sum(first[i] / 2, exact, size, FLT_EPSILON);
  }
  for (int rank = 1; rank < size; rank++) {
    float *other = read_tensor(totals[rank]);
    REQUIRE(!memcmp(first, other, ggml_nbytes(totals[0])), "rank %d has other bits", rank);
    free(other);
  }
  free(first);
}

static void allreduce(void *comm, ggml_backend_t *backends, int size, int64_t count, int idle) {
  struct ggml_context *contexts[GGML_RPC_MAX_SERVERS];
  struct ggml_tensor *partials[GGML_RPC_MAX_SERVERS];
  for (int rank = 0; rank < size; rank++) {
    contexts[rank] = new_context();
    partials[rank] = new_partial(backends[rank], contexts[rank], rank, count, rank != idle);
  }
  REQUIRE(LOOK_UP(rpc, ggml_backend_comm_allreduce_tensor)(comm, partials),
          "an allreduce was left to the client");
  check_totals(partials, size, idle);
  for (int rank = 0; rank < size; rank++) {
    ggml_backend_buffer_free(partials[rank]->buffer);
    ggml_free(contexts[rank]);
  }
}

/* On a new communicator, of the servers first, first + step and so on. */
static void sums_on(int first, int step, int size) {
  ggml_backend_t backends[GGML_RPC_MAX_SERVERS];
  for (int rank = 0; rank < size; rank++)
    backends[rank] = servers[first + rank * step].backend;
  void *comm = LOOK_UP(rpc, ggml_backend_comm_init)(backends, size);
  REQUIRE(comm, "the servers made no communicator");
  for (int c = 0; c < COUNT_COUNT; c++) {
    allreduce(comm, backends, size, COUNTS[c], NOBODY);
    allreduce(comm, backends, size, COUNTS[c], c % size);
  }
  LOOK_UP(rpc, ggml_backend_comm_free)(comm);
}

static void subsets(void) {
  sums_on(0, 1, server_count - 1);
  sums_on(1, 1, server_count - 1);
  sums_on(0, 2, 2);
  sums_on(server_count - 1, -1, server_count);
}

static void wait_for_line(void) {
  char line[256] = "";
  puts("waiting");
  if (fgets(line, sizeof line, stdin)) {
    fputs(line, stdout);
    fputs(line, stderr);
  }
}

static void take_step(const char *step, char **arguments) {
  if (!strcmp(step, "arguments"))
    while (*++arguments)
      printf("%s%c", *arguments, arguments[1] ? ' ' : '\n');
  else if (!strcmp(step, "upload"))
    upload();
  else if (!strcmp(step, "reseed"))
    weight_seed += GGML_RPC_MAX_SERVERS * WEIGHT_COUNT;
  else if (!strncmp(step, "from=", 5))
    weight_file = step + 5;
  else if (!strcmp(step, "verify"))
    verify();
  else if (!strcmp(step, "sums"))
    sums_on(0, 1, server_count);
  else if (!strcmp(step, "subsets"))
    subsets();
  else if (!strcmp(step, "wait"))
    wait_for_line();
  else if (!strncmp(step, "exit=", 5))
    exit(atoi(step + 5));
  else
    REQUIRE(false, "no step %s", step);
}

int main(int argc, char **argv) {
  setlinebuf(stdout);
  ggml_backend_load_all();
  rpc = ggml_backend_reg_by_name("RPC");
  REQUIRE(rpc, "this ggml has no RPC");
  int i = 1;
  for (; i + 1 < argc && argv[i][0] == '-'; i += 2)
    if (!strcmp(argv[i], "--rpc"))
      add_servers(strdupa(argv[i + 1]));
    else if (!strcmp(argv[i], "-dev") || !strcmp(argv[i], "--device"))
      use_devices(strdupa(argv[i + 1]));
  for (; i < argc; i++) {
    while (!strcmp(argv[i], "forever"))
      take_step(argv[i - 1], argv);
    take_step(argv[i], argv);
    printf("done: %s\n", argv[i]);
  }
}
