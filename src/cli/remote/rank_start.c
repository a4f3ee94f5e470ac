#include "rank_start.h"

#include "cli/cli.h"
#include "cli/home.h"
#include "cli/local/replace.h"
#include "cli/process.h"
#include "cli/storage/job_times.h"
#include "cli/storage/state_folder.h"
#include "job_variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct start_request {
  const char *folder;
  struct texts variables, command;
};

static struct start_request read_request(const struct agent_frame *frame) {
  const char *next = frame->bytes, *end = frame->bytes + frame->length;
  struct start_request request = {.folder = next};
  for (next += strlen(next) + 1; next < end && *next; next += strlen(next) + 1)
    texts_add(&request.variables, next);
  for (next++; next < end; next += strlen(next) + 1)
    texts_add(&request.command, next);
  return request;
}

/* ---- Paths in the launcher's home ---- */

/* Of paths with colons between them, as in PATH. */
static const char *translate_list(const char *home, const char *list) {
  if (!strstr(list, home))
    return list;
  struct texts paths = {0};
  for (char *rest = text_format("%s", list); rest;)
    texts_add(&paths, home_translate(home, strsep(&rest, ":")));
  return texts_join(&paths, ":");
}

/* A word is a path, or else may give a value to a variable or an option. */
static const char *translate_word(const char *home, const char *word) {
  const char *sign = strchr(word, '=');
  if (*word == '/' || !sign)
    return home_translate(home, word);
  return text_format("%s=%s", text_before(word, '='), translate_list(home, sign + 1));
}

static void translate_request(struct start_request *request) {
  const char *home = NULL;
  for (size_t i = 0; i < request->variables.count; i++)
    if (text_starts_with(request->variables.items[i], LAUNCHERS_HOME "="))
      home = strchr(request->variables.items[i], '=') + 1;
  if (!home)
    return;
  request->folder = home_translate(home, request->folder);
  for (size_t i = 0; i < request->variables.count; i++)
    if (!text_starts_with(request->variables.items[i], LAUNCHERS_HOME "="))
      request->variables.items[i] = translate_word(home, request->variables.items[i]);
  for (size_t i = 0; i < request->command.count; i++)
    request->command.items[i] = translate_word(home, request->command.items[i]);
}

/* ---- Becoming the rank ---- */

static void enter_folder(const char *folder) {
  if (*folder && chdir(folder) == 0)
    setenv("PWD", folder, 1);
  else if (*folder)
    fprintf(stderr, "rondo launch: cannot enter %s here (%m), so this rank starts in %s\n", folder,
            get_current_dir_name());
}

static void set_default(const char *name, const char *value) {
  if (strcmp(name, "TMPDIR") != 0 || !access(value, W_OK))
    setenv(name, value, false);
}

/* The launcher's PATH goes first, so that a name means the same program on every machine. */
static void set_variable(const char *setting) {
  const char *sign = strchr(setting, '=');
  if (!sign)
    unsetenv(setting);
  else if (sign > setting && sign[-1] == '?')
    set_default(text_before(setting, '?'), sign + 1);
  else if (text_starts_with(setting, "PATH=") && getenv("PATH"))
    putenv(text_format("%s:%s", setting, getenv("PATH")));
  else
    putenv((char *)setting);
}

/* For the library's choice of what to encrypt. sshd states the client's address and port, and then
 * its own. */
static void name_login_address(void) {
  const char *connection = getenv("SSH_CONNECTION");
  struct texts words = text_split(connection ? connection : "", " ");
  if (words.count == 4)
    setenv("RONDO_LOGIN_ADDRESS", words.items[2], 1);
}

void rank_execute(const struct agent_frame *frame, const char *cluster_file) {
  struct start_request request = read_request(frame);
  translate_request(&request);
  if (frame->number & START_IS_FOR_USER)
    job_times_flush(); /* here, since a slow disk must not silence the agent */
  else if (home_folder())
    texts_add(&request.variables, text_format(LOGINS_HOME "=%s", home_folder()));
  enter_folder(request.folder);
  for (size_t i = 0; i < request.variables.count; i++)
    set_variable(request.variables.items[i]);
  if (cluster_file)
    setenv("RONDO_CLUSTER", cluster_file, 1);
  else
    name_login_address();
  if (frame->number & START_IS_FOR_USER)
    replace_preload();
  struct texts command = request.command;
  if (command.count == 0)
    _exit(EXIT_CANNOT_RUN);
  if (!strcmp(command.items[0], "rondo"))
    command.items[0] = own_path();
  int sharers = frame->number >> START_FLAG_BITS;
  if (sharers > 0)
    bind_to_cores(frame->slot, sharers);
  execvp(command.items[0], (char **)command.items);
  fprintf(stderr, "rondo launch: cannot run %s: %m; `rondo cp` copies it to every machine\n",
          command.items[0]);
  _exit(EXIT_CANNOT_RUN);
}
