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
#include "ssh_settings.h"

#include <stdlib.h>
#include <unistd.h>

enum { SECONDS_TO_CONNECT = 10, PROBES_OF_SILENCE = 6 };

/* Without its master, ssh would look for the address on this machine's ports; hence `false`. */
static const char *proxy_option(const struct login *l) {
  const char *through =
      text_format("%s%s -S %s -o ControlMaster=no -o ProxyCommand=false",
                  l->may_prompt ? "setsid " : "", ssh_program(), text_quote(l->via->socket));
  return text_format("ProxyCommand=%s -W '[%%h]:%%p' -- %s", text_replace(through, '%', "%%"),
                     text_replace(text_quote(l->via->address), '%', "%%"));
}

/* The login shell may be of any kind, and its PATH is often shorter than at a terminal. */
static const char *remote_command(void) {
  static const char script[] = "echo; echo " MACHINE_NAME "\"$(uname -n)\"; "
                               "for r in \"$0\" rondo; do "
                               "command -v \"$r\" >/dev/null && exec \"$r\" agent; done; "
                               "echo " NO_RONDO " >&2";
  return text_format("exec sh -c %s %s", text_quote(script), text_quote(own_path()));
}

struct texts login_ssh_command(const struct login *l) {
  struct texts words = ssh_words();
  TEXTS_ADD(&words, "-x", "-S", l->socket, "-o", "ControlMaster=no");
  TEXTS_ADD(&words, "-o", "ControlPersist=no", "-o", "RemoteCommand=none");
  TEXTS_ADD(&words, "-o", text_format("ConnectTimeout=%d", SECONDS_TO_CONNECT));
  TEXTS_ADD(&words, "-o", text_format("ServerAliveCountMax=%d", PROBES_OF_SILENCE));
  TEXTS_ADD(&words, "-o",
            text_format("ServerAliveInterval=%d", SECONDS_OF_SILENCE / PROBES_OF_SILENCE));
  if (!l->may_prompt)
    TEXTS_ADD(&words, "-o", "BatchMode=yes");
  if (l->known_as)
    TEXTS_ADD(&words, "-o", text_format("HostKeyAlias=%s", l->known_as));
  if (l->dialled)
    TEXTS_ADD(&words, "-o", text_format("HostName=%s", l->dialled));
  if (l->via)
    TEXTS_ADD(&words, "-o", proxy_option(l));
  return words;
}

struct texts login_agent_command(const struct login *l) {
  struct texts words = login_ssh_command(l);
  /* -M overrules an option in RONDO_SSH; but after a configured "yes" it would mean "ask". */
  TEXTS_ADD(&words, "-T", "-M", "--", l->address, remote_command());
  return words;
}

void login_execute(const struct login *l, const struct texts *words) {
  if (l->via)
    setenv("SHELL", "/bin/sh", 1); /* which reads the ProxyCommand */
  execvp(words->items[0], (char **)words->items);
  cli_exit(EXIT_CANNOT_RUN, "cannot run %s: %m", words->items[0]);
}
