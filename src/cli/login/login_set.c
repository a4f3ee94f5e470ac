#include "login_set.h"

#include "cli/cli.h"
#include "cli/process.h"
#include "login_failure.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  MS_A_WAIT = 100,
  SECONDS_TO_CLOSE = 5,
  LONGEST_FOLDER = 60, /* a socket's whole name has 107 bytes, and ssh adds to it */
};

static void reap(struct login_set *set) {
  for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
    for (struct login *l = set->all; l; l = l->next) {
      l->pid = l->pid == pid ? 0 : l->pid;
      l->relay = l->relay == pid ? 0 : l->relay;
    }
}

int login_set_wait(struct login_set *set, struct pollfd *others, int other_count, bool has_room) {
  size_t count = 1 + other_count + (size_t)LOGIN_FDS * set->login_count;
  struct pollfd *fds = cli_alloc(count, sizeof *fds), *first_login = fds + 1 + other_count;
  fds[0] = (struct pollfd){set->signals, POLLIN, 0};
  for (int i = 0; i < other_count; i++)
    fds[1 + i] = others[i];
  struct pollfd *next = first_login;
  for (struct login *l = set->all; l; l = l->next, next += LOGIN_FDS)
    login_watch(l, next);

  poll(fds, count, MS_A_WAIT);

  for (int i = 0; i < other_count; i++)
    others[i] = fds[1 + i];
  next = first_login;
  for (struct login *l = set->all; l; l = l->next, next += LOGIN_FDS)
    login_serve(l, next, has_room);
  struct signalfd_siginfo info = {0};
  if (fds[0].revents && read(set->signals, &info, sizeof info) < 0)
    info.ssi_signo = 0;
  free(fds);
  if (info.ssi_signo != SIGCHLD)
    return (int)info.ssi_signo;
  reap(set);
  return 0;
}

static void make_folder(struct login_set *set) {
  const char *parent = getenv("TMPDIR");
  if (!parent || *parent != '/' || strlen(parent) > LONGEST_FOLDER || strpbrk(parent, "%$"))
    parent = "/tmp";
  set->folder = text_format("%s/rondo-XXXXXX", parent);
  if (!mkdtemp(set->folder))
    cli_exit(EXIT_FAILED, "cannot make a folder in %s: %m", parent);
  set->remover =
      start_companion("read _; command -p rm -rf -- \"$0\"", set->folder, -1, &set->keeps_folder);
}

void login_set_open(struct login_set *set) {
  fill_standard_streams();
  set->signals = open_signals(
      (const int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, 0});
  make_folder(set);
  set->here = login_set_prepare(set, NULL, NULL);
  login_set_try(set, &set->here, 1);
  if (!set->here->inventory)
    login_set_fail(set, text_format("cannot start on this machine\n%s", login_explain(set->here)));
  raise_descriptor_limit(); /* only now, so that the ranks here keep the user's */
}

struct login *login_set_find(const struct login_set *set, const struct login *l) {
  for (int i = 0; i < set->member_count; i++)
    if (!strcmp(inventory_text(set->members[i]->inventory, "identity"),
                inventory_text(l->inventory, "identity")))
      return set->members[i];
  return NULL;
}

void login_set_stop_logins(struct login_set *set) {
  for (struct login *l = set->all; l; l = l->next)
    if (!l->is_greeted)
      login_cut(l);
}

/* An ssh whose cable is out would take half a minute to end. */
static bool is_any_closing(const struct login_set *set) {
  for (const struct login *l = set->all; l; l = l->next)
    if (l->pid && channel_silence(&l->channel) < SECONDS_TO_SUSPECT)
      return true;
  return false;
}

void login_set_close(struct login_set *set) {
  login_set_stop_logins(set);
  for (struct login *l = set->all; l; l = l->next)
    channel_close_output(&l->channel);
  double deadline = clock_now() + SECONDS_TO_CLOSE;
  for (int number = 0; is_any_closing(set) && clock_now() < deadline && number == 0;) {
    number = login_set_wait(set, NULL, 0, true);
    for (struct login *l = set->all; l; l = l->next)
      queue_free(&l->channel.incoming);
  }
  for (struct login *l = set->all; l; l = l->next)
    if (l->address)
      login_cut(l);
  descriptor_close(&set->keeps_folder);
  waitpid(set->remover, NULL, 0);
}

void login_set_fail(struct login_set *set, const char *lines) {
  fprintf(stderr, "rondo %s: %s", cli_command->name, lines);
  login_set_close(set);
  _exit(EXIT_FAILED);
}
