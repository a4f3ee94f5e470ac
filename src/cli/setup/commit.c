/* A change may cut the logins that brought it, since a port's link-local address may change. So it
 * is first staged everywhere, and then begun everywhere. Once this machine reaches all the others,
 * it logs in to each afresh, and each checks its cables and the names. Only then are they told to
 * keep it. change.sh is the other side. */
#include "commit.h"

#include "cli/login/login_failure.h"
#include "sudo.h"

#include <string.h>

enum { SECONDS_TO_STAGE = 30, SECONDS_TO_FINISH = 30, SECONDS_IF_CUT_OFF = 10, GRACE = 5 };

static void order_all(struct cluster *c, const char *order, const char *until) {
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    if (m->changes)
      cluster_ask(m, json_pack("{s:s,s:s,s:s}", "task", "order", "order", order, "until", until));
}

static bool is_silent(const struct setup_machine *m) {
  return json_object_get(m->answer, "is_silent");
}

__attribute__((noreturn)) static void roll_back(struct cluster *c, const char *why) {
  c->on_signal = NULL;
  cli_progress("taking the changes back");
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    cluster_forget(m);
  order_all(c, "back", "taken-back");
  cluster_await(c, SECONDS_IF_CUT_OFF);
  struct texts silent = {0};
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    if (is_silent(m)) {
      texts_add(&silent, m->name);
      cluster_forget(m);
    }
  const char *problems = cluster_problems(c);
  c->aftermath = *problems ? text_format("Not every machine is as it was:\n%s", problems) : "";
  if (silent.count > 0)
    c->aftermath =
        text_format("%sEach of these machines goes back by itself within %d s, and logs that in "
                    "/run/rondo-setup/log: %s.\n",
                    c->aftermath, c->patience, texts_join(&silent, ", "));
  if (!*c->aftermath)
    c->aftermath = "Every machine is as it was.\n";
  cluster_fail(c, why);
}

static void stage_all(struct cluster *c, bool undoes) {
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    if (m->changes)
      sudo_authorise(c, m);
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    if (m->changes)
      cluster_ask(m, json_pack("{s:s,s:O*,s:s*,s:i}", "task", "stage", "assignment",
                               undoes ? NULL : m->assignment, "password", m->password, "patience",
                               c->patience));
  cluster_await(c, SECONDS_TO_STAGE);
  const char *problems = cluster_problems(c);
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    m->changes &= !cluster_problem(m);
  if (*problems)
    roll_back(c, text_format("the change cannot start\n%s", problems));
}

/* ---- Applying ---- */

static void ask_to_check(struct cluster *c, const char *order, int seconds) {
  struct texts names = {0};
  for (const struct setup_machine *m = c->machines; m < c->end; m++)
    texts_add(&names, inventory_text(m->assignment, "name"));
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    cluster_ask(m, json_pack("{s:s,s:s,s:s,s:O,s:o,s:o,s:i}", "task", "check", "order",
                             m->changes ? order : "", "until", m->changes ? "changed" : "", "mtu",
                             json_object_get(m->assignment, "mtu"), "ports",
                             texts_json(&m->live_ports), "names", texts_json(&names), "seconds",
                             seconds));
}

static bool has_failed_step(const struct cluster *c) {
  for (const struct setup_machine *m = c->machines; m < c->end; m++)
    if (json_object_get(m->answer, "has_failed"))
      return true;
  return false;
}

/* Only this machine is sure to answer, but another may know the cause of a failure. */
static const char *begin_and_check(struct cluster *c, int seconds) {
  ask_to_check(c, "go", seconds);
  double deadline = clock_now() + seconds + GRACE;
  while (!c->here->answer && !has_failed_step(c) && clock_now() < deadline)
    cluster_listen(c);
  if (c->here->answer && !cluster_problem(c->here) && !has_failed_step(c))
    return "";
  if (!has_failed_step(c))
    cluster_await(c, GRACE);
  return cluster_problems(c);
}

/* The way that was found over the cables may be gone, so it goes by the new address. */
static struct login *prepare_login(struct cluster *c, const struct setup_machine *m) {
  bool was_by_cable = m->login->via || strchr(m->login->address, '%');
  return login_set_prepare_again(&c->logins, m->login, c->logins.here,
                                 was_by_cable ? inventory_text(m->assignment, "address") : NULL);
}

static bool has_lost_address(const json_t *before, const json_t *after) {
  size_t p, i;
  const json_t *port, *address;
  json_array_foreach(json_object_get(before, "ports"), p, port) {
    json_array_foreach(json_object_get(port, "addresses"), i, address) {
      const char *text = json_string_value(address);
      if (text_starts_with(text, "fe80:") && !inventory_port_with(after, text))
        return true;
    }
  }
  return false;
}

