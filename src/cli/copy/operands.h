/* Reads the source and the destination of `rondo cp`, as scp's users write them. */
#ifndef RONDO_CLI_COPY_OPERANDS_H
#define RONDO_CLI_COPY_OPERANDS_H

#include "manifest.h"

/* In place of a machine's name. */
#define ALL_MACHINES "all"

struct operand {
  const char *machine; /* or NULL */
  const char *path;    /* which starts with "/" or "~", unless no machine is named */
};

/* Exits if the word makes no sense. `what` names it in the message. */
struct operand operand_read(const char *what, const char *word);

bool operand_names_all(struct operand o);

/* As a copy_job has them. */
struct copy_paths {
  const char *source, *destination, *name;
};

/* Exits if that copy cannot be made. */
struct copy_paths operands_resolve(struct operand source, struct operand destination);

/* Likewise for one machine's part of a source on all, which goes in a folder of that name. */
struct copy_paths operands_resolve_part(struct operand source, struct operand destination,
                                        const char *machine);

/* For paths with a name, on a machine that gets the copy: whether it goes inside `place`. */
bool copy_goes_inside(const struct manifest *source, const char *name, const char *place);

/* Whether the destination lies below the source, as this machine sees both. */
bool copy_is_inside_source(struct copy_paths paths);

#endif
