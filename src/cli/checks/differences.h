/* How the machines' findings differ from those of a reference. */
#ifndef RONDO_CLI_CHECKS_DIFFERENCES_H
#define RONDO_CLI_CHECKS_DIFFERENCES_H

#include "findings.h"

struct difference {
  const char *what; /* such as "train.py differs" */
  struct texts machines;
  const char *sequel; /* or "" */
};

typedef VECTOR(struct difference) difference_list;

/* It starts zeroed. */
struct differences {
  difference_list errors, warnings;

  /* What would mend the errors. The paths are portable. */
  const char *missing_folder; /* or NULL */
  struct texts to_copy, to_remove;
  struct texts spared;  /* those to copy that --sync would leave as they are on some machine */
  struct texts by_hand; /* sentences, for what no command mends */
};

/* Adds those of one machine. */
void differences_add(struct differences *d, const struct findings *reference,
                     const struct findings *machine);

/* Such as "train.py differs on node1, node2". */
const char *difference_text(const struct difference *d);

#endif
