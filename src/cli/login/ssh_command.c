/* Each machine is logged in to once, from here, so that keys and known_hosts are needed only here.
 * That ssh is a master, and the login to a machine behind it runs through its socket:
 *
 *   ssh -M -S 1                                         fe80::a%p0 rondo agent
 *   ssh -M -S 2 -o ProxyCommand='ssh -S 1 -W [%h]:%p …' fe80::b%p1 rondo agent
 *
 * where p1 is a port of the first machine. ProxyJump would log in to every machine on the way again
 * for each one behind it, and would not pass RONDO_SSH's options on. */
#include "ssh_command.h"

#include "cli/cli.h"
#include "cli/process.h"
#include "known_hosts.h"
#include "os/address.h"
#include "ssh_settings.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SECONDS_TO_CONNECT = 10, PROBES_OF_SILENCE = 6 };

/* What a login needs, whatever the user has for sessions at a terminal. */
static const struct requirement {
  const char *keyword, *value;
  const char *flag; /* which sets it otherwise, if a login cannot work then */
} requirements[] = {
    {"SessionType", "default", "-N"},
    {"StdinNull", "no", "-n"},
    {"ForkAfterAuthentication", "no", "-f"},
    {"RemoteCommand", "none", "-o RemoteCommand"},
    {"PermitLocalCommand", "no", NULL},
    {"ClearAllForwardings", "yes", NULL},
    {"LogLevel", "INFO", NULL}, /* failures are told apart by ssh's words */
};
static const struct requirement *const requirements_end = requirements + COUNT_OF(requirements);

/* An older ssh neither lists a newer keyword nor takes it. */
static bool is_broken(const struct requirement *r, const struct texts *settings) {
  const char *value = settings_value(settings, r->keyword);
  return *value && strcmp(value, r->value) != 0;
}

const char *login_refuse_options(const struct login *l) {
  const struct texts *fixed = ssh_fixed_settings();
  for (const struct requirement *r = requirements; r < requirements_end; r++)
    if (r->flag && is_broken(r, fixed))
      return text_format("RONDO_SSH sets %s (%s), which keeps rondo from running its command. "
                         "Leave that option out, or move it to ~/.ssh/config.\n",
                         r->keyword, r->flag);
  if (l->via && (*settings_value(fixed, "ProxyJump") || *settings_value(fixed, "ProxyCommand")))
    return "RONDO_SSH sets a proxy for every login, so rondo cannot log in from one machine to the "
           "next over a cable. Move the ProxyJump (-J) or ProxyCommand to a Host block in "
           "~/.ssh/config.\n";
  return NULL;
}

static void add_option(struct texts *words, const char *keyword, const char *value) {
  TEXTS_ADD(words, "-o", text_format("%s=%s", keyword, value));
}

static const char *escape_tokens(const char *text) { return text_replace(text, '%', "%%"); }

/* Without its master, ssh would look for the address on this machine's ports; hence `false`. */
#define ONLY_BY_SOCKET "-oControlMaster=no", "-oProxyCommand=false"

/* The master has had the user's settings, and some of those would break -W. */
static const char *proxy_command(const struct login *l) {
  struct texts words = {0};
  TEXTS_ADD(&words, ssh_program(), "-F", "/dev/null", "-S", text_quote(l->via->socket),
            ONLY_BY_SOCKET);
  return text_format("%s%s -W '[%%h]:%%p' -- %s", l->may_prompt ? "setsid " : "",
                     escape_tokens(texts_join(&words, " ")),
                     escape_tokens(text_quote(l->via->host)));
}

/* The settings for how to reach a machine over the LAN do not hold for another way. */
static void add_way(struct texts *words, const struct login *l) {
  add_option(words, "ProxyCommand", l->via ? proxy_command(l) : "none");
  union address address;
  if (!address_parse(l->address, &address))
    return;
  bool is_ipv6 = address.any.sa_family == AF_INET6;
  add_option(words, "AddressFamily", "any");
  /* Only a flag overrules RONDO_SSH; but it holds for forwarded ports too. */
  if (text_starts_with(settings_value(ssh_fixed_settings(), "AddressFamily"), "inet"))
    texts_add(words, is_ipv6 ? "-6" : "-4");
  add_option(words, "CanonicalizeHostname", "no");
  if (*ssh_setting(l->host, "BindAddress") || *ssh_setting(l->host, "BindInterface"))
    TEXTS_ADD(words, "-b", is_ipv6 ? "::" : "0.0.0.0");
}