static const char *log_in_again(struct cluster *c, bool *has_new_addresses) {
  struct login *logins[MOST_RANKS];
  int count = 0;
  for (const struct setup_machine *m = c->machines; m < c->end; m++)
    if (m != c->here)
      logins[count++] = prepare_login(c, m);
  login_set_try(&c->logins, logins, count);
  const char *problems = "";
  struct login **next = logins;
  for (struct setup_machine *m = c->machines; m < c->end; m++) {
    struct login *l = m == c->here ? NULL : login_set_try_with_user(&c->logins, *next++);
    if (l && l->inventory) {
      *has_new_addresses |= has_lost_address(m->login->inventory, l->inventory);
      channel_close_output(&m->login->channel);
      m->login = l;
      m->slot = -1;
    } else if (l) {
      problems =
          text_format("%s  %s: ssh no longer gets in\n%s", problems, m->name, login_explain(l));
    }
  }
  return problems;
}

static const char *check_all(struct cluster *c) {
  ask_to_check(c, "", c->patience / 4);
  cluster_await(c, c->patience / 4. + GRACE);
  return cluster_problems(c);
}

static bool has_another_changed_since(const struct cluster *c, double moment) {
  for (const struct setup_machine *m = c->machines; m < c->end; m++)
    if (m != c->here && m->changes &&
        clock_now() - json_real_value(json_object_get(m->answer, "changed_ago")) > moment)
      return true;
  return false;
}

/* This machine may reach the others by their earlier routes, while they are still changing. A login
 * made then shows nothing, whether or not it gets in, so it is made again once the checks have
 * waited for every change. */
static const char *log_in_and_check(struct cluster *c, bool *has_new_addresses) {
  double began_at = clock_now();
  bool got_in = !*log_in_again(c, has_new_addresses);
  const char *problems = check_all(c);
  if (has_failed_step(c) || (got_in && (*problems || !has_another_changed_since(c, began_at))))
    return problems;
  problems = log_in_again(c, has_new_addresses);
  return *problems ? problems : check_all(c);
}

void commit_apply(struct cluster *c, int patience) {
  c->patience = patience;
  stage_all(c, false);
  c->on_signal = roll_back;
  c->aftermath = text_format("Each machine goes back by itself within %d s.\n", patience);
  cli_progress("making the changes");
  const char *problems = begin_and_check(c, patience / 2);
  cli_progress_end();
  bool has_new_addresses = false;
  problems = *problems ? problems : log_in_and_check(c, &has_new_addresses);
  if (*problems)
    roll_back(c, text_format("the change does not work\n%s", problems));
  c->on_signal = NULL;
  c->aftermath = "Some machines may have kept the change. Run this again.\n";
  order_all(c, "keep", "kept");
  cluster_await(c, SECONDS_TO_FINISH);
  if (*cluster_problems(c))
    cluster_fail(c, text_format("not every machine kept its change\n%s", cluster_problems(c)));
  if (has_new_addresses)
    puts(
        "Some ports have new link-local addresses. So ssh will ask about those machines' host keys "
        "once more, and a cluster file with the old addresses must be written again.");
}

void commit_check(struct cluster *c) {
  ask_to_check(c, "", SECONDS_IF_CUT_OFF);
  cluster_await(c, SECONDS_IF_CUT_OFF + GRACE);
  if (*cluster_problems(c))
    cluster_fail(c, text_format("the settings are in place, but do not work\n%s"
                                "--undo and then --apply makes them all again.\n",
                                cluster_problems(c)));
}

/* ---- Undoing ---- */

void commit_undo(struct cluster *c) {
  stage_all(c, true);
  c->aftermath =
      "A machine that has begun goes on by itself. Run this again to see what is left.\n";
  cli_progress("taking the set-up back");
  order_all(c, "go", "changed");
  cluster_await(c, SECONDS_TO_FINISH);
  if (*cluster_problems(c))
    cluster_fail(c, text_format("the undo is not known to be whole\n%s", cluster_problems(c)));
  cli_progress_end();
  for (const struct setup_machine *m = c->machines; m < c->end; m++)
    if (m->changes && *inventory_text(m->answer, "log"))
      printf("On %s, this is left for you to see to:\n  | %s\n", m->name,
             text_replace(inventory_text(m->answer, "log"), '\n', "\n  | "));
  order_all(c, "keep", "kept");
  cluster_await(c, SECONDS_IF_CUT_OFF);
  for (const struct setup_machine *m = c->machines; m < c->end; m++)
    if (m->changes && is_silent(m))
      printf("%s takes its ports' settings back last, and its login ended with them.\n", m->name);
}
