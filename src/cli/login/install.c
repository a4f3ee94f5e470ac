#include "install.h"

#include "cli/process.h"
#include "install_script.h"
#include "login_failure.h"
#include "ssh_command.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It names this very program, since the PATH may lead to another build or to none. */
const char *install_line(const struct remote_options *o) {
  return remote_command_line(own_path(), "install", o);
}

static const char *name_of(const struct login *l) {
  return text_is_plain(l->stated_name) ? l->stated_name : l->address;
}

const char *install_advice(const struct login_set *set, const struct login *l) {
  return text_format("%s %s\n  It is at the last hop of %s\n"
                     "  To copy this machine's rondo there, run:\n    %s\n",
                     name_of(l), login_describe_build(l), login_path(l, login_name(set->here)),
                     set->install_line);
}

/* The script may ask for passwords, and meanwhile the other logins need their heartbeats. */
static void run_script(struct login_set *set, const struct login *l) {
  struct texts words = {0};
  TEXTS_ADD(&words, "sh", "-c", install_script, "rondo", "send", install_script, own_path(),
            name_of(l), isatty(STDIN_FILENO) ? "-t" : "-T", l->host);
  texts_add_all(&words, login_ssh_command(l).items);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC))
    login_set_fail(set, text_format("cannot make a pipe: %m\n"));
  if (fork_tied(SIGTERM) == 0) {
    restore_signals();
    fcntl(ends[1], F_SETFD, 0); /* so that the pipe ends when the script does */
    login_execute(l, &words);
  }
  close(ends[1]);
  for (struct pollfd end = {ends[0], POLLIN, 0}; !end.revents;) {
    int number = login_set_wait(set, &end, 1, true);
    if (number == SIGTSTP)
      raise(SIGSTOP);
    else if (number)
      login_set_fail(set, "interrupted\n");
  }
  close(ends[0]);
}

static bool still_lacks_build(struct login_set *set, struct login *l) {
  login_reset(l);
  set->install = NULL;
  login_set_try(set, &l, 1);
  set->install = install_by_login;
  return login_lacks_build(l);
}

void install_by_login(struct login_set *set, struct login *l) {
  static const char *last_name = "";
  if (!strcmp(name_of(l), last_name) && !still_lacks_build(set, l))
    return; /* a second cable to the same machine */
  last_name = name_of(l);
  printf("%s %s\n", name_of(l), login_describe_build(l));
  fflush(stdout);
  if (login_met_other_shell(l)) /* which would read the archive as its commands */
    login_set_fail(set, text_format("cannot copy to %s\n%s", name_of(l), login_explain(l)));
  run_script(set, l);
  if (still_lacks_build(set, l))
    login_set_fail(set, text_format("%s still %s\n", name_of(l), login_describe_build(l)));
  if (l->inventory)
    printf("%s now has this build\n", name_of(l));
  fflush(stdout);
}