static void add_identities(struct texts *words, const char *host) {
  struct texts files = settings_values(ssh_settings(host), "IdentityFile");
  for (size_t i = 0; i < files.count; i++) {
    const char *stated = files.items[i], *path = ssh_expand_path(host, stated);
    /* As it was stated if possible, so that ssh sees the repetition and offers the key once. */
    if (access(path, R_OK) == 0 && !strpbrk(path, "\"\\"))
      add_option(words, "IdentityFile",
                 text_format("\"%s\"", strstr(stated, "%h") ? escape_tokens(path) : stated));
  }
}

/* ssh lists the files without quotes, so one with a blank in its name cannot be told from two. */
static void add_known_hosts(struct texts *words, const char *host) {
  const char *listed = ssh_setting(host, "UserKnownHostsFile");
  struct texts files = text_split(listed, " ");
  bool is_clear = files.count > 0 && !strpbrk(listed, "\"'\\%");
  for (size_t i = 0; i < files.count; i++)
    is_clear &= *files.items[i] == '/' || *files.items[i] == '~';
  if (is_clear)
    add_option(words, "UserKnownHostsFile", listed);
}

/* With another HostName, Match blocks and "%h" would give other settings than the name has. */
static void add_other_address(struct texts *words, const struct login *l) {
  add_option(words, "HostName", escape_tokens(l->address));
  if (*ssh_setting(l->host, "User"))
    TEXTS_ADD(words, "-l", ssh_setting(l->host, "User"), "-p", ssh_setting(l->host, "Port"));
  add_identities(words, l->host);
  add_known_hosts(words, l->host);
  if (*ssh_setting(l->host, "StrictHostKeyChecking"))
    add_option(words, "StrictHostKeyChecking", ssh_setting(l->host, "StrictHostKeyChecking"));
}

struct texts login_session_command(const struct login *l) {
  struct texts words = ssh_words();
  TEXTS_ADD(&words, "-S", l->socket, ONLY_BY_SOCKET);
  return words;
}

struct texts login_ssh_command(const struct login *l) {
  struct texts words = ssh_words();
  TEXTS_ADD(&words, "-S", l->socket, "-o", "ControlMaster=no", "-o", "ControlPersist=no");
  if (!l->is_held || l->is_guess)
    texts_add(&words, "-x");
  if (l->is_guess)
    texts_add(&words, "-a");
  for (const struct requirement *r = requirements; r < requirements_end; r++)
    if (is_broken(r, ssh_settings(l->host)))
      add_option(&words, r->keyword, r->value);
  add_option(&words, "ConnectTimeout", text_format("%d", SECONDS_TO_CONNECT));
  add_option(&words, "ServerAliveCountMax", text_format("%d", PROBES_OF_SILENCE));
  add_option(&words, "ServerAliveInterval",
             text_format("%d", SECONDS_OF_SILENCE / PROBES_OF_SILENCE));
  if (!l->may_prompt)
    add_option(&words, "BatchMode", "yes");
  bool has_other_address = strcmp(destination_host(l->host), destination_host(l->address)) != 0;
  if (l->known_as || has_other_address)
    add_option(&words, "HostKeyAlias", l->known_as ? l->known_as : known_hosts_entry_used(l->host));
  if (l->tests_key)
    add_option(&words, "StrictHostKeyChecking", "yes");
  if (has_other_address)
    add_other_address(&words, l);
  if (l->via || l->is_direct)
    add_way(&words, l);
  return words;
}

struct texts login_agent_command(const struct login *l) {
  struct texts words = login_ssh_command(l);
  /* -M overrules an option in RONDO_SSH; but after a configured "yes" it would mean "ask". */
  if (!l->borrows_socket)
    texts_add(&words, "-M");
  TEXTS_ADD(&words, "-T", "--", l->host, login_script(l));
  return words;
}

void login_execute(const struct login *l, const struct texts *words) {
  if (l->via)
    setenv("SHELL", "/bin/sh", 1); /* which reads the ProxyCommand */
  execvp(words->items[0], (char **)words->items);
  cli_exit(EXIT_CANNOT_RUN, "cannot run %s: %m", words->items[0]);
}
