#include "client_run.h"

#include "cli/copy/progress.h"
#include "cli/local/outcome.h"
#include "cli/preload.h"
#include "cli/process.h"
#include "reports.h"
#include "server_names.h"

#include <math.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

struct client_state {
  const struct client_plan *plan;
  pid_t launcher, client; /* 0 unless it is running */
  sigset_t users_signals;
  struct termios terminal;
  bool has_terminal;

  int server_count;
  struct server_report servers[MOST_SERVERS];
  struct load_display load;
  const char *refusal;
  int port_without_memory; /* or 0 */

  bool is_ending, has_failed;
  bool is_interrupted; /* while there was no client to heed the signal */
  int status;
};

static const char *first_agent(const struct client_state *c) {
  return agent_socket_name(c->plan->socket_name, 0);
}

static void end_servers(struct client_state *c, bool client_has_failed) {
  c->is_ending = true;
  note_send(first_agent(c),
            &(struct llama_note){NOTE_FINISH, .client_has_failed = client_has_failed});
}

static void start_client(struct client_state *c) {
  struct texts line = client_command_line(&c->plan->command, c->servers, c->server_count);
  c->has_terminal = !tcgetattr(STDIN_FILENO, &c->terminal);
  c->client = fork_tied(SIGKILL);
  if (c->client != 0)
    return;
  signal(SIGPIPE, SIG_DFL);
  sigprocmask(SIG_SETMASK, &c->users_signals, NULL);
  preload(c->plan->library, PRELOAD_FIRST);
  setenv(LLAMA_AGENT_SOCKET, first_agent(c), 1);
  setenv(LLAMA_COMMAND_SOCKET, c->plan->socket_name, 1);
  setenv("GGML_RPC_NO_RDMA", "1", 1);
  execvp(line.items[0], (char **)line.items);
  cli_exit(EXIT_CANNOT_RUN, "cannot run %s: %m", line.items[0]);
}

/* llama-cli turns echoing off, and a killed one cannot turn it on again. */
static void note_clients_end(struct client_state *c, int wait_status) {
  c->client = 0;
  c->status = exit_status(wait_status);
  if (WIFSIGNALED(wait_status) && c->has_terminal && tcgetpgrp(STDIN_FILENO) == getpgrp())
    tcsetattr(STDIN_FILENO, TCSANOW, &c->terminal);
  progress_end();
}

/* Asked politely, the client would wait for the servers. */
static void fail(struct client_state *c, const char *cause) {
  int wait_status;
  if (c->client && !kill(c->client, SIGKILL) && waitpid(c->client, &wait_status, 0) > 0)
    note_clients_end(c, wait_status);
  if (!c->has_failed)
    fprintf(stderr, "rondo llama: %s\n", cause);
  c->has_failed = c->is_ending = true;
}

static void take_readiness(struct client_state *c) {
  bool splits_tensors = client_splits_tensors(&c->plan->command, c->server_count);
  const char *objection = servers_objection(c->servers, c->server_count, splits_tensors);
  if (objection) {
    fail(c, objection);
    end_servers(c, false);
  } else {
    show_servers(c->servers, c->server_count, splits_tensors);
    start_client(c);
  }
}

static void take_note(struct client_state *c, const struct llama_note *note) {
  bool is_last_report = false;
  if (note->kind == NOTE_STARTED || note->kind == NOTE_TALLY) {
    c->server_count = note->ranks;
    c->servers[note->rank] = note->server;
    is_last_report = note->rank + 1 == note->ranks;
  }
  if (note->kind == NOTE_STARTED && is_last_report && !c->is_ending)
    take_readiness(c);
  else if (note->kind == NOTE_TALLY && is_last_report && c->plan->shows_tallies && !c->has_failed)
    show_tallies(c->servers, c->server_count);
  else if (note->kind == NOTE_LOAD && !c->has_failed)
    show_load(&c->load, &note->load);
  else if (note->kind == NOTE_FAILURE && !c->is_interrupted)
    fail(c, note->text);
  else if (note->kind == NOTE_REFUSAL && !c->refusal)
    c->refusal = text_format("%s", note->text);
  else if (note->kind == NOTE_NO_MEMORY)
    c->port_without_memory = note->port;
}

static void take_notes(struct client_state *c) {
  struct llama_note note;
  for (int fd; (fd = note_accept(c->plan->listener, &note)) >= 0; descriptor_close(&fd))
    take_note(c, &note);
}

/* The terminal signals the client itself. What Ctrl-C means is then for the client to say. */
static void take_signal(struct client_state *c, const struct signalfd_siginfo *info) {
  int number = (int)info->ssi_signo;
  if (c->client && (info->ssi_code != SI_KERNEL || number == SIGHUP)) {
    kill(c->client, number);
  } else if (!c->client) {
    kill(c->launcher, c->is_interrupted ? SIGKILL : SIGTERM);
    c->status = c->is_ending ? c->status : exit_status(W_EXITCODE(0, number));
    c->is_ending = c->is_interrupted = true;
  }
}

static void reap(struct client_state *c) {
  int wait_status;
  if (c->client && waitpid(c->client, &wait_status, WNOHANG) > 0) {
    note_clients_end(c, wait_status);
    end_servers(c, c->status != 0);
  }
  if (waitpid(c->launcher, &wait_status, WNOHANG) <= 0)
    return;
  c->launcher = 0;
  take_notes(c);
  if (c->client)
    fail(c, "the servers have ended");
  else if (!c->is_ending) /* the launcher has said why */
    c->status = MAX(exit_status(wait_status), EXIT_FAILED);
}

/* The tensor split aborts for lack of memory too. */
static void explain_clients_failure(const struct client_state *c) {
  int rank = rank_at_port(c->port_without_memory);
  if (rank >= 0 && rank < c->server_count)
    show_lack_of_memory(server_name(c->servers, c->server_count, rank));
  else if (c->refusal)
    show_refusal(c->refusal, c->server_count);
}

int client_run(const struct client_plan *plan) {
  struct client_state c = {plan, .launcher = plan->launcher};
  sigprocmask(SIG_SETMASK, NULL, &c.users_signals);
  int signals = open_signals((const int[]){SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, 0});
  for (reap(&c); c.launcher; reap(&c)) {
    struct pollfd fds[] = {{signals, POLLIN, 0}, {plan->listener, POLLIN, 0}};
    poll_for(fds, COUNT_OF(fds), INFINITY);
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) > 0;)
      if (info.ssi_signo != SIGCHLD)
        take_signal(&c, &info);
    take_notes(&c);
  }
  if (c.status != 0 && !c.has_failed)
    explain_clients_failure(&c);
  return c.has_failed ? EXIT_FAILED : c.status;
}
