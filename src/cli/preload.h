/* Putting one of rondo's fronts under a program that this process starts. */
#ifndef RONDO_CLI_PRELOAD_H
#define RONDO_CLI_PRELOAD_H

#include <limits.h>
#include <stdbool.h>

/* Gives the path that a file has beside rondo's library, and returns whether it is there. */
bool find_own_library(const char *name, char path[PATH_MAX]);

/* Adds a library to LD_PRELOAD, or exits. Only the first sees who really calls a function. */
enum preload_order { PRELOAD_FIRST, PRELOAD_LAST };
void preload(const char *path, enum preload_order order);

/* Adds the folder that has this file to LD_LIBRARY_PATH. */
void search_libraries_beside(const char *path);

#endif
