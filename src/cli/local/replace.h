/* RONDO_REPLACE, which names the libraries that rondo stands in for. */
#ifndef RONDO_CLI_LOCAL_REPLACE_H
#define RONDO_CLI_LOCAL_REPLACE_H

#include "cli/cli.h"

#define CLI_REPLACE(place)                                                               \
  CLI_TEXT("replace", 0, place, "LIST",                                                  \
           "the libraries that rondo replaces: gloo, nccl, gloo,nccl or none (default: " \
           "RONDO_REPLACE, or else gloo)")

/* The ranks' RONDO_REPLACE, from the values of --replace and of the user's variable, either of
 * which may be NULL. Exits if the one that counts is no such list. */
const char *replace_choose(const char *option, const char *variable);

/* Whether this process's own variable names NCCL. */
bool replace_has_nccl(void);

/* The path of rondo's stand-in for NCCL, or an exit. */
const char *replace_find_nccl(void);

/* If the variable names NCCL, puts that library under the programs that this process starts. */
void replace_preload(void);

#endif
