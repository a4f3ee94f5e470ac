/* RONDO_REPLACE: the libraries that rondo stands in for in a launched program. */
#ifndef RONDO_CLI_JOBS_REPLACE_H
#define RONDO_CLI_JOBS_REPLACE_H

#include "cli/cli.h"

#define CLI_REPLACE(place) \
  CLI_TEXT("replace", 0, place, "LIST", "what rondo stands in for: gloo (the default) or none")

/* The ranks' RONDO_REPLACE, from the values of --replace and of the user's variable, either of
 * which may be NULL. Exits if the one that counts is no such list. */
const char *replace_choose(const char *option, const char *variable);

#endif
