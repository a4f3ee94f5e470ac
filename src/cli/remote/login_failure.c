#include "login_failure.h"

#include "cli/cli.h"
#include "cli/process.h"
#include "ssh_command.h"

#include <string.h>

#define CHANGED_KEY "HOST IDENTIFICATION HAS CHANGED"
#define UNKNOWN_KEY "Host key verification failed"
#define DENIED "Permission denied ("

static bool has_said(const struct login *l, const char *words) {
  return memmem(queue_front(&l->said), queue_length(&l->said), words, strlen(words));
}

bool login_met_changed_key(const struct login *l) { return has_said(l, CHANGED_KEY); }

bool login_needs_answers(const struct login *l) {
  return has_said(l, DENIED) || (has_said(l, UNKNOWN_KEY) && !has_said(l, CHANGED_KEY));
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

static const char *advice(const struct login *l) {
  static const char *const by_words[][2] = {
      {CHANGED_KEY, "If that machine was reinstalled or replaced, remove its old key as ssh says."},
      {UNKNOWN_KEY, "Run this at a terminal once, where ssh asks about each new host key. Or trust "
                    "new keys: RONDO_SSH='ssh -o StrictHostKeyChecking=accept-new'."},
      {DENIED, "Add your public key to ~/.ssh/authorized_keys there, or name another key or user: "
               "RONDO_SSH='ssh -i KEY -l USER'."},
      {"administratively prohibited",
       "Set AllowTcpForwarding yes for sshd on the hop before it, or "
       "name the machines with --hosts."},
      {"Connection refused", "Start sshd there, and let it listen on IPv6 too. If it has another "
                             "port, name that: RONDO_SSH='ssh -p PORT'."},
      {"forwarding request failed", "Check that sshd runs there and listens on IPv6, and that the "
                                    "hop before it has AllowTcpForwarding yes."},
      {"timed out", "Check the cable, and that no firewall there drops ssh."},
      {"Could not resolve", "Check the name."},
      {": not found", "Install OpenSSH's client here, or correct RONDO_SSH."},
  };
  for (size_t i = 0; i < COUNT_OF(by_words); i++)
    if (has_said(l, by_words[i][0]))
      return by_words[i][1];
  return "Check that machine, and the cables on the way to it.";
}

const char *login_explain(const struct login *l) {
  const char *text = "";
  char *said = text_format("%.*s", (int)queue_length(&l->said), queue_front(&l->said));
  for (char *rest, *line = strtok_r(said, "\r\n", &rest); line;
       line = strtok_r(NULL, "\r\n", &rest))
    if (!text_starts_with(line, "Warning: Permanently added"))
      text = text_format("%s  | %s\n", text, line);
  return text_format("%s  %s\n", text, advice(l));
}
