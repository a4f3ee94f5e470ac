/* Seeded partial sums, and the check of their total, for the programs that call ggml. */
#pragma once

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition, ...)                          \
  do {                                                   \
    if (!(condition)) {                                  \
      fprintf(stderr, __VA_ARGS__);                      \
      fprintf(stderr, " (%s:%d)\n", __FILE__, __LINE__); \
      exit(3);                                           \
    }                                                    \
  } while (0)

#define LOOK_UP(registry, name) ((name##_t)ggml_backend_reg_get_proc_address(registry, #name))

/* Fewer than the ranks, a token's, just enough for upstream to round to bf16, and a prompt's. */
static const int64_t COUNTS[] = {1, 576, 32768, 300007};
enum { COUNT_COUNT = sizeof COUNTS / sizeof *COUNTS };

/* From -1 to 1, with all the bits of a float in use. */
static inline float seeded(uint64_t seed, uint64_t index) {
  uint64_t bits = (seed << 32 | index) * 0x9e3779b97f4a7c15u;
  bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9u;
  return (float)((double)(bits >> 11) / 0x1p52 - 1);
}

static inline struct ggml_context *new_context(void) {
  size_t size = 16 * ggml_tensor_overhead() + ggml_graph_overhead();
  return ggml_init((struct ggml_init_params){.mem_size = size, .no_alloc = true});
}

static inline void *read_tensor(const struct ggml_tensor *tensor) {
  void *bytes = malloc(ggml_nbytes(tensor));
  ggml_backend_tensor_get(tensor, bytes, 0, ggml_nbytes(tensor));
  return bytes;
}

/* Starts to compute the tensor, and does not wait: an allreduce must come after that work. */
static inline void start_computing(ggml_backend_t backend, struct ggml_context *context,
                                   struct ggml_tensor *tensor) {
  struct ggml_cgraph *graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, tensor);
  REQUIRE(ggml_backend_graph_compute_async(backend, graph) == GGML_STATUS_SUCCESS, "no result");
}

/* Each of the terms may cost one rounding, of a number no larger than their count. */
static inline void check_sum(double got, double exact, int terms, double epsilon) {
  REQUIRE(fabs(got - exact) <= terms * terms * epsilon / 2, "a sum is %g, not %g", got, exact);
}
