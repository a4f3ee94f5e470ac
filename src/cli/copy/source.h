/* Reads what is to be copied, one entry at a time, with each folder before what is in it. */
#ifndef RONDO_CLI_COPY_SOURCE_H
#define RONDO_CLI_COPY_SOURCE_H

#include "entry.h"

#include <fts.h>
#include <stdbool.h>
#include <stddef.h>

struct source_tree {
  FTS *walk;
  const FTSENT *at; /* NULL after the last */
  size_t top_length;
  int fd;
  uint64_t done; /* bytes of the entry in hand */
  char link[PATH_MAX];
};

/* A link at the top is always followed. */
problem source_open(struct source_tree *s, const char *path, bool follows_links);
void source_close(struct source_tree *s);

problem source_next(struct source_tree *s, struct entry *entry);
problem source_read(struct source_tree *s, char *bytes, size_t length);

/* Goes through it all, without reading the files. */
problem source_measure(const char *path, bool follows_links, struct totals *totals);

#endif
