#include "preload.h"

#include "cli.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The version's text lies in the library. */
bool find_own_library(const char *name, char path[PATH_MAX]) {
  Dl_info library;
  char own[PATH_MAX];
  if (!dladdr(rondo_version(), &library) || !realpath(library.dli_fname, own))
    cli_exit(EXIT_FAILED, "cannot find rondo's own library");
  snprintf(path, PATH_MAX, "%s/%s", dirname(own), name);
  return access(path, R_OK) == 0;
}

void preload(const char *path) {
  if (strpbrk(path, " :"))
    cli_exit(EXIT_USAGE, "LD_PRELOAD cannot name %s, for its space or colon", path);
  const char *others = getenv("LD_PRELOAD");
  setenv("LD_PRELOAD", others ? text_format("%s:%s", others, path) : path, 1);
}
