#include "server_process.h"

#include "cli/cli.h"
#include "cli/preload.h"
#include "cli/process.h"
#include "llama/notes.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OUTPUT_KEPT = 4096, LINES_SHOWN = 10 };
enum { EXIT_NOT_FOUND = 126 };

static int number_in(const char *variable, int fallback) {
  return getenv(variable) ? (int)cli_number(variable, getenv(variable), 0, MOST_RANKS) : fallback;
}

static bool is_rehearsal(void) { return !getenv("RONDO_LAUNCH_MACHINE"); }

int servers_here(void) { return number_in(is_rehearsal() ? "RONDO_SIZE" : "RONDO_LOCAL_SIZE", 1); }

static void extend(const char *variable) {
  if (getenv(variable))
    setenv(variable, text_format("%s-servers", getenv(variable)), 1);
}

/* The servers are a job of their own, so that an allreduce passes through no other process. */
static void set_variables(const struct server_process *s, const char *agent_socket, int slot) {
  char library[PATH_MAX];
  if (!find_own_library(LLAMA_LIBRARY, library))
    cli_exit(EXIT_FAILED, "%s is missing; `rondo install` copies it", library);
  preload(library, PRELOAD_FIRST);
  extend("RONDO_JOB");
  extend("RONDO_RUN");
  extend("RONDO_SECRET");
  setenv(LLAMA_AGENT_SOCKET, agent_socket, 1);
  setenv(LLAMA_SLOT, text_format("%d", slot), 1);
  cli_export(LLAMA_VERBOSE, s->is_verbose ? "1" : NULL);
  unsetenv(LLAMA_COMMAND_SOCKET);
  unsetenv("RONDO_STATS");
  unsetenv("GGML_RPC_NO_BACKEND_COMMUNICATOR");
  setenv("GGML_RPC_NO_RDMA", "1", 1);
  setenv("GGML_NO_BACKTRACE", "1", 1); /* gdb would keep a crashed server alive for a while */
}

__attribute__((noreturn)) static void become_server(const struct server_process *s,
                                                    const char *agent_socket) {
  int sharers = servers_here();
  set_variables(s, agent_socket, is_rehearsal() ? s->rank : number_in("RONDO_LOCAL_RANK", 0));
  char real[PATH_MAX];
  bool is_here = realpath(s->command[0], real);
  const char *program = is_here ? s->command[0] : basename(s->command[0]); /* for PATH to find */
  if (is_here) /* a stock build looks where it was built, which may be in another machine's home */
    search_libraries_beside(real);
  struct texts words = {0};
  TEXTS_ADD(&words, program, "--host", "none", "--port", text_format("%d", server_port(s->rank)));
  if (sharers > 1) /* each would take half the processors */
    TEXTS_ADD(&words, "--threads", text_format("%d", MAX(1, get_nprocs() / 2 / sharers)));
  texts_add_all(&words, s->command + 1);
  signal(SIGPIPE, SIG_IGN); /* a client may end at any time */
  dup2(STDERR_FILENO, STDOUT_FILENO);
  execvp(program, (char **)words.items);
  if (errno == ENOENT && !is_here)
    _exit(EXIT_NOT_FOUND);
  cli_exit(EXIT_CANNOT_RUN, "cannot run %s: %m", program);
}

void server_start(struct server_process *s, const char *agent_socket) {
  int ends[STREAMS];
  s->pid = fork_piped(SIGKILL, ends);
  if (s->pid == 0)
    become_server(s, agent_socket);
  close(ends[STDIN_FILENO]);
  close(ends[STDOUT_FILENO]);
  s->stopped_at = INFINITY;
  s->output = ends[STDERR_FILENO];
}

void server_follow(struct server_process *s) {
  for (int status; s->pid && waitpid(s->pid, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0;) {
    s->stopped_at = WIFSTOPPED(status) ? clock_now() : INFINITY;
    if (!WIFSTOPPED(status) && !WIFCONTINUED(status)) {
      s->wait_status = status;
      s->pid = 0;
    }
  }
  struct byte_queue *q = &s->last_output;
  if (s->output >= 0 && !queue_read(q, s->output))
    descriptor_close(&s->output);
  if (s->is_verbose)
    fwrite(queue_front(q), 1, queue_length(q), stderr);
  queue_keep_last(q, s->is_verbose ? 0 : OUTPUT_KEPT);
}

/* The host that the server was given is no address, but its warning takes it for an open one. */
static void drop_warning_of_host(struct texts *lines) {
  size_t kept = 0;
  bool is_within = false;
  for (size_t i = 0; i < lines->count; i++) {
    bool is_edge = text_starts_with(lines->items[i], "!!!!");
    if (!is_edge && !is_within)
      lines->items[kept++] = lines->items[i];
    is_within ^= is_edge;
  }
  lines->count = kept;
}

void server_show_output(struct server_process *s) {
  struct byte_queue *q = &s->last_output;
  struct texts lines = text_split(text_format("%.*s", (int)queue_length(q), queue_front(q)), "\n");
  drop_warning_of_host(&lines);
  for (size_t i = lines.count - MIN(lines.count, LINES_SHOWN); i < lines.count; i++)
    fprintf(stderr, "server %d: %s\n", s->rank, lines.items[i]);
  queue_keep_last(q, 0);
}

const char *server_explain_end(struct server_process *s, bool has_started) {
  int status = s->wait_status;
  if (status == W_EXITCODE(EXIT_NOT_FOUND, 0))
    return text_format("is missing: %s is not there, nor in PATH. Build the same llama.cpp in that "
                       "place, or copy its folder with `rondo cp`",
                       s->command[0]);
  if (status == 0 && !has_started)
    return text_format("cannot load rondo: %s has ggml linked statically, or is too old. Build a "
                       "recent llama.cpp with -DGGML_RPC=ON -DBUILD_SHARED_LIBS=ON",
                       s->command[0]);
  server_show_output(s);
  if (status == 0)
    return "has stopped serving";
  if (!WIFSIGNALED(status))
    return text_format("exited with status %d", WEXITSTATUS(status));
  return text_format("was killed by signal %d (%s)%s", WTERMSIG(status),
                     strsignal(WTERMSIG(status)),
                     WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
}

void server_kill(struct server_process *s) {
  if (s->pid && !kill(s->pid, SIGKILL))
    waitpid(s->pid, NULL, 0);
  s->pid = 0;
}
