#include "hooks.h"

#include "ggml.h"
#include "notes.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define RPC_PREFIX "ggml_backend_rpc_"

void *ggml_backend_reg_get_proc_address(struct ggml_backend_reg *registry, const char *name) {
  void *original = ORIGINAL(ggml_backend_reg_get_proc_address)(registry, name);
  if (original && !strncmp(name, RPC_PREFIX, strlen(RPC_PREFIX)))
    sockets_take_over(original);
  if (!getenv(LLAMA_COMMAND_SOCKET))
    return server_hook(name, original);
  return strcmp(ggml_backend_reg_name(registry), "RPC") ? original : client_hook(name, original);
}
