/* The statements of Python source that bring in other code, at any depth and in any branch. The
 * source need not be valid. */
#ifndef RONDO_CLI_CHECKS_PYTHON_SOURCE_H
#define RONDO_CLI_CHECKS_PYTHON_SOURCE_H

#include "cli/text.h"

enum mention_kind {
  MENTION_MODULE,  /* with leading dots if it is relative; it may be only a name within a module */
  MENTION_FOLDER,  /* a string in a statement that changes sys.path, and "" for each such one */
  MENTION_COMMAND, /* a string in a statement that starts a process or runs a file */
};

struct python_mention {
  enum mention_kind kind;
  const char *text;
};

typedef VECTOR(struct python_mention) python_mention_list;

/* In the source's order. */
python_mention_list python_mentions(const char *source);

#endif
