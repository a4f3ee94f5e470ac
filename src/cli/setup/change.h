/* One machine's side of a change: from its assignment to the steps that differ from the stored
 * ones, and to the service that change.sh runs in. */
#ifndef RONDO_CLI_SETUP_CHANGE_H
#define RONDO_CLI_SETUP_CHANGE_H

#include "cli/text.h"

#include <jansson.h>

struct change {
  struct texts old_names, old_scripts; /* the stored steps to take back */
  struct texts new_names, new_scripts; /* and those to make then */
  bool undoes;
};

/* Without an assignment, it takes everything back. */
struct change change_plan(const json_t *assignment);

/* Lines for the user. */
const char *change_describe(const struct change *change, bool shows_scripts);

/* Why no change can start now; or NULL. */
const char *change_find_obstacle(void);

/* A script for root, which leaves the change waiting for its orders. Once made, the change is taken
 * back unless the order to keep it comes within `patience` seconds. */
const char *change_staging_script(const struct change *change, int patience);

/* These need no root. change.sh lists the orders and the statuses. */
bool change_order(const char *order);
const char *change_status(void);
double change_status_age(void); /* in seconds */
const char *change_log(void);
const char *change_notes(void); /* what of the log may explain a failure, each after a newline */

#endif
