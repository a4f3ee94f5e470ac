#include "replace.h"

#include "cli/preload.h"

#include <stdlib.h>
#include <string.h>

const char *replace_choose(const char *option, const char *variable) {
  if (!option && (!variable || !*variable))
    return "gloo";
  const char *source = option ? "--replace" : "RONDO_REPLACE", *list = option ? option : variable;
  struct texts words = text_split(list, ", \t\r\n");
  size_t gloo = 0, nccl = 0, none = 0;
  for (size_t i = 0; i < words.count; i++) {
    gloo += !strcasecmp(words.items[i], "gloo");
    nccl += !strcasecmp(words.items[i], "nccl");
    none += !strcasecmp(words.items[i], "none");
  }
  if (words.count == 0 || (gloo + nccl != words.count && none != words.count))
    cli_exit(EXIT_USAGE, "%s must be gloo, nccl, gloo,nccl or none, not '%s'", source, list);
  return gloo && nccl ? "gloo,nccl" : gloo ? "gloo" : nccl ? "nccl" : "none";
}

bool replace_has_nccl(void) {
  return strstr(replace_choose(NULL, getenv("RONDO_REPLACE")), "nccl");
}

const char *replace_find_nccl(void) {
  static char path[PATH_MAX];
  if (!find_own_library("rondo/libnccl.so.2", path))
    cli_exit(EXIT_USAGE, "cannot stand in for NCCL, since %s is missing; install rondo again",
             path);
  return path;
}

/* PyTorch's own search path would beat LD_LIBRARY_PATH. vLLM and SGLang also load NCCL by hand. */
void replace_preload(void) {
  if (!replace_has_nccl())
    return;
  const char *path = replace_find_nccl();
  preload(path, PRELOAD_LAST);
  cli_export("VLLM_NCCL_SO_PATH", path);
  cli_export("SGLANG_NCCL_SO_PATH", path);
  /* A stream that waits for a call also holds up the others that share its queue on the GPU. */
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", false);
}
