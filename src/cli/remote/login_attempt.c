/* Making the logins of a set before its job starts, and waiting for their answers. */
#include "cli/cli.h"
#include "cli/local/outcome.h"
#include "install.h"
#include "login_failure.h"
#include "login_set.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SECONDS_TO_ANSWER = 60 };

/* Before a job has started, a signal has its usual effect on this process alone. */
static void wait_for_inventories(struct login_set *set) {
  int number = login_set_wait(set, NULL, 0, true);
  if (number == SIGTSTP) {
    raise(SIGSTOP);
  } else if (number) {
    login_set_stop_logins(set);
    _exit(exit_status(W_EXITCODE(0, number)));
  }
  struct agent_frame frame;
  for (struct login *l = set->all; l; l = l->next)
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

static void await_inventory(struct login_set *set, struct login *l, double deadline) {
  while (!l->has_answered && !login_is_over(l)) {
    wait_for_inventories(set);
    if (!l->may_prompt && clock_now() > deadline)
      give_up(l);
  }
}

struct login *login_set_prepare(struct login_set *set, const struct login *via,
                                const char *address) {
  struct login *l = lasting_alloc(1, sizeof *l), **end = &set->all;
  *l = (struct login){address, via == set->here ? NULL : via,
                      .channel.connection = {.in = -1, .out = -1}, .errors = -1};
  if (address)
    l->socket = text_format("%s/%d", set->folder, set->login_count);
  while (*end)
    end = &(*end)->next;
  *end = l;
  set->login_count++;
  return l;
}

struct login *login_set_prepare_again(struct login_set *set, const struct login *known,
                                      const struct login *via, const char *address) {
  struct login *l = login_set_prepare(set, via, known->address);
  l->known_as = known->known_as ? known->known_as : known->address;
  l->dialled = address ? text_replace(address, '%', "%%") : known->dialled;
  return l;
}

const char *login_set_explain(const struct login_set *set, const struct login *l) {
  if (login_lacks_build(l))
    return install_advice(set, l);
  return text_format("ssh failed at the last hop of %s\n%s", login_path(l, login_name(set->here)),
                     login_explain(l));
}

void login_set_try(struct login_set *set, struct login **logins, int count) {
  double deadline = clock_now() + SECONDS_TO_ANSWER;
  for (int i = 0; i < count; i++)
    login_start(logins[i]);
  for (int i = 0; i < count; i++)
    await_inventory(set, logins[i], deadline);
  for (int i = 0; i < count; i++)
    if (!logins[i]->inventory && login_met_changed_key(logins[i]))
      login_set_fail(set, login_set_explain(set, logins[i]));
  for (int i = 0; set->install && i < count; i++)
    if (login_lacks_build(logins[i]))
      set->install(set, logins[i]);
}

static bool has_terminal(void) {
  int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC);
  bool is_in_front = fd >= 0 && tcgetpgrp(fd) == getpgrp();
  descriptor_close(&fd);
  return is_in_front;
}

struct login *login_set_try_with_user(struct login_set *set, struct login *first) {
  if (first->inventory || !login_needs_answers(first) || !has_terminal())
    return first;
  fprintf(stderr, "rondo %s: logging in: %s\n", cli_command->name,
          login_path(first, login_name(set->here)));
  struct login *l = login_set_prepare(set, first->via, first->address);
  l->may_prompt = true;
  l->known_as = first->known_as;
  l->dialled = first->dialled;
  l->is_last_resort = first->is_last_resort;
  login_set_try(set, &l, 1);
  return l;
}

void login_set_refresh(struct login_set *set) {
  double deadline = clock_now() + SECONDS_TO_ANSWER;
  for (int i = 0; i < set->member_count; i++) {
    set->members[i]->has_answered = false;
    channel_send(&set->members[i]->channel, (struct agent_frame){.kind = FRAME_REFRESH});
  }
  for (int i = 0; i < set->member_count; i++)
    await_inventory(set, set->members[i], deadline);
}
