/* Where a file lies, and so whose it is. A relative path starts at the job's working folder. */
#ifndef RONDO_CLI_CHECKS_PLACES_H
#define RONDO_CLI_CHECKS_PLACES_H

#include "cli/text.h"

/* Where `name` leads from a folder. */
const char *path_from(const char *folder, const char *name);

const char *path_absolute(const char *path);

/* The folder that holds a file or a folder. No link is followed. */
const char *path_above(const char *path);

/* The folder that holds the file itself, if the path names a link to it. */
const char *path_origin(const char *path);

/* Without links; or the path itself, if it leads nowhere. */
const char *path_real(const char *path);

bool path_is_file(const char *path); /* a regular one */
bool path_is_link(const char *path);

/* A name that means the same on another machine: relative within the working folder, with "~"
 * elsewhere in the home, and else absolute. */
const char *path_portable(const char *path);

/* Likewise, but the launcher's home counts as "~" too, since this machine may share that disk. */
const char *path_key(const char *path);

/* Whether it belongs to the operating system, whose files may differ between machines. */
bool path_is_systems(const char *path);

/* Whether it lies among the packages that pip and its like have installed. */
bool path_is_in_packages(const char *path);

/* The virtual or conda environment whose bin or lib holds the file; or NULL. */
const char *path_environment(const char *path);

/* The entries of a list such as PATH, as seen from a folder. Accepts NULL for the list. */
struct texts path_list(const char *folder, const char *list);

#endif
