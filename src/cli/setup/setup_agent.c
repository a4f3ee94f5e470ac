/* rondo setup-agent: answers one request of `rondo setup` on this machine. Its "task" is one of
 * those in the table at the end. Only `probe` and `stage` use root, and only `stage` leads to a
 * change. */
#include "change.h"
#include "cli/cli.h"
#include "cli/process.h"
#include "entries.h"
#include "facts.h"
#include "os/device.h"
#include "probe.h"
#include "shell.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { MS_BETWEEN_LOOKS = 100, IPV4_PING_BYTES = 28, IPV6_PING_BYTES = 48 };

/* Another program's words may be in any encoding. */
static const char *as_ascii(const char *words) {
  char *text = text_format("%s", words);
  for (char *byte = text; *byte; byte++)
    *byte = *byte & 0x80 ? '?' : *byte;
  return text;
}

static json_t *refuse(const char *problem) {
  return json_pack("{s:s}", "problem", as_ascii(problem));
}

static struct shell_result as_root(const json_t *request, const char *script) {
  return shell_run_as_root(script, json_string_value(json_object_get(request, "password")));
}

static json_t *describe(const json_t *request) {
  (void)request;
  return facts_gather();
}

static json_t *try_sudo(const json_t *request) {
  if (geteuid() != 0 && !shell_has("sudo"))
    return refuse(
        "the machine has no sudo. Install sudo, or log in as root: RONDO_SSH='ssh -l root'");
  struct shell_result result = as_root(request, "true");
  json_t *answer = result.is_ok ? json_object() : refuse(result.output);
  json_object_set_new(
      answer, "wants_password",
      json_boolean(strstr(result.output, "password") || strstr(result.output, "uthentication")));
  return answer;
}

static json_t *probe(const json_t *request) {
  json_t *own = json_object_get(request, "probe");
  if (geteuid() == 0)
    return probe_run(own);
  char *text = json_dumps(json_pack("{s:s,s:O}", "task", "probe", "probe", own), 0);
  struct shell_result result = as_root(
      request, text_format("echo %s | %s setup-agent", text_quote(text), text_quote(own_path())));
  free(text);
  const char *last_line = strrchr(text_format("\n%s", result.output), '\n'); /* after sudo's own */
  json_t *heard = json_loads(last_line, 0, NULL);
  return heard ? heard : refuse(result.output);
}

static json_t *plan(const json_t *request) {
  const json_t *assignment = json_object_get(request, "assignment");
  struct change change = change_plan(assignment);
  const char *obstacle = change_find_obstacle();
  obstacle = obstacle || !assignment ? obstacle : facts_find_lack();
  json_t *answer = obstacle ? refuse(obstacle) : json_object();
  json_object_set_new(answer, "notes", json_string(assignment ? facts_find_new_hardware() : ""));
  bool shows_scripts = inventory_is_set(request, "shows_scripts");
  json_object_set_new(answer, "steps",
                      json_string(as_ascii(change_describe(&change, shows_scripts))));
  return answer;
}

static json_t *stage(const json_t *request) {
  const char *obstacle = change_find_obstacle();
  if (obstacle)
    return refuse(obstacle);
  struct change change = change_plan(json_object_get(request, "assignment"));
  struct shell_result result =
      as_root(request, change_staging_script(&change, entry_number(request, "patience")));
  return result.is_ok ? json_object() : refuse(result.output);
}

/* Gives the order, if there is one, and waits for the status "until" or for the change's end. */
static json_t *order(const json_t *request) {
  const char *word = inventory_text(request, "order"), *wanted = inventory_text(request, "until");
  if (*word && !change_order(word))
    return refuse("the staged change is gone. Has the machine restarted?");
  const char *status;
  while (status = change_status(), *wanted && strcmp(status, wanted) != 0) {
    if (!strcmp(status, "incomplete"))
      return refuse(
          text_format("the earlier settings could not all be made again\n%s", change_log()));
    if (!*status || !strcmp(status, "kept") || !strcmp(status, "taken-back"))
      return refuse(text_format("the change has ended on the machine\n%s", change_log()));
    poll(NULL, 0, MS_BETWEEN_LOOKS);
  }
  return json_pack("{s:s}", "log", as_ascii(change_log()));
}

/* ---- Whether a change has worked ---- */

static bool answers(const char *target, int bytes, double deadline) {
  do {
    if (shell_succeeds("ping -n -q -L -c 1 -W 1 -M do -s %d %s", bytes, text_quote(target)))
      return true;
    poll(NULL, 0, MS_BETWEEN_LOOKS);
  } while (clock_now() < deadline);
  return false;
}

static const char *check_cable(const char *port, int mtu, double deadline) {
  const char *neighbours = text_format("ff02::1%%%s", port);
  if (!answers(neighbours, 0, deadline))
    return text_format("nothing answers on %s", port);
  if (answers(neighbours, mtu - IPV6_PING_BYTES, MIN(deadline, clock_now() + 10)))
    return NULL;
  struct device device = {0};
  snprintf(device.name, sizeof device.name, "%s", port);
  if (device_mtu(&device) != mtu)
    return text_format("something else keeps %s's MTU at %d", port, device_mtu(&device));
  return text_format("%s carries short frames, but none of %d bytes. Try again with --mtu 1500",
                     port, mtu);
}

static json_t *check(const json_t *request) {
  double deadline = clock_now() + entry_number(request, "seconds");
  json_t *answer = order(request), *item;
  if (json_object_get(answer, "problem")) {
    json_object_set_new(answer, "has_failed", json_true());
    return answer;
  }
  int mtu = entry_number(request, "mtu");
  size_t i;
  json_array_foreach(json_object_get(request, "ports"), i, item) {
    const char *problem = check_cable(json_string_value(item), mtu, deadline);
    if (problem)
      return refuse(problem);
  }
  json_array_foreach(json_object_get(request, "names"), i, item) {
    if (!answers(json_string_value(item), mtu - IPV4_PING_BYTES, deadline))
      return refuse(text_format("the machine cannot reach %s. Is a firewall in the way, or does "
                                "/etc/hosts have another line for that name?%s%s",
                                json_string_value(item), change_notes(),
                                facts_find_new_hardware()));
  }
  json_object_set_new(answer, "changed_ago", json_real(change_status_age()));
  return answer;
}

static int run(int argc, const char **argv) {
  static const struct {
    const char *name;
    json_t *(*answer)(const json_t *request);
  } tasks[] = {{"describe", describe}, {"try_sudo", try_sudo}, {"probe", probe}, {"plan", plan},
               {"stage", stage},       {"order", order},       {"check", check}};
  cli_parse(argc, argv, (const struct poptOption[]){POPT_TABLEEND}, 0, 0);
  signal(SIGPIPE, SIG_IGN); /* as when sudo does not read its password */
  static json_t *request;
  request = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
  for (size_t i = 0; i < COUNT_OF(tasks); i++)
    if (!strcmp(tasks[i].name, inventory_text(request, "task")))
      return json_dumpf(tasks[i].answer(request), stdout, JSON_COMPACT);
  cli_exit(EXIT_USAGE, "this command is for `rondo setup` to start");
}

const struct command setup_agent_command = {
    .name = "setup-agent",
    .summary = "What `rondo setup` starts on each machine",
    .usage = "",
    .example = "",
    .is_internal = true,
    .run = run,
};
