/* hook-rank DEVICE FOLDER: a rank of `rondo run` that calls the hook as ggml-rpc-server does.
 *
 * llama.cpp's RPC client asks only for sums of f32, so this is the way to the other types. It
 * prints the kind of its memory, and a hash of each total, for the test to compare between the
 * ranks. */
#include "partials.h"

#include <float.h>
#include <limits.h>
#include <unistd.h>

static int rank, size;

/* The bootstrap's allgather, through files in the folder. */
static bool exchange(void *folder, const void *own, void *all, size_t bytes) {
  static int round;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%d-%d", (char *)folder, ++round, rank);
  FILE *file = fopen(path, "wx");
  REQUIRE(file && fwrite(own, 1, bytes, file) == bytes && !fclose(file), "cannot write %s", path);
  for (int peer = 0; peer < size; peer++) {
    snprintf(path, sizeof path, "%s/%d-%d", (char *)folder, round, peer);
    for (size_t got = 0; got < bytes; usleep(1000))
      if ((file = fopen(path, "r"))) {
        got = fread((char *)all + peer * bytes, 1, bytes, file);
        fclose(file);
      }
  }
  return true;
}

static void store(enum ggml_type type, void *elements, int64_t i, float value) {
  switch (type) {
  case GGML_TYPE_F16: ((ggml_fp16_t *)elements)[i] = ggml_fp32_to_fp16(value); break;
  case GGML_TYPE_BF16: ((ggml_bf16_t *)elements)[i] = ggml_fp32_to_bf16(value); break;
  default: ((float *)elements)[i] = value;
  }
}

static float load(enum ggml_type type, const void *elements, int64_t i) {
  switch (type) {
  case GGML_TYPE_F16: return ggml_fp16_to_fp32(((const ggml_fp16_t *)elements)[i]);
  case GGML_TYPE_BF16: return ggml_bf16_to_fp32(((const ggml_bf16_t *)elements)[i]);
  default: return ((const float *)elements)[i];
  }
}

static float rounded(enum ggml_type type, float value) {
  void *element = alloca(sizeof value);
  store(type, element, 0, value);
  return load(type, element, 0);
}

/* The partial sum is the middle third of a tensor, and the rest must stay as it is. */
static void allreduce(ggml_backend_reg_t registry, void *comm, ggml_backend_t backend,
                      enum ggml_type type, double epsilon, int64_t count) {
  struct ggml_context *context = new_context();
  struct ggml_tensor *whole = ggml_new_tensor_1d(context, type, 3 * count);
  struct ggml_tensor *partial = ggml_view_1d(context, whole, count, ggml_row_size(type, count));
  partial->flags |= GGML_TENSOR_FLAG_COMPUTE;
  ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
  void *before = malloc(ggml_nbytes(whole));
  for (int64_t i = 0; i < 3 * count; i++)
    store(type, before, i, seeded(rank, i));
  ggml_backend_tensor_set_async(backend, whole, before, 0, ggml_nbytes(whole));

  REQUIRE(LOOK_UP(registry, ggml_backend_comm_allreduce_tensor)(comm, &partial), "no allreduce");
  ggml_backend_synchronize(backend);

  void *after = read_tensor(whole);
  uint64_t hash = 0;
  for (int64_t i = 0; i < 3 * count; i++) {
    if (i / count != 1) {
      REQUIRE(load(type, after, i) == load(type, before, i), "a neighbour was changed");
      continue;
    }
    double exact = 0;
    for (int peer = 0; peer < size; peer++)
      exact += rounded(type, seeded(peer, i));
    check_sum(load(type, after, i), exact, size, epsilon);
  }
  for (size_t i = 0; i < ggml_nbytes(partial); i++)
    hash = hash * 1000003 + ((uint8_t *)after)[ggml_nbytes(partial) + i];
  printf("%s %s %lld %016llx\n", ggml_backend_buffer_is_host(buffer) ? "host" : "device",
         ggml_type_name(type), (long long)count, (unsigned long long)hash);
  free(before);
  free(after);
  ggml_backend_buffer_free(buffer);
  ggml_free(context);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 3 && getenv("RANK") && getenv("WORLD_SIZE"), "usage: hook-rank DEVICE FOLDER");
  rank = atoi(getenv("RANK"));
  size = atoi(getenv("WORLD_SIZE"));
  setlinebuf(stdout);
  ggml_backend_load_all();
  ggml_backend_t backend = ggml_backend_init_by_name(argv[1], NULL);
  REQUIRE(backend, "no device %s", argv[1]);
  ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(backend));
  ggml_backend_comm_init_rank_t init_rank = LOOK_UP(registry, ggml_backend_comm_init_rank);
  REQUIRE(init_rank, "nothing answers for the hook");
  void *comm = init_rank(backend, rank, size, exchange, argv[2]);
  REQUIRE(comm, "no communicator");
  for (int c = 0; c < COUNT_COUNT; c++) {
    allreduce(registry, comm, backend, GGML_TYPE_F32, FLT_EPSILON, COUNTS[c]);
    allreduce(registry, comm, backend, GGML_TYPE_F16, 0x1p-10, COUNTS[c]);
    allreduce(registry, comm, backend, GGML_TYPE_BF16, 0x1p-7, COUNTS[c]);
  }
  LOOK_UP(registry, ggml_backend_comm_free)(comm);
  ggml_backend_free(backend);
}
