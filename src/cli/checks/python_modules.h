/* The local modules that one Python process would import, found as importlib finds them. Installed
 * packages and the standard library are not searched. */
#ifndef RONDO_CLI_CHECKS_PYTHON_MODULES_H
#define RONDO_CLI_CHECKS_PYTHON_MODULES_H

#include "scan.h"

struct python_process {
  struct scan_scope scope;
  struct texts path;   /* the part of sys.path that is the user's own */
  const char *version; /* such as "3.12"; or "" */
};

/* Each goes on to all that it imports. `path` is NULL for the code of -c. */
void python_run_source(const struct python_process *p, const char *source, const char *path);

/* As -m does. Returns FOUND_FILE if the module is local. */
enum finding_kind python_run_module(const struct python_process *p, const char *name);

#endif
