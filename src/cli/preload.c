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

static void add_to_list(const char *variable, const char *item, enum preload_order order) {
  const char *others = getenv(variable);
  if (others && *others)
    item = order == PRELOAD_FIRST ? text_format("%s:%s", item, others)
                                  : text_format("%s:%s", others, item);
  setenv(variable, item, 1);
}

void search_libraries_beside(const char *path) {
  add_to_list("LD_LIBRARY_PATH", dirname(text_format("%s", path)), PRELOAD_LAST);
}

/* LD_PRELOAD takes a space for a separator, and LD_LIBRARY_PATH does not. */
void preload(const char *path, enum preload_order order) {
  if (strchr(path, ':'))
    cli_exit(
        EXIT_USAGE,
        "the loader cannot preload %s, because the path contains a colon; install rondo elsewhere",
        path);
  bool has_space = strchr(path, ' ');
  if (has_space)
    search_libraries_beside(path);
  add_to_list("LD_PRELOAD", has_space ? strrchr(path, '/') + 1 : path, order);
}
