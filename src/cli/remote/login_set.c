#include "login_set.h"

#include "cli/cli.h"
#include "cli/local/outcome.h"
#include "cli/process.h"
#include "cli/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  MS_A_WAIT = 100,
  SECONDS_A_PULSE = 5,
  SECONDS_TO_ANSWER = 60,
  SECONDS_TO_CLOSE = 5,
  LONGEST_FOLDER = 60, /* a socket's whole name has 107 bytes, and ssh adds to it */
};

static void pulse(struct fleet *f) {
  if (clock_now() < f->next_pulse)
    return;
  f->next_pulse = clock_now() + SECONDS_A_PULSE;
  for (struct login *l = f->logins; l; l = l->next)
    if (l->is_greeted)
      channel_send(&l->channel, (struct frame){.kind = FRAME_PULSE});
}

static void reap(struct fleet *f) {
  for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
    for (struct login *l = f->logins; l; l = l->next)
      if (l->pid == pid)
        l->pid = 0;
}

int fleet_wait(struct fleet *f, struct pollfd *others, int other_count, bool wants_frames) {
  size_t count = 1 + other_count + (size_t)LOGIN_FDS * f->login_count;
  struct pollfd *fds = cli_alloc(count, sizeof *fds), *first_login = fds + 1 + other_count;
  pulse(f);
  fds[0] = (struct pollfd){f->signals, POLLIN, 0};
  for (int i = 0; i < other_count; i++)
    fds[1 + i] = others[i];
  struct pollfd *next = first_login;
  for (struct login *l = f->logins; l; l = l->next, next += LOGIN_FDS)
    login_watch(l, next, wants_frames);

  poll(fds, count, MS_A_WAIT);

  for (int i = 0; i < other_count; i++)
    others[i] = fds[1 + i];
  next = first_login;
  for (struct login *l = f->logins; l; l = l->next, next += LOGIN_FDS)
    login_serve(l, next);
  struct signalfd_siginfo info = {0};
  if (fds[0].revents && read(f->signals, &info, sizeof info) < 0)
    info.ssi_signo = 0;
  free(fds);
  if (info.ssi_signo != SIGCHLD)
    return (int)info.ssi_signo;
  reap(f);
  return 0;
}

/* Before a job has started, a signal has its usual effect on this process alone. */
static void wait_for_inventories(struct fleet *f) {
  int number = fleet_wait(f, NULL, 0, true);
  if (number == SIGTSTP) {
    raise(SIGSTOP);
  } else if (number) {
    fleet_seal(f);
    _exit(exit_status(W_EXITCODE(0, number)));
  }
  struct frame frame;
  for (struct login *l = f->logins; l; l = l->next)
    while (login_take(l, &frame))
      continue;
}

static void give_up(struct login *l) {
  static const char reason[] = "the login timed out\n";
  queue_add(&l->said, reason, strlen(reason));
  if (l->pid)
    kill(l->pid, SIGTERM);
  channel_close(&l->channel);
  descriptor_close(&l->errors);
}

static void await_look(struct fleet *f, struct login *l, int looks, double deadline) {
  while (l->looks < looks && !login_is_over(l)) {
    wait_for_inventories(f);
    if (!l->may_prompt && clock_now() > deadline)
      give_up(l);
  }
}

static void make_folder(struct fleet *f) {
  const char *parent = getenv("TMPDIR");
  if (!parent || *parent != '/' || strlen(parent) > LONGEST_FOLDER || strpbrk(parent, "%$"))
    parent = "/tmp";
  f->folder = text_format("%s/rondo-XXXXXX", parent);
  if (!mkdtemp(f->folder))
    cli_exit(EXIT_FAILED, "cannot make a folder in %s: %m", parent);
}

