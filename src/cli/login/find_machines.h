/* Finding the machines of a job and logging in to them. Each function exits if it cannot, and names
 * the hop that failed. */
#ifndef RONDO_CLI_LOGIN_FIND_MACHINES_H
#define RONDO_CLI_LOGIN_FIND_MACHINES_H

#include "cli/text.h"
#include "login_set.h"

#include <rondo.h>

/* Makes members of this machine, of those named, and of the nearest that cables lead to. */
void find_machines_by_cables(struct login_set *set, int machines, const struct texts *named);

/* Likewise, nearest first, until the machine of this name is a member. Returns its login, which may
 * be this machine's. machine_names.h says which names count. */
struct login *find_machine_named(struct login_set *set, const char *name,
                                 const struct texts *hosts);

/* Makes members of the machines in a cluster file, and gives each rank's. */
void find_machines_by_file(struct login_set *set, const rondo_topology *cluster,
                           struct login **rank_logins);

/* Likewise, but only until the machine of this name is a member. Returns its login. */
struct login *find_machine_in_file(struct login_set *set, const rondo_topology *cluster,
                                   const char *name);

/* ---- What those share ---- */

/* Lets the user help a login that has been tried and must work, or exits. */
struct login *login_finish(struct login_set *set, struct login *l);

/* If the destination is USER@HOST and the member is logged in to as another, replaces the member.
 */
struct login *member_as_user(struct login_set *set, struct login *member, const char *destination);

/* Whether this very way has been tried. */
bool login_was_tried(const struct login_set *set, const struct login *via, const char *address);

/* Makes a member of a login that has worked, and returns it or the one that is there already. */
struct login *add_member(struct login_set *set, struct login *l);

/* "ADDRESS%PORT" if it is link-local, and else the address; or NULL unless that is plain enough for
 * a command line. */
const char *scoped_address(const char *address, const json_t *port);

#endif
