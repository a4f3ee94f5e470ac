/* A start-up file may replace the login shell with another, which never sees ssh's command and
 * reads its standard input instead. So the script is sent both ways. Whichever copy runs states the
 * machine's name, and drops all input up to the launcher's answer. The agent's input begins there,
 * however much the start-up files have read. */
#include "login_script.h"

#include "cli/process.h"

#include <stdio.h>
#include <string.h>

#define GO_ON "rondo-go-on"

/* The login shell may be of any kind. Within quotes, fish reads a backslash, and tcsh a '!'. */
static const char *quote_for_any_shell(const char *text) {
  const char *word = "'";
  for (size_t plain; text[plain = strcspn(text, "'\\!")]; text += plain + 1)
    word = text_format("%s%.*s'\\%c'", word, (int)plain, text, text[plain]);
  return text_format("%s%s'", word, text);
}

/* The PATH is often shorter than at a terminal. */
static const char *script_after(const char *opening) {
  static const char script[] =
      "echo; echo " MACHINE_NAME "\"$(uname -n)\"; "
      "w=; until [ \"$w\" = " GO_ON " ]; do read -r w || exit; done; "
      "for r in \"$0\" rondo; do command -v \"$r\" >/dev/null && exec \"$r\" agent \"$@\"; done; "
      "echo " NO_RONDO " >&2";
  return text_format("exec sh -c %s %s", quote_for_any_shell(text_format("%s%s", opening, script)),
                     quote_for_any_shell(own_path()));
}

/* An agent's name comes from another machine. */
static const char *resumed_agent(const struct login *l) {
  return text_is_plain(l->resumes) ? l->resumes : "";
}

static const char *option(const struct login *l) { return *resumed_agent(l) ? " --resume=" : ""; }

const char *login_script(const struct login *l) {
  return text_format("%s%s%s", script_after(""), option(l), resumed_agent(l));
}

/* The pipe has room. The comments are for start-up files that read a line. */
void login_script_send(const struct login *l) {
  static const char *script; /* since a job may try logins for days */
  if (!script)
    script = script_after("echo " OTHER_SHELL " >&2; ");
  if (l->address)
    dprintf(l->channel.connection.out, "#\n#\n#\n%s%s%s\n", script, option(l), resumed_agent(l));
}

void login_script_continue(const struct login *l) {
  if (l->address && !l->is_held)
    dprintf(l->channel.connection.out, "\n" GO_ON "\n");
}
