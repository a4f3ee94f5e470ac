/* Finding the machines of a job and logging in to them. Each function exits if it cannot, and names
 * the hop that failed. */
#ifndef RONDO_CLI_REMOTE_FIND_MACHINES_H
#define RONDO_CLI_REMOTE_FIND_MACHINES_H

#include "cli/text.h"
#include "login_set.h"

#include <rondo.h>

/* Makes members of this machine, of those named, and of the nearest that cables lead to. */
void reach_by_cables(struct fleet *f, int machines, const struct texts *named);

/* Makes members of the machines in a cluster file, and gives each rank's. */
void reach_by_file(struct fleet *f, const rondo_topology *cluster, struct login **homes);

/* Moves each member's login to a shared network if it can, so that the loss of a cable or of
 * another machine does not cut it off. `homes` follows. */
void reach_directly(struct fleet *f, struct login **homes, int ranks);

/* ---- For those ---- */

/* Whether this very way has been tried. */
bool reach_was_tried(const struct fleet *f, const struct login *via, const char *address);

/* Makes a member of a login that has worked, and returns it or the one that is there already. */
struct login *reach_admit(struct fleet *f, struct login *l);

/* Lines that name the hop of a login that has failed, and say what to do. */
const char *reach_explain(const struct fleet *f, const struct login *l);

/* Exits if a login has met a changed host key. Another way in would only hide that. */
void reach_heed_warning(struct fleet *f, const struct login *l);

/* "ADDRESS%PORT", or NULL unless both are plain enough for a command line. */
const char *reach_scoped(const char *address, const json_t *port);

#endif
