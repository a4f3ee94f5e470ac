#include "client_command.h"

#include "cli/checks/places.h"
#include "cli/checks/scan.h"
#include "cli/home.h"
#include "cli/storage/files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *server_beside(const char *client) {
  char real[PATH_MAX];
  const char *places[] = {client, realpath(client, real) ? real : client};
  for (size_t i = 0; i < COUNT_OF(places); i++) {
    const char *path = path_join(path_above(places[i]), "ggml-rpc-server");
    if (!access(path, X_OK))
      return path;
  }
  cli_exit(EXIT_USAGE,
           "there is no ggml-rpc-server beside %s. Name one of llama.cpp's programs, from a recent "
           "build with -DGGML_RPC=ON",
           client);
}

/* As in llama.cpp, the last one counts, and a long name may have underscores. */
static const char *value_of(const struct client_command *c, const char *brief, const char *full,
                            const char *variable) {
  const char *value = variable && !c->is_bench ? getenv(variable) : NULL;
  for (const char **word = c->words.items + c->first_option; word[0] && word[1]; word++)
    if (!strcmp(*word, brief) || !strcmp(text_replace(*word, '_', "-"), full))
      value = *++word;
  return value;
}

struct client_command client_command_read(struct words words) {
  const char *path =
      scope_find_program(&(struct scan_scope){.folder = working_folder()}, words.items[0]);
  if (!path || access(path, X_OK))
    cli_exit(EXIT_USAGE, "cannot run %s: %s", words.items[0],
             path ? strerror(errno) : "it is not in PATH");
  bool has_subcommand = !strcmp(basename(path), "llama") && words.count > 1;
  struct client_command c = {words, server_beside(path), .first_option = 1 + has_subcommand};
  c.is_bench =
      has_subcommand ? !strcmp(words.items[1], "bench") : !strcmp(basename(path), "llama-bench");
  if (value_of(&c, "-rpc", "--rpc", "LLAMA_ARG_RPC"))
    cli_exit(EXIT_USAGE,
             "leave out --rpc and LLAMA_ARG_RPC, since rondo starts the servers itself");
  c.split_mode = value_of(&c, "-sm", "--split-mode", "LLAMA_ARG_SPLIT_MODE");
  c.devices = value_of(&c, "-dev", "--device", NULL);
  c.devices_of_variable = c.devices || c.is_bench ? NULL : getenv("LLAMA_ARG_DEVICE");
  unsetenv("LLAMA_ARG_DEVICE"); /* which llama.cpp would read before it knows the servers */
  c.fit = value_of(&c, "-fit", "--fit", "LLAMA_ARG_FIT");
  c.threads = value_of(&c, "-t", "--threads", "LLAMA_ARG_THREADS");
  return c;
}

bool client_splits_tensors(const struct client_command *c, int servers) {
  return c->split_mode ? strstr(c->split_mode, "tensor") != NULL : servers > 1;
}

/* The host is only for llama.cpp's logs. With its slash it is no name that DNS would look up,
 * should the client lack rondo's library. */
static const char *endpoint_of(const struct server_report *server, int rank) {
  const char *host = text_replace(text_replace(server->host, ',', "-"), ':', "-");
  return text_format("rondo/%.40s:%d", host, server_port(rank));
}

struct texts client_command_line(const struct client_command *c,
                                 const struct server_report *servers, int count) {
  struct texts line = {0}, endpoints = {0}, devices = {0};
  for (int rank = 0; rank < count; rank++) {
    texts_add(&endpoints, endpoint_of(&servers[rank], rank));
    texts_add(&devices, text_format("RPC%d", rank));
  }
  for (int i = 0; i < c->first_option; i++)
    texts_add(&line, c->words.items[i]);
  TEXTS_ADD(&line, "--rpc", texts_join(&endpoints, ","));
  if (c->devices_of_variable)
    TEXTS_ADD(&line, "--device", c->devices_of_variable);
  else if (!c->devices) /* or this machine's GPU would count twice */
    TEXTS_ADD(&line, "--device", texts_join(&devices, c->is_bench ? "/" : ","));
  if (!c->split_mode && client_splits_tensors(c, count))
    TEXTS_ADD(&line, "--split-mode", "tensor");
  if (!c->fit && !c->is_bench && client_splits_tensors(c, count)) /* it could only warn */
    TEXTS_ADD(&line, "--fit", "off");
  texts_add_all(&line, c->words.items + c->first_option);
  return line;
}
