/* A server's start. The agent gives it a host that is no address, so a server that this library has
 * no hold on, such as one with a static ggml, ends without listening anywhere. */
#include "communicator.h"
#include "hooks.h"
#include "notes.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HOOK "ggml_backend_comm_init_rank"

/* Should the server's socket get past sockets.c, it cannot be bound. */
#define NOBODYS_ADDRESS "192.0.2.0"

static __typeof__(ggml_backend_rpc_start_server) *serve;

/* No version number tells. But the server asks for the hook by name, so its file has that text. */
static bool has_hook(void) {
  Dl_info library;
  int fd = dladdr(serve, &library) ? open(library.dli_fname, O_RDONLY | O_CLOEXEC) : -1;
  size_t length = lseek(fd, 0, SEEK_END);
  void *bytes = mmap(NULL, length, PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  if (bytes == MAP_FAILED)
    return false;
  bool is_found = memmem(bytes, length, HOOK, sizeof HOOK);
  munmap(bytes, length);
  return is_found;
}

static void report_start(struct ggml_backend_device *device, size_t device_count) {
  struct llama_note note = {NOTE_STARTED, .server.device_count = (int32_t)device_count};
  struct server_report *r = &note.server;
  r->has_hook = has_hook();
  snprintf(r->device, sizeof r->device, "%s", ggml_backend_dev_name(device));
  snprintf(r->version, sizeof r->version, "%s", ggml_version ? ggml_version() : "unknown");
  snprintf(r->commit, sizeof r->commit, "%s", ggml_commit ? ggml_commit() : "unknown");
  note_send(getenv(LLAMA_AGENT_SOCKET), &note);
}

/* That a client has gone is no news. */
static void log_errors(enum ggml_log_level level, const char *text,
                       __attribute__((unused)) void *data) {
  if (level == GGML_LOG_LEVEL_ERROR && !strstr(text, "send failed") && !strstr(text, "recv failed"))
    fputs(text, stderr);
}

/* With two devices in one server, llama.cpp would add everything up through the client. */
static void start(const char *endpoint, const char *cache_folder, size_t threads,
                  size_t device_count, struct ggml_backend_device **devices) {
  const char *slot = getenv(LLAMA_SLOT), *port = strchr(endpoint, ':');
  struct ggml_backend_device *device = devices[(slot ? strtoul(slot, NULL, 10) : 0) % device_count];
  char valid_endpoint[32];
  snprintf(valid_endpoint, sizeof valid_endpoint, NOBODYS_ADDRESS "%s", port);
  if (!getenv(LLAMA_VERBOSE))
    ggml_log_set(log_errors, NULL);
  communicator_join();
  report_start(device, device_count);
  serve(valid_endpoint, cache_folder, threads, 1, &device);
  _exit(EXIT_SUCCESS); /* llama.cpp's server never returns, so its way out is untried */
}

void *server_hook(const char *name, void *original) {
  if (!strcmp(name, HOOK))
    return (ggml_backend_comm_init_rank_t){communicator_new};
  if (!strcmp(name, "ggml_backend_comm_allreduce_tensor"))
    return (ggml_backend_comm_allreduce_tensor_t){communicator_allreduce};
  if (!strcmp(name, "ggml_backend_comm_free"))
    return (ggml_backend_comm_free_t){communicator_free};
  if (!original || strcmp(name, "ggml_backend_rpc_start_server") != 0)
    return original;
  serve = original;
  return (__typeof__(serve)){start};
}
