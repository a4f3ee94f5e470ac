/* What this library uses of ggml's and llama.cpp's public headers. tests/llama compares the two.
 * The functions are weak, since the library is also loaded into whatever those programs start. */
#ifndef RONDO_LLAMA_GGML_H
#define RONDO_LLAMA_GGML_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IMPORTED __attribute__((weak, visibility("default")))
#define INTERPOSED __attribute__((visibility("default")))

enum ggml_type { GGML_TYPE_F32 = 0, GGML_TYPE_F16 = 1, GGML_TYPE_BF16 = 30 };
enum ggml_log_level { GGML_LOG_LEVEL_ERROR = 4 };
enum ggml_tensor_flag { GGML_TENSOR_FLAG_COMPUTE = 16 };

struct ggml_backend;
struct ggml_backend_buffer;
struct ggml_backend_device;
struct ggml_backend_reg;

/* Only its start, and only the fields that have no function. */
struct ggml_tensor {
  enum ggml_type type;
  struct ggml_backend_buffer *buffer;
  char unused_1[132];
  int32_t flags;
  char unused_2[104];
  char name[]; /* where ggml_get_name points, as long as this layout holds */
};

typedef void (*ggml_log_callback)(enum ggml_log_level level, const char *text, void *data);
typedef void (*ggml_abort_callback_t)(const char *message);

IMPORTED const char *ggml_version(void);
IMPORTED const char *ggml_commit(void);
IMPORTED void ggml_log_set(ggml_log_callback callback, void *data);
IMPORTED ggml_abort_callback_t ggml_set_abort_callback(ggml_abort_callback_t callback);

IMPORTED const char *ggml_type_name(enum ggml_type type);
IMPORTED const char *ggml_get_name(const struct ggml_tensor *tensor);
IMPORTED void *ggml_get_data(const struct ggml_tensor *tensor);
IMPORTED size_t ggml_nbytes(const struct ggml_tensor *tensor);
IMPORTED int64_t ggml_nrows(const struct ggml_tensor *tensor);
IMPORTED bool ggml_is_contiguously_allocated(const struct ggml_tensor *tensor);

IMPORTED void ggml_backend_synchronize(struct ggml_backend *backend);
IMPORTED bool ggml_backend_buffer_is_host(struct ggml_backend_buffer *buffer);
IMPORTED void ggml_backend_tensor_get(const struct ggml_tensor *tensor, void *bytes, size_t offset,
                                      size_t size);
IMPORTED void ggml_backend_tensor_set(struct ggml_tensor *tensor, const void *bytes, size_t offset,
                                      size_t size);
IMPORTED void ggml_backend_tensor_memset(struct ggml_tensor *tensor, uint8_t value, size_t offset,
                                         size_t size);
IMPORTED const char *ggml_backend_dev_name(struct ggml_backend_device *device);
IMPORTED const char *ggml_backend_reg_name(struct ggml_backend_reg *registry);

INTERPOSED void *ggml_backend_reg_get_proc_address(struct ggml_backend_reg *registry,
                                                   const char *name);
INTERPOSED void llama_log_set(ggml_log_callback callback, void *data);

/* What ggml asks a registry for, by name. */
typedef bool (*ggml_backend_comm_bootstrap_callback)(void *data, const void *mine, void *all,
                                                     size_t size);
typedef void *(*ggml_backend_comm_init_t)(struct ggml_backend **backends, size_t count);
typedef void *(*ggml_backend_comm_init_rank_t)(struct ggml_backend *backend, int rank, int ranks,
                                               ggml_backend_comm_bootstrap_callback allgather,
                                               void *data);
typedef bool (*ggml_backend_comm_allreduce_tensor_t)(void *context, struct ggml_tensor **tensors);
typedef void (*ggml_backend_comm_free_t)(void *context);
void ggml_backend_rpc_start_server(const char *endpoint, const char *cache_folder, size_t threads,
                                   size_t device_count, struct ggml_backend_device **devices);

#endif
