#include "change.h"

#include "actions_script.h"
#include "change_script.h"
#include "recipes.h"
#include "shell.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PENDING SETUP_STATE "/pending"
#define RUN_FOLDER "/run/rondo-setup"
#define BUSY "another change is waiting to be kept or taken back; try again when it has timed out"

/* A script opens with what the user is told, so that an undo can say what it takes back. */
static const char *script_of(const struct change_step *s) {
  const char *effects = texts_join(&s->effects, "\n#   ");
  return text_format("# %s.\n#   %s\n%s", s->why, effects, s->script);
}

static const char *stored_script(const char *name) {
  const char *script = shell_read(text_format(SETUP_STATE "/steps/%s", name));
  return script ? script : "";
}

struct change change_plan(const json_t *assignment) {
  struct change change = {.undoes = !assignment};
  step_list steps = assignment ? recipes_for(assignment) : (step_list){0};
  struct texts in_place = {0};
  for (size_t i = 0; i < steps.count; i++) {
    const struct change_step *s = &steps.items[i];
    if (!s->is_damaged && !strcmp(script_of(s), stored_script(s->name))) {
      texts_add(&in_place, s->name);
    } else {
      texts_add(&change.new_names, s->name);
      texts_add(&change.new_scripts, script_of(s));
    }
  }
  struct texts names = text_split(shell_run("ls " SETUP_STATE "/steps 2>/dev/null").output, "\n");
  for (size_t i = 0; i < names.count; i++)
    if (!texts_has(&in_place, names.items[i])) {
      texts_add(&change.old_names, names.items[i]);
      texts_add(&change.old_scripts, stored_script(names.items[i]));
    }
  return change;
}

static const char *describe_script(const char *mark, const char *script, bool shows_all) {
  struct texts lines = text_split(script, "\n");
  const char *text = "";
  bool is_opening = true;
  for (size_t i = 0; i < lines.count; i++) {
    is_opening &= text_starts_with(lines.items[i], "# ");
    if (is_opening)
      text = text_format("%s  %s %s\n", text, i == 0 ? mark : " ", lines.items[i] + 2);
    else if (shows_all)
      text = text_format("%s      | %s\n", text, lines.items[i]);
  }
  return text;
}

static const char *describe_removal(const char *script) {
  struct texts lines = text_split(script, "\n");
  const char *text = "";
  for (size_t i = 0; i < lines.count && text_starts_with(lines.items[i], "# "); i++) {
    const char *line = lines.items[i], *path = strrchr(line, ' ') + 1;
    if (i == 0)
      text = text_format("  - No longer: %s\n", line + 2);
    else if (text_starts_with(line, "#   writes"))
      text = text_format("%s      removes %s\n", text, path);
    else if (text_starts_with(line, "#   adds"))
      text = text_format("%s      removes its block from %s\n", text, path);
  }
  return text;
}

const char *change_describe(const struct change *change, bool shows_scripts) {
  const char *text = "";
  for (size_t i = 0; i < change->old_names.count; i++)
    if (!texts_has(&change->new_names, change->old_names.items[i]))
      text = text_format("%s%s", text, describe_removal(change->old_scripts.items[i]));
  for (size_t i = 0; i < change->new_names.count; i++) {
    const char *mark = texts_has(&change->old_names, change->new_names.items[i]) ? "~" : "+";
    text = text_format("%s%s", text,
                       describe_script(mark, change->new_scripts.items[i], shows_scripts));
  }
  return text;
}

const char *change_find_obstacle(void) {
  if (shell_unit_is_active("rondo-setup"))
    return BUSY;
  if (access(PENDING "/begun", F_OK) == 0)
    return "an earlier change was stopped half way. To take it back, run there: "
           "sudo systemctl start rondo-setup";
  return NULL;
}

static const char *write_text(const char *path, const char *text) {
  return text_format("printf %%s %s >%s\n", text_quote(text), path);
}

const char *change_staging_script(const struct change *change, int patience) {
  static const char unit[] = "[Unit]\n"
                             "Description=A change by rondo setup, until it is kept or taken back\n"
                             "After=network.target\n\n"
                             "[Service]\n"
                             "ExecStart=sh " PENDING "/change.sh\n"
                             "Restart=on-failure\n\n"
                             "[Install]\n"
                             "WantedBy=multi-user.target\n";
  struct texts parts = {0};
  TEXTS_ADD(&parts, "umask 022\n"
                    "exec 9>" RUN_FOLDER ".lock\n"
                    "flock 9\n"
                    "! systemctl -q is-active rondo-setup || { echo '" BUSY "'; exit 1; }\n"
                    "rm -rf " PENDING " " RUN_FOLDER "\n"
                    "mkdir -p " RUN_FOLDER " " PENDING "/old " PENDING "/new\n"
                    "cd " SETUP_STATE "\n"
                    "mkdir -p steps undo\n");
  for (size_t i = 0; i < change->old_names.count; i++)
    texts_add(&parts,
              text_format("cp steps/%s pending/old\n", text_quote(change->old_names.items[i])));
  for (size_t i = 0; i < change->new_names.count; i++)
    texts_add(&parts, write_text(text_format("pending/new/%s", change->new_names.items[i]),
                                 change->new_scripts.items[i]));
  TEXTS_ADD(&parts,
            write_text("pending/before.sh",
                       "[ ! -e " ROUTING_FOLDER " ] || exit 0\n" ROUTING_REMOVE_TRANSIENT),
            write_text("pending/actions.sh", actions_script),
            write_text("pending/change.sh", change_script),
            write_text("pending/patience", text_format("%d", patience)),
            change->undoes ? "touch pending/undoes\n" : "",
            write_text(RUN_FOLDER "/status", "staged"),
            text_format("install -m 644 -o %d /dev/null " RUN_FOLDER "/order\n", (int)getuid()),
            write_text("/etc/systemd/system/rondo-setup.service", unit),
            "systemctl daemon-reload\nsystemctl --quiet enable --now rondo-setup\n");
  return texts_join(&parts, "");
}

bool change_order(const char *order) {
  return shell_succeeds("echo %s >" RUN_FOLDER "/order", text_quote(order));
}

const char *change_status(void) {
  const char *status = shell_read(RUN_FOLDER "/status");
  return status ? text_before(status, '\n') : "";
}

double change_status_age(void) {
  struct stat file;
  struct timespec now;
  if (stat(RUN_FOLDER "/status", &file) || clock_gettime(CLOCK_REALTIME, &now))
    return 0;
  return difftime(now.tv_sec, file.st_mtim.tv_sec) +
         1e-9 * (double)(now.tv_nsec - file.st_mtim.tv_nsec);
}

const char *change_notes(void) {
  return shell_run("sed -n 's/^note: /\\n/p' " RUN_FOLDER "/log 2>/dev/null").output;
}

const char *change_log(void) { return shell_run("tail -n 12 " RUN_FOLDER "/log").output; }
