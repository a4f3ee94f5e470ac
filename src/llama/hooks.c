#include "hooks.h"

#include "ggml.h"
#include "notes.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define RPC_PREFIX "ggml_backend_rpc_"

/* A program that the client starts, such as a Python tool, may load a ggml that only it can see. */
void *hidden_definition(const char *name, const void *caller) {
  void *definition = dlsym(RTLD_NEXT, name);
  Dl_info library;
  if (definition || !dladdr(caller, &library))
    return definition;
  return dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

void *ggml_backend_reg_get_proc_address(struct ggml_backend_reg *registry, const char *name) {
  void *original = ORIGINAL(ggml_backend_reg_get_proc_address)(registry, name);
  if (!ggml_backend_reg_name) /* so it is such a ggml */
    return original;
  if (original && !strncmp(name, RPC_PREFIX, strlen(RPC_PREFIX)))
    sockets_take_over(original);
  if (!getenv(LLAMA_COMMAND_SOCKET))
    return server_hook(name, original);
  return strcmp(ggml_backend_reg_name(registry), "RPC") ? original : client_hook(name, original);
}
