#include "rank_start.h"

#include "cli/cli.h"
#include "cli/process.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void enter_folder(const char *folder) {
  if (*folder && chdir(folder) == 0)
    setenv("PWD", folder, 1);
  else if (*folder)
    fprintf(stderr, "rondo launch: cannot enter %s here (%m), so this rank starts in %s\n", folder,
            get_current_dir_name());
}

/* The launcher's PATH goes first, so that a name means the same program on every machine. */
static void set_variable(const char *setting) {
  if (!strchr(setting, '='))
    unsetenv(setting);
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
  const char *next = frame->bytes, *end = frame->bytes + frame->length;
  enter_folder(next);
  for (next += strlen(next) + 1; next < end && *next; next += strlen(next) + 1)
    set_variable(next);
  if (cluster_file)
    setenv("RONDO_CLUSTER", cluster_file, 1);
  else
    name_login_address();
  struct texts command = {0};
  for (next++; next < end; next += strlen(next) + 1)
    texts_add(&command, next);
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
