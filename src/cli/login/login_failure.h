/* Why a login has failed, and what mends it. */
#ifndef RONDO_CLI_LOGIN_LOGIN_FAILURE_H
#define RONDO_CLI_LOGIN_LOGIN_FAILURE_H

#include "login.h"

/* Of a login that is over. */
bool login_needs_answers(const struct login *l); /* from the user: a password, or trust in a key */
bool login_was_denied(const struct login *l);
bool login_was_turned_away(const struct login *l); /* so other settings may get in */
bool login_met_unknown_key(const struct login *l);
bool login_met_changed_key(const struct login *l);
bool login_met_other_shell(const struct login *l);
bool login_found_no_way(const struct login *l); /* to a name, or to its address */
bool login_had_silent_shell(const struct login *l);
bool login_lacks_build(const struct login *l); /* ssh got in, but this build is not there */

/* For a login that lacks the build: the end of a sentence that starts with the machine's name. */
const char *login_describe_build(const struct login *l);

/* For a login that has not answered yet: whether ssh is in, and a line with the likely cause. */
bool login_is_connected(const struct login *l);
const char *login_explain_silence(const struct login *l);

/* Adds that cause to what it has said. */
void login_note_silence(struct login *l);

/* Lines with ssh's own words, and what to do about them. */
const char *login_explain(const struct login *l);

#endif
