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

static void append(const char *variable, const char *item) {
  const char *others = getenv(variable);
  setenv(variable, others && *others ? text_format("%s:%s", others, item) : item, 1);
}

/* LD_PRELOAD takes a space for a separator, and LD_LIBRARY_PATH does not. */
void preload(const char *path) {
  if (strchr(path, ':'))
    cli_exit(EXIT_USAGE, "the loader cannot preload %s, for its colon", path);
  const char *name = strchr(path, ' ') ? strrchr(path, '/') : NULL;
  if (name)
    append("LD_LIBRARY_PATH", text_format("%.*s", (int)(name - path), path));
  append("LD_PRELOAD", name ? name + 1 : path);
}
