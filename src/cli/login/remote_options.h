/* The options that say which machines a command is for. */
#ifndef RONDO_CLI_LOGIN_REMOTE_OPTIONS_H
#define RONDO_CLI_LOGIN_REMOTE_OPTIONS_H

#include "cli/cli.h"

/* The options' values, or NULL. */
struct remote_options {
  const char *ranks, *file, *hosts, *per_host;
  int verbose;
  /* Without -n or -t, a machine's name. The job is then on the machines that are found on the way
   * to it, with one rank each, and member_called() gives its login. */
  const char *until_host;
};

#define REMOTE_OPTIONS(o, help_of_n)                                                               \
  CLI_TEXT("ranks", 'n', &(o)->ranks, "N", help_of_n),                                             \
      CLI_TEXT("topology", 't', &(o)->file, "FILE",                                                \
               "use the machines of this cluster file, instead of finding them with -n"),          \
      CLI_TEXT("hosts", 0, &(o)->hosts, "A,B",                                                     \
               "with -n, also use these machines, which ssh reaches by name, as behind a switch"), \
      CLI_FLAG("verbose", &(o)->verbose, "show the route by which each machine is reached")

/* The start of a line for a shell, with one of `program`'s commands on the same machines. */
const char *remote_command_line(const char *program, const char *command,
                                const struct remote_options *options);

/* Whether it is [USER@]HOST, and safe to give to ssh. */
bool is_ssh_destination(const char *text);

/* Reads the value of --hosts, or exits. Accepts NULL. */
struct texts remote_read_hosts(const char *list);

#endif
