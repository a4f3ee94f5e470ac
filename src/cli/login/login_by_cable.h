/* Logins to a cable's far end, with the settings that the user has for the machine there. */
#ifndef RONDO_CLI_LOGIN_LOGIN_BY_CABLE_H
#define RONDO_CLI_LOGIN_LOGIN_BY_CABLE_H

#include "login_set.h"

/* As login_set_prepare. `name` is the destination whose settings apply, or NULL if none is known.
 */
struct login *login_prepare_by_cable(struct login_set *set, const struct login *via,
                                     const char *address, const char *name);

/* After a first attempt, tries whatever else may get in as the user would: other settings, and
 * then ssh's questions. `named` has the destinations that the user has typed. Returns the attempt
 * that counts. */
struct login *login_finish_by_cable(struct login_set *set, struct login *first,
                                    const struct texts *named);

/* The destination whose settings are meant for the machine that a login has led to. */
const char *login_settings_name(const struct login *l, const struct texts *named);

#endif
