/* Making the logins of a set before its job starts, and waiting for their answers. */
#include "cli/cli.h"
#include "cli/local/outcome.h"
#include "install.h"
#include "login_failure.h"
#include "login_set.h"
#include "machine_names.h"
#include "ssh_command.h"
#include "ssh_settings.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A second cable to a machine whose shell is silent would only double the wait. */
enum { SECONDS_TO_WARN = 5, SECONDS_TO_ANSWER = 45, SECONDS_AFTER_SILENT_SHELL = 10 };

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
  login_note_silence(l);
  login_cut(l);
}

/* The destination needs no rondo, so its name has to do for an inventory. */
static void stop_or_release(const struct login_set *set, struct login *l) {
  if (!l->is_held || !l->stated_name || l->has_answered)
    return;
  l->is_held = machine_is_called(l, set->destination);
  if (l->is_held) {
    l->inventory = json_pack("{s:s,s:s}", "name", l->stated_name, "identity", l->stated_name);
    l->name = l->stated_name;
    l->has_answered = true;
  }
  login_script_continue(l);
}

static double patience(const struct login_set *set) {
  for (const struct login *l = set->all; l; l = l->next)
    if (login_had_silent_shell(l))
      return SECONDS_AFTER_SILENT_SHELL;
  return SECONDS_TO_ANSWER;
}

static bool is_awaited(const struct login *l) { return !l->has_answered && !login_is_over(l); }

static void warn_of_silence(const struct login_set *set, const struct login *l) {
  fprintf(stderr, "rondo %s: still waiting for the last hop of %s\n  %s", cli_command->name,
          login_path(l, login_name(set->here)), login_explain_silence(l));
}

static void await_inventories(struct login_set *set, struct login *const *logins, int count) {
  double began_at = clock_now(), most = patience(set);
  bool has_warned = false;
  for (int awaited = count; awaited > 0;) {
    wait_for_inventories(set);
    double seconds = clock_now() - began_at;
    bool warns = !has_warned && seconds > SECONDS_TO_WARN;
    has_warned |= warns;
    awaited = 0;
    for (int i = 0; i < count; i++) {
      struct login *l = logins[i];
      stop_or_release(set, l);
      if (!is_awaited(l))
        continue;
      awaited++;
      if (l->may_prompt && !login_is_connected(l)) /* the user may take any time */
        began_at = clock_now();
      else if (warns)
        warn_of_silence(set, l);
      else if (seconds > most)
        give_up(l);
    }
  }
}

struct login *login_set_prepare(struct login_set *set, const struct login *via,
                                const char *address) {
  struct login *l = lasting_alloc(1, sizeof *l), **end = &set->all;
  *l = (struct login){address,
                      via == set->here ? NULL : via,
                      .host = address,
                      .is_held = address && set->destination,
                      .channel.connection = {.in = -1, .out = -1},
                      .errors = -1};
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
  struct login *l =
      login_set_prepare(set, via || address ? via : known->via, address ? address : known->address);
  l->host = known->host;
  l->known_as = known->known_as;
  l->is_direct = known->is_direct || address;
  l->is_last_resort = known->is_last_resort;
  return l;
}

const char *login_set_explain(const struct login_set *set, const struct login *l) {
  if (login_lacks_build(l))
    return install_advice(set, l);
  return text_format("ssh failed at the last hop of %s\n%s", login_path(l, login_name(set->here)),
                     login_explain(l));
}

void login_set_try(struct login_set *set, struct login **logins, int count) {
  for (int i = 0; i < count; i++) {
    const char *refusal = logins[i]->address ? login_refuse_options(logins[i]) : NULL;
    if (refusal)
      login_set_fail(set, refusal);
    login_start(logins[i]);
  }
  await_inventories(set, logins, count);
  for (int i = 0; i < count; i++)
    if (!logins[i]->inventory && !logins[i]->tests_key && login_met_changed_key(logins[i]))
      login_set_fail(set, login_set_explain(set, logins[i]));
  for (int i = 0; set->install && i < count; i++)
    if (login_lacks_build(logins[i]) && !logins[i]->is_guess)
      set->install(set, logins[i]);
}

static bool has_terminal(void) {
  int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC);
  bool is_in_front = fd >= 0 && tcgetpgrp(fd) == getpgrp();
  descriptor_close(&fd);
  return is_in_front;
}

struct login *login_replace(struct login *old, struct login *l) {
  channel_close_output(&old->channel);
  l->is_spare = old->is_spare;
  old->is_spare = true;
  return l;
}

/* The user may have answered ssh already, for a connection that is shared. */
static struct login *try_users_connection(struct login_set *set, struct login *first) {
  const char *path = ssh_setting(first->host, "ControlPath");
  if (first->borrows_socket || first->host != first->address || access(path, F_OK) != 0)
    return first;
  struct login *l = login_set_prepare_again(set, first, NULL, NULL);
  l->socket = text_replace(path, '%', "%%");
  l->borrows_socket = l->is_spare = true;
  login_set_try(set, &l, 1);
  return l->stated_name ? login_replace(first, l) : first;
}

struct login *login_set_try_with_user(struct login_set *set, struct login *first) {
  if (first->stated_name || first->may_prompt || !login_needs_answers(first))
    return first;
  struct login *l = try_users_connection(set, first);
  if (l != first || !has_terminal())
    return l;
  fprintf(stderr, "rondo %s: logging in: %s\n", cli_command->name,
          login_path(first, login_name(set->here)));
  l = login_replace(first, login_set_prepare_again(set, first, NULL, NULL));
  l->may_prompt = true;
  login_set_try(set, &l, 1);
  return l;
}

void login_set_refresh(struct login_set *set) {
  for (int i = 0; i < set->member_count; i++) {
    set->members[i]->has_answered = false;
    channel_send(&set->members[i]->channel, (struct agent_frame){.kind = FRAME_REFRESH});
  }
  await_inventories(set, set->members, set->member_count);
}
