/* rondo ssh: a login to one machine, by its name. The search for it leaves a connection there, and
 * the user's session is a second one on that. So ssh sees to the terminal and the forwardings, and
 * asks for no password again. */
#include "cli/home.h"
#include "cli/login/login_by_cable.h"
#include "cli/login/ssh_command.h"
#include "cli/login/ssh_settings.h"
#include "cli/process.h"
#include "cli/remote/remote.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SSH_FAILED = 255 };

/* As sshd would start it. */
__attribute__((noreturn)) static void become_shell(const struct texts *command) {
  const char *shell = getenv("SHELL");
  shell = shell && *shell ? shell : "/bin/sh";
  if (home_folder() && chdir(home_folder()) == 0)
    setenv("PWD", home_folder(), 1);
  if (command->count > 0)
    execlp(shell, shell, "-c", texts_join(command, " "), NULL);
  else
    execlp(shell, text_format("-%s", basename(shell)), NULL);
  cli_exit(EXIT_CANNOT_RUN, "cannot run %s: %m", shell);
}

/* The login set reaps every child, so the session is a grandchild, whose status comes by a pipe. If
 * rondo is killed, the child ends the connection, which would wait for the user's command. */
__attribute__((noreturn)) static void watch_session(const struct login *l,
                                                    const struct texts *words, int report) {
  pid_t pid = fork_tied(SIGTERM);
  if (pid == 0) {
    restore_signals();
    login_execute(l, words);
  }
  sigset_t awaited = signal_set((const int[]){SIGCHLD, SIGTERM, 0});
  int status;
  while (waitpid(pid, &status, WNOHANG) != pid)
    if (sigwaitinfo(&awaited, NULL) == SIGTERM)
      _exit(l->pid && kill(l->pid, SIGTERM));
  _exit(write(report, &status, sizeof status) < 0);
}

static int start_session(struct login_set *set, const struct login *l, const struct texts *words) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC))
    login_set_fail(set, text_format("cannot make a pipe: %m\n"));
  if (fork_tied(SIGTERM) == 0) {
    for (struct login *each = set->all; each; each = each->next)
      channel_close(&each->channel);
    close(set->keeps_folder);
    watch_session(l, words, ends[1]);
  }
  close(ends[1]);
  return ends[0];
}

/* Meanwhile the machines on the way get their heartbeats. Without a session, it waits for the end
 * of the login. Returns a status as from waitpid. */
static int await_session(struct login_set *set, const struct login *to, int fd) {
  for (struct pollfd end = {fd, POLLIN, 0}; !end.revents;) {
    int number = login_set_wait(set, &end, 1, true);
    if (number == SIGTSTP)
      raise(SIGSTOP);
    else if (number)
      return W_EXITCODE(0, number);
    if (fd < 0 && login_is_over(to))
      return W_EXITCODE(SSH_FAILED, 0);
    for (struct login *l = set->all; l; l = l->next)
      for (struct agent_frame frame; login_take(l, &frame);)
        continue;
  }
  int status;
  return read(fd, &status, sizeof status) == sizeof status ? status : W_EXITCODE(EXIT_FAILED, 0);
}

struct session_request {
  struct texts options, command; /* for ssh */
  bool only_forwards;
};

/* Returns an exit status. */
static int run_ssh(struct login_set *set, const struct login *l, const char *const *first,
                   const struct texts *options, const struct texts *command) {
  struct texts words = login_session_command(l), named = {0};
  texts_add_all(&words, first);
  texts_add_all(&words, options->items);
  if (command->count > 0)
    TEXTS_ADD(&words, "-o", "RemoteCommand=none");
  texts_add(&named, set->destination);
  TEXTS_ADD(&words, "--", login_settings_name(l, &named));
  texts_add_all(&words, command->items);
  return exit_status(await_session(set, l, start_session(set, l, &words)));
}

/* A shared session fails if a forwarding does, where a plain one only warns. So those come first.
 */
static int run_session(struct login_set *set, const struct login *l,
                       const struct session_request *r) {
  int status = run_ssh(set, l, (const char *const[]){"-O", "forward", NULL}, &r->options,
                       &(struct texts){0});
  bool goes_on = status == 0 || (status == SSH_FAILED && !r->only_forwards &&
                                 strcmp(ssh_setting(l->host, "ExitOnForwardFailure"), "yes") != 0 &&
                                 !texts_has(&r->options, "ExitOnForwardFailure=yes"));
  if (status == SSH_FAILED)
    fprintf(stderr, "rondo ssh: a port could not be forwarded; another login may have it\n");
  if (goes_on && r->only_forwards)
    status = exit_status(await_session(set, l, -1));
  else if (goes_on)
    status = run_ssh(set, l, (const char *const[]){"-o", "ClearAllForwardings=yes", NULL},
                     &r->options, &r->command);
  login_set_close(set);
  return status;
}

