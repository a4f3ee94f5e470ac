/* The user's command for one of llama.cpp's programs, and what rondo adds to it. */
#ifndef RONDO_CLI_LLAMA_CLIENT_COMMAND_H
#define RONDO_CLI_LLAMA_CLIENT_COMMAND_H

#include "cli/cli.h"
#include "llama/notes.h"

struct client_command {
  struct words words;
  const char *server; /* the path of ggml-rpc-server */
  int first_option;   /* among the words */
  bool is_bench;
  const char *split_mode, *devices, *devices_of_variable, *fit,
      *threads; /* as the user gave them, or NULL */
};

/* Exits if the program or its server is missing, or if an option stands in rondo's way. */
struct client_command client_command_read(struct words words);

bool client_splits_tensors(const struct client_command *c, int servers);

struct texts client_command_line(const struct client_command *c,
                                 const struct server_report *servers, int count);

#endif
