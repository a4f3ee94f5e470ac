/* What the user's ssh would do for a destination. Only ssh can tell, so this asks it, with -G. */
#ifndef RONDO_CLI_LOGIN_SSH_SETTINGS_H
#define RONDO_CLI_LOGIN_SSH_SETTINGS_H

#include "cli/text.h"

/* RONDO_SSH or "ssh": words for a shell, as git's GIT_SSH_COMMAND is. */
const char *ssh_program(void);

/* The start of a command that runs it. Its arguments follow. */
struct texts ssh_words(void);

/* Runs a command that ends by itself, and gives the lines of one of its streams. */
struct texts lines_printed_by(const struct texts *words, int stream);

/* Lines such as "port 22"; or none, if ssh fails. Only the first call for a destination runs ssh.
 */
const struct texts *ssh_settings(const char *destination);

/* Those that RONDO_SSH makes by itself, which no later option overrules. */
const struct texts *ssh_fixed_settings(void);

struct texts ssh_configuration_files(void);

/* A keyword's values, of which there may be none; and the first of them, or "". */
struct texts settings_values(const struct texts *settings, const char *keyword);
const char *settings_value(const struct texts *settings, const char *keyword);

static inline const char *ssh_setting(const char *destination, const char *keyword) {
  return settings_value(ssh_settings(destination), keyword);
}

/* The name or address that ssh connects to. */
const char *ssh_host_name(const char *destination);

/* A setting's path, with the home for "~" and "%d", and that name for "%h". */
const char *ssh_expand_path(const char *destination, const char *path);

/* Whether ssh goes there by a ProxyJump or a ProxyCommand. */
bool ssh_uses_proxy(const char *destination);

/* Whether the configuration says anything of this destination that it does not say of all. */
bool ssh_has_block_for(const char *destination);

/* A destination without its "USER@". */
const char *destination_host(const char *destination);

#endif
