/* What the names in a job mean on one machine: its folder, programs, scripts, modules and
 * libraries. */
#ifndef RONDO_CLI_CHECKS_FINDINGS_H
#define RONDO_CLI_CHECKS_FINDINGS_H

#include "cli/queue.h"
#include "cli/text.h"

#include <stdio.h>

enum finding_kind {
  FOUND_NOTHING,
  FOUND_UNUSABLE,      /* the identity says why */
  FOUND_FOLDER,        /* the working folder */
  FOUND_FILE,          /* the user's own code; the identity is its checksum */
  FOUND_CONFIGURATION, /* likewise, but no code */
  FOUND_TOOL,          /* a program that the user has installed on each machine, such as torchrun */
  FOUND_SYSTEMS,       /* the system's, or else left to Python or the loader to find */
  FOUND_PYTHON,        /* the identity is such as "Python 3.12 in ~/venv" */
  FOUND_SYSTEMS_PYTHON,
};

#define FOLDER_KEY "folder"

struct finding {
  const char *key; /* which name was looked up, and by what; the same on every machine */
  enum finding_kind kind;
  const char *path; /* as path_portable gives it */
  const char *identity;
  bool is_from_job;    /* so that --sync would spare the file */
  const char *machine; /* only in the launcher */
};

/* It starts zeroed. */
struct findings {
  struct finding *items;
  size_t count, capacity;
  struct findings_index *index;
};

/* Returns the finding's key, which gets a number if it was taken. */
const char *findings_add(struct findings *list, struct finding finding);

/* Or NULL. */
const struct finding *findings_get(const struct findings *list, const char *key);

/* Whether a scan must stop, so that its time and memory stay bounded. */
static inline bool findings_are_full(const struct findings *list) { return list->count >= 100000; }

/* For a path that cannot be used. */
struct finding finding_of_error(const char *key, const char *path, int error);

/* For a file whose contents count. A large one is only sampled. */
struct finding finding_of_contents(const char *key, enum finding_kind kind, const char *path);

/* Each field goes as a string with its final zero, since a path need not be UTF-8. */
void findings_write(const struct findings *list, FILE *file);
struct findings findings_read(struct byte_queue *bytes, const char *machine);

#endif
