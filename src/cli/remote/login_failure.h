/* Why a login has failed, and what mends it. */
#ifndef RONDO_CLI_REMOTE_LOGIN_FAILURE_H
#define RONDO_CLI_REMOTE_LOGIN_FAILURE_H

#include "login.h"

/* Of a login that is over. */
bool login_needs_answers(const struct login *l); /* from the user: a password, or trust in a key */
bool login_met_changed_key(const struct login *l);
bool login_lacks_build(const struct login *l); /* ssh got in, but this build is not there */

/* For a login that lacks the build: the end of a sentence that starts with the machine's name. */
const char *login_describe_build(const struct login *l);

/* Lines with ssh's own words, and what to do about them. */
const char *login_explain(const struct login *l);

#endif
