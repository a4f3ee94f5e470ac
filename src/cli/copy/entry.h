/* One file, folder or link of a copy. Functions in this folder that return a `problem` give NULL,
 * or words for the user. */
#ifndef RONDO_CLI_COPY_ENTRY_H
#define RONDO_CLI_COPY_ENTRY_H

#include <limits.h>
#include <stdint.h>

typedef const char *problem;

/* Folders that hold unfinished copies have names that start so, and are never copied. */
#define STAGING_PREFIX ".rondo-partial-"

/* On the wire: this head, the path, and then a file's contents or where a link points. */
struct entry_head {
  uint64_t bytes;
  int64_t modified_s;
  uint32_t modified_ns;
  uint32_t mode; /* as stat has it */
  uint64_t path_length;
};

struct entry {
  struct entry_head head;
  char path[PATH_MAX]; /* "" for the top, and below it such as "/a/b" */
};

struct totals {
  uint64_t entries, files, file_bytes, wire_bytes;
};

#endif