struct login *fleet_prepare(struct fleet *f, const struct login *via, const char *address) {
  struct login *l = lasting_alloc(1, sizeof *l), **end = &f->logins;
  *l = (struct login){address, via == f->here ? NULL : via, .channel = {.in = -1, .out = -1},
                      .errors = -1};
  if (address)
    l->socket = text_format("%s/%d", f->folder, f->login_count);
  while (*end)
    end = &(*end)->next;
  *end = l;
  f->login_count++;
  return l;
}

void fleet_try(struct fleet *f, struct login **logins, int count) {
  double deadline = clock_now() + SECONDS_TO_ANSWER;
  for (int i = 0; i < count; i++)
    login_start(logins[i]);
  for (int i = 0; i < count; i++)
    await_look(f, logins[i], 1, deadline);
}

static bool has_terminal(void) {
  int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC);
  bool is_in_front = fd >= 0 && tcgetpgrp(fd) == getpgrp();
  descriptor_close(&fd);
  return is_in_front;
}

struct login *fleet_try_with_user(struct fleet *f, struct login *failed) {
  if (!login_needs_answers(failed) || !has_terminal())
    return failed;
  fprintf(stderr, "rondo %s: logging in: %s\n", cli_command->name,
          login_path(failed, login_name(f->here)));
  struct login *l = fleet_prepare(f, failed->via, failed->address);
  l->may_prompt = true;
  l->is_last_resort = failed->is_last_resort;
  fleet_try(f, &l, 1);
  return l;
}

/* A pipe must not take the number of a standard stream that was closed. */
static void fill_standard_streams(void) {
  int fd;
  while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
    continue;
  descriptor_close(&fd);
}

void fleet_open(struct fleet *f) {
  fill_standard_streams();
  f->signals = open_signals(
      (const int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, 0});
  make_folder(f);
  f->here = fleet_prepare(f, NULL, NULL);
  fleet_try(f, &f->here, 1);
  if (!f->here->inventory)
    fleet_fail(f, text_format("cannot start on this machine\n%s", login_explain(f->here)));
  raise_descriptor_limit(); /* only now, so that the ranks here keep the user's */
}

struct login *fleet_find(const struct fleet *f, const struct login *l) {
  for (int i = 0; i < f->member_count; i++)
    if (!strcmp(inventory_text(f->members[i]->inventory, "identity"),
                inventory_text(l->inventory, "identity")))
      return f->members[i];
  return NULL;
}

void fleet_look_again(struct fleet *f) {
  double deadline = clock_now() + SECONDS_TO_ANSWER;
  for (int i = 0; i < f->member_count; i++) {
    f->members[i]->looks = 0;
    channel_send(&f->members[i]->channel, (struct frame){.kind = FRAME_LOOK});
  }
  for (int i = 0; i < f->member_count; i++)
    await_look(f, f->members[i], 1, deadline);
}

void fleet_seal(struct fleet *f) {
  DIR *folder = f->folder ? opendir(f->folder) : NULL;
  if (!folder)
    return;
  for (const struct dirent *entry; (entry = readdir(folder));)
    unlinkat(dirfd(folder), entry->d_name, 0);
  closedir(folder);
  rmdir(f->folder);
  f->folder = NULL;
}

static bool has_children(const struct fleet *f) {
  for (const struct login *l = f->logins; l; l = l->next)
    if (l->pid)
      return true;
  return false;
}

void fleet_close(struct fleet *f) {
  fleet_seal(f);
  for (struct login *l = f->logins; l; l = l->next)
    channel_close_output(&l->channel);
  double deadline = clock_now() + SECONDS_TO_CLOSE;
  for (int number = 0; has_children(f) && clock_now() < deadline && number == 0;) {
    number = fleet_wait(f, NULL, 0, true);
    for (struct login *l = f->logins; l; l = l->next)
      queue_free(&l->channel.received);
  }
}

void fleet_fail(struct fleet *f, const char *lines) {
  fprintf(stderr, "rondo %s: %s", cli_command->name, lines);
  fleet_close(f);
  _exit(EXIT_FAILED);
}
