#include "login_failure.h"

#include "cli/cli.h"
#include "cli/process.h"
#include "ssh_command.h"

#include <string.h>
#include <unistd.h>

#define CHANGED_KEY "HOST IDENTIFICATION HAS CHANGED"
#define UNKNOWN_KEY "Host key verification failed"
#define DENIED "Permission denied ("
#define TOO_MANY_KEYS "Too many authentication failures"
#define REFUSED "Connection refused"
#define NOT_FORWARDED "forwarding request failed"
#define NO_NAME "Could not resolve"

#define SILENT_SERVER "ssh has not logged in"
#define SILENT_SHELL "ssh has logged in, but the login shell has not run its command"
#define SILENT_AGENT "rondo has started there, but has not answered"

static bool has_said(const struct login *l, const char *words) {
  return queue_contains(&l->said, words);
}

bool login_was_denied(const struct login *l) {
  return has_said(l, DENIED) || has_said(l, TOO_MANY_KEYS);
}

bool login_met_changed_key(const struct login *l) { return has_said(l, CHANGED_KEY); }

bool login_met_unknown_key(const struct login *l) {
  return has_said(l, UNKNOWN_KEY) && !has_said(l, CHANGED_KEY);
}

bool login_needs_answers(const struct login *l) {
  return has_said(l, DENIED) || login_met_unknown_key(l);
}

/* A hop does not pass on why it could not connect. */
bool login_was_turned_away(const struct login *l) {
  return !l->stated_name && (login_was_denied(l) || login_met_unknown_key(l) ||
                             has_said(l, REFUSED) || has_said(l, NOT_FORWARDED));
}

bool login_met_other_shell(const struct login *l) { return has_said(l, OTHER_SHELL); }

bool login_found_no_way(const struct login *l) {
  return !l->stated_name && (has_said(l, NO_NAME) || has_said(l, NOT_FORWARDED) ||
                             (has_said(l, "connect to host") && !has_said(l, REFUSED)));
}

bool login_had_silent_shell(const struct login *l) { return has_said(l, SILENT_SHELL); }

/* A master makes its socket once it has been let in. */
bool login_is_connected(const struct login *l) { return l->socket && access(l->socket, F_OK) == 0; }

static const char *silence(const struct login *l) {
  if (l->stated_name || !l->address)
    return SILENT_AGENT;
  return login_is_connected(l) ? SILENT_SHELL : SILENT_SERVER;
}

void login_note_silence(struct login *l) {
  const char *line = text_format("%s\n", silence(l));
  queue_add(&l->said, line, strlen(line));
}

const char *login_describe_build(const struct login *l) {
  if (l->other_build && strstr(l->other_build, "build"))
    return text_format("has another build of rondo (%s) than this machine (%s).", l->other_build,
                       agent_build());
  if (l->other_build || has_said(l, "unknown command 'agent'"))
    return "has an older version of rondo.";
  if (has_said(l, NO_RONDO))
    return text_format("has no rondo: neither %s, nor one in the PATH that ssh gives.", own_path());
  if (has_said(l, "error while loading") || has_said(l, "symbol lookup error"))
    return "has a rondo that lacks some of its libraries.";
  return NULL;
}

/* The name shows that ssh got in, so the words are not those of an ssh that cannot start here. */
bool login_lacks_build(const struct login *l) {
  return l->stated_name && !l->inventory && login_describe_build(l);
}

static const char *const remedies[][2] = {
    {CHANGED_KEY, "If that machine was reinstalled or replaced, remove its old key as ssh says."},
    {UNKNOWN_KEY, "Run this at a terminal once, where ssh asks about each new host key. Or trust "
                  "new keys: RONDO_SSH='ssh -o StrictHostKeyChecking=accept-new'."},
    {DENIED, "Add your public key to ~/.ssh/authorized_keys there, or name another key or user: "
             "RONDO_SSH='ssh -i KEY -l USER', or a Host block for that machine's name."},
    {TOO_MANY_KEYS, "ssh has offered too many keys. Name the right one, with IdentitiesOnly yes."},
    {SILENT_SHELL,
     "A start-up file there, such as ~/.bashrc, is probably slow, waits for input, or "
     "starts another shell. Have it do so only in an interactive shell."},
    {SILENT_AGENT, "Check whether that machine is overloaded, or waits for a network disk."},
    {SILENT_SERVER, "Check the name or the cable, and that no firewall there drops ssh."},
    {"administratively prohibited", "Set AllowTcpForwarding yes for sshd on the hop before it, or "
                                    "name the machines with --hosts."},
    {REFUSED, "Start sshd there, and let it listen on IPv6 too (AddressFamily any). If it has "
              "another port, name that: RONDO_SSH='ssh -p PORT', or a Host block."},
    {NOT_FORWARDED, "Check that sshd runs there, that it has AddressFamily any both there and on "
                    "the hop before it, and that the hop has AllowTcpForwarding yes."},
    {"timed out", "Check the cable, and that no firewall there drops ssh."},
    {NO_NAME, "Check the name."},
    {"ad configuration option", "Correct ssh's configuration on this machine."},
    {OTHER_SHELL, "Have ~/.bashrc, or the like, start that shell only if it is interactive."},
    {": not found", "Install OpenSSH's client here, or correct RONDO_SSH."},
};

static const char *remedy_for(const char *said) {
  for (size_t i = 0; i < COUNT_OF(remedies); i++)
    if (strstr(said, remedies[i][0]))
      return remedies[i][1];
  return "Check that machine and the cables on the way to it, and that its account runs ssh's "
         "commands: no ForceCommand, and no start-up file that exits.";
}

const char *login_explain_silence(const struct login *l) {
  return text_format("%s. %s\n", silence(l), remedy_for(silence(l)));
}

const char *login_explain(const struct login *l) {
  const char *text = "";
  char *said = text_format("%.*s", (int)queue_length(&l->said), queue_front(&l->said));
  const char *remedy = remedy_for(said);
  for (char *rest, *line = strtok_r(said, "\r\n", &rest); line;
       line = strtok_r(NULL, "\r\n", &rest))
    if (!text_starts_with(line, "Warning: Permanently added"))
      text = text_format("%s  | %s\n", text, line);
  return text_format("%s  %s\n", text, remedy);
}
