/* Preloaded beside rondo's library, as a user's own library would be. FAULT says what goes wrong in
 * the second server. It also wraps bind, as tracers and network accelerators do. */
#include <ggml-backend.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static bool is_due(const char *fault) {
  const char *slot = getenv("RONDO_LLAMA_SLOT"), *chosen = getenv("FAULT");
  return slot && chosen && !strcmp(slot, "1") && !strcmp(chosen, fault);
}

ggml_backend_t ggml_backend_dev_init(ggml_backend_dev_t device, const char *options) {
  if (is_due("slow start"))
    pause();
  return is_due("no device") ? NULL : NEXT(ggml_backend_dev_init)(device, options);
}

ggml_backend_buffer_t ggml_backend_buft_alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
  return is_due("no memory") ? NULL : NEXT(ggml_backend_buft_alloc_buffer)(type, size);
}

/* The server then refuses a tensor as out of bounds, and drops its client. */
size_t ggml_backend_buffer_get_size(ggml_backend_buffer_t buffer) {
  return is_due("refuses") ? 1 : NEXT(ggml_backend_buffer_get_size)(buffer);
}

int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length) {
  volatile int result = NEXT(bind)(fd, address, length); /* no tail call, which hides this frame */
  return result;
}
