/* What /proc shows of a process that may be a PyTorch program. One that has gone shows nothing. */
#ifndef RONDO_CLI_BYPASS_PYTHON_H
#define RONDO_CLI_BYPASS_PYTHON_H

#include <stdbool.h>
#include <sys/types.h>

bool python_is_interpreter(pid_t pid);

/* True from early in `import torch`. */
bool python_has_loaded_torch(pid_t pid);

bool python_has_loaded_rondo(pid_t pid);

int python_count_threads(pid_t pid);

/* The set of bypasses that the names of its threads show. */
unsigned python_find_groups(pid_t pid);

/* The set of bypasses that keep its PyTorch from loading rondo. It starts the same interpreter with
 * the same environment, and waits for the answer, which takes some tens of milliseconds. */
unsigned python_check_package(pid_t pid);

#endif
