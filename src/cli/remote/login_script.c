/* A start-up file may replace the login shell with another, which never sees ssh's command and
 * reads its standard input instead. So the script is sent both ways. Whichever copy runs states the
 * machine's name, and drops all input up to the launcher's answer. The agent's input begins there,
 * however much the start-up files have read. */
#include "login_script.h"

#include "cli/process.h"

#include <string.h>
#include <unistd.h>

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
      "for r in \"$0\" rondo; do command -v \"$r\" >/dev/null && exec \"$r\" agent; done; "
      "echo " NO_RONDO " >&2";
  return text_format("exec sh -c %s %s", quote_for_any_shell(text_format("%s%s", opening, script)),
                     quote_for_any_shell(own_path()));
}

const char *login_script(void) { return script_after(""); }

/* The pipe has room, and a login that has ended says so by itself. */
static void send_text(const struct login *l, const char *text) {
  if (l->address && write(l->channel.out, text, strlen(text)) < 0)
    return;
}

/* The comments are for start-up files that read a line. */
void login_script_send(const struct login *l) {
  send_text(l, text_format("#\n#\n#\n%s\n", script_after("echo " OTHER_SHELL " >&2; ")));
}

void login_script_continue(const struct login *l) {
  if (!l->is_held)
    send_text(l, "\n" GO_ON "\n");
}
