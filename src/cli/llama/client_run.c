#include "client_run.h"

#include "cli/copy/progress.h"
#include "cli/local/outcome.h"
#include "cli/preload.h"
#include "cli/process.h"
#include "reports.h"
#include "server_names.h"
#include "signal_witness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

struct client_state {
  const struct client_plan *plan;
  pid_t launcher, client; /* 0 unless it is running */
  sigset_t users_signals;
  struct signal_witness witness;
  int last_signal; /* that this process got; or 0 */
  struct termios terminal;
  bool has_terminal;

  int server_count;
  struct server_report servers[MOST_SERVERS];
  struct load_display load;
  const char *explanation; /* for the client's failure, should it come; or NULL */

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
  c->is_ending = true;
  if (c->last_signal == SIGTERM) /* which systemd gives to this machine's server too */
    c->status = exit_status(W_EXITCODE(0, SIGTERM));
  else if (!c->has_failed)
    fprintf(stderr, "rondo llama: %s\n", cause);
  c->has_failed |= c->last_signal != SIGTERM;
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

static void note_lack_of_memory(struct client_state *c, int rank) {
  if (rank >= 0 && rank < c->server_count)
    c->explanation = explain_lack_of_memory(server_name(c->servers, c->server_count, rank));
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
  else if (note->kind == NOTE_NO_MEMORY)
    note_lack_of_memory(c, rank_at_port(note->port));
  else if (note->kind == NOTE_REFUSAL && !c->explanation) /* which may follow from that lack */
    c->explanation = explain_refusal(note->text, c->server_count);
}

static void show_explanation(struct client_state *c) {
  if (c->explanation)
    fputs(c->explanation, stderr);
  c->explanation = NULL;
}

/* In llama-server's router mode a child fails, and the client goes on. */
static void take_notes(struct client_state *c) {
  struct llama_note note;
  for (int fd; (fd = note_accept(c->plan->listener, &note)) >= 0; descriptor_close(&fd)) {
    take_note(c, &note);
    if (note.kind == NOTE_REFUSAL && c->client && socket_peer_process(fd) != c->client)
      show_explanation(c);
  }
}

/* What a signal means is for the client to say: Ctrl-C only ends llama-cli's answer. */
static void take_signal(struct client_state *c, int number) {
  c->last_signal = number;
  if (!c->client) {
    kill(c->launcher, c->is_interrupted ? SIGKILL : SIGTERM);
    c->status = c->is_ending ? c->status : exit_status(W_EXITCODE(0, number));
    c->is_ending = c->is_interrupted = true;
  } else if (!witness_has_had_it_too(&c->witness)) {
    kill(c->client, number);
  }
}

static void reap(struct client_state *c) {
  int wait_status;
  if (c->client && waitpid(c->client, &wait_status, WNOHANG) > 0) {
    note_clients_end(c, wait_status);
    end_servers(c, c->status != 0);
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    if (number && number != c->last_signal && number != SIGPIPE && number != SIGABRT)
      fprintf(stderr, "rondo llama: %s was killed by signal %d (%s)\n",
              c->plan->command.words.items[0], number, strsignal(number));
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

int client_run(const struct client_plan *plan) {
  struct client_state c = {plan, .launcher = plan->launcher};
  sigprocmask(SIG_SETMASK, NULL, &c.users_signals);
  int signals = open_signals((const int[]){SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, 0});
  c.witness = witness_start(signals);
  for (reap(&c); c.launcher; reap(&c)) {
    struct pollfd fds[] = {{signals, POLLIN, 0}, {plan->listener, POLLIN, 0}};
    poll_for(fds, COUNT_OF(fds), INFINITY);
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) > 0;)
      if (info.ssi_signo != SIGCHLD)
        take_signal(&c, (int)info.ssi_signo);
    take_notes(&c);
  }
  witness_stop(&c.witness);
  if (c.status != 0 && !c.has_failed)
    show_explanation(&c);
  return c.has_failed ? EXIT_FAILED : c.status;
}
