/* What git ignores in a source. git itself is asked, once for each repository that the source lies
 * in or holds, and once for each highest folder outside them that has a .gitignore. */
#ifndef RONDO_CLI_COPY_GITIGNORE_H
#define RONDO_CLI_COPY_GITIGNORE_H

#include "cli/storage/files.h"
#include "cli/text.h"

/* It starts zeroed. It keeps git's answers, so a second walk of the source gets the same ones. */
struct gitignore {
  struct texts asked;   /* the folders whose contents git has spoken for */
  struct texts ignored; /* in order */
};

/* Call this for each folder, before those in it. `below` is the end of `path` that follows the
 * source: "" for the top, and else such as "/a/b". */
problem gitignore_enter(struct gitignore *g, const char *path, const char *below);

/* Whether to leave out an entry. Whatever is named .git is left out too. */
bool gitignore_has(const struct gitignore *g, const char *below);

#endif