/* ssh would ignore any other, since the connection is there already. */
static void check_setting(const char *setting) {
  static const char *const of_a_session[] = {
      "LocalForward", "RemoteForward", "DynamicForward", "ExitOnForwardFailure",
      "RequestTTY",   "RemoteCommand", "SendEnv",        "EscapeChar",
      "LogLevel",     "StdinNull",     "BatchMode"};
  const char *keyword = text_before(text_before(setting, '='), ' ');
  for (size_t i = 0; i < COUNT_OF(of_a_session); i++)
    if (!strcasecmp(keyword, of_a_session[i]))
      return;
  cli_exit(EXIT_USAGE,
           "-o %s cannot apply to a session; put it in the machine's Host block, or in RONDO_SSH "
           "for every login",
           keyword);
}

static void pass_on(struct texts *options, const char *option, const char **values) {
  for (; values && *values; values++)
    TEXTS_ADD(options, option, *values);
}

#define FOR_SSH(letter, place, value, help) \
  { NULL, letter, POPT_ARG_ARGV, place, 0, help, value }

static int run(int argc, const char **argv) {
  static struct login_set set;
  static const char **local, **remote, **dynamic, **settings;
  struct remote_options where = {0};
  const char *user = NULL;
  int wants_terminal = 0, only_forwards = 0;
  const struct poptOption options[] = {
      CLI_TEXT("topology", 't', &where.file, "FILE",
               "look for HOST among the machines of this cluster file (default: search by cable)"),
      CLI_TEXT("hosts", 0, &where.hosts, "A,B",
               "also search these machines, which ssh reaches by name, and those cabled to them"),
      CLI_FLAG("tty", &wants_terminal, "give the command a terminal"),
      CLI_TEXT(NULL, 'l', &user, "USER", "log in as this user, like USER@HOST"),
      {NULL, 'N', POPT_ARG_NONE, &only_forwards, 0, "only forward ports, until interrupted", NULL},
      FOR_SSH('L', &local, "PORT:HOST:PORT", "forward a local port, as ssh -L does"),
      FOR_SSH('R', &remote, "PORT:HOST:PORT", "forward a remote port, as ssh -R does"),
      FOR_SSH('D', &dynamic, "PORT", "run a SOCKS proxy on this local port, as ssh -D does"),
      FOR_SSH('o', &settings, "OPTION",
              "pass an ssh option for the session; options for the login belong in RONDO_SSH"),
      CLI_FLAG("verbose", &where.verbose, "show the route by which each machine is reached"),
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 1, argc);
  struct texts command = {0}, for_ssh = {0};
  /* As for ssh, options may also follow the host. */
  texts_add_all(&command, cli_parse(words.count, words.items, options, 0, argc).items);
  set.destination = where.until_host =
      user ? text_format("%s@%s", user, destination_host(words.items[0])) : words.items[0];
  for (const char **setting = settings; setting && *setting; setting++)
    check_setting(*setting);
  if (where.file && !cli_is_file(where.file))
    cli_exit(EXIT_USAGE, "-t takes a cluster file here; --tty asks for a terminal");
  pass_on(&for_ssh, "-L", local);
  pass_on(&for_ssh, "-R", remote);
  pass_on(&for_ssh, "-D", dynamic);
  pass_on(&for_ssh, "-o", settings);
  bool needs_ssh = for_ssh.count > 0 || only_forwards;
  if (wants_terminal)
    texts_add(&for_ssh, "-tt");

  const struct login *l = remote_open_one(&set, &where);
  if (l->address)
    return run_session(&set, l, &(struct session_request){for_ssh, command, only_forwards});
  if (needs_ssh)
    login_set_fail(&set,
                   text_format("%s is this machine, so there is no ssh for -L, -R, -D, -N or -o\n",
                               set.destination));
  login_set_close(&set);
  restore_signals();
  become_shell(&command);
}

const struct command ssh_command = {
    .name = "ssh",
    .summary = "Log in to a machine by its name, over the cables",
    .description =
        "Finds the machine called HOST, and opens a shell or runs COMMAND there. The\n"
        "login goes through the machines in between, so HOST needs no route from here.\n",
    .usage = "[OPTION...] [USER@]HOST [-- COMMAND...]",
    .example = "node2 -- uptime",
    .runs_program = true,
    .run = run,
};
