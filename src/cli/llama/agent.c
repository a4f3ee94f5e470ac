/* rondo llama-agent: one rank of `rondo llama`. It runs a server, and carries that server's
 * streams. Rank 0 is on the client's machine, and reports to the command for all.
 *
 * Whatever goes wrong, some agent aborts the job with the cause, or the library fails it. Rank 0
 * then gives the command that cause, and each agent kills its server. */
#include "cli/cli.h"
#include "cli/process.h"
#include "server_names.h"
#include "server_process.h"
#include "tunnel.h"
#include "weight_key.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
  SECONDS_TO_FIND_CAUSE = 1, /* of a failed allreduce, which is often another server's end */
  SECONDS_OF_STOP = 10,
  SECONDS_TO_END_SERVER = 2,
  SECONDS_TO_END_CLIENT = 1,
};
#define SECONDS_A_LOAD_REPORT 0.1
#define ABORTED " aborted: "

struct llama_agent {
  const char *command_socket;
  rondo_comm *comm;
  int rank, ranks;
  int signals, listener;
  struct tunnel tunnel;
  double load_reported_at;

  struct server_process server;
  bool has_started, is_ready; /* with rondo's library, and to be connected to */
  struct server_report report, reports[MOST_SERVERS];

  /* A server whose allreduce has failed waits at this connection. */
  int failed_server;
  const char *failure;
  double deadline; /* to report that failure, or for the server to end; or INFINITY */
};

/* The command ends the client before it closes the connection. Until then the streams stay open, so
 * that the client does not blame a crash of its own on the servers. */
static void report_failure(const struct llama_agent *a, const char *cause) {
  if (strstr(cause, ABORTED))
    cause = strstr(cause, ABORTED) + strlen(ABORTED);
  struct llama_note note =
      note_with_text(NOTE_FAILURE, "%s", name_servers_in(a->reports, a->ranks, cause));
  struct pollfd command = {note_open(a->command_socket, &note), POLLIN, 0};
  poll_for(&command, 1, SECONDS_TO_END_CLIENT);
}

__attribute__((noreturn)) static void fail(struct llama_agent *a, const char *cause) {
  cause = text_format("%s", cause);
  if (a->rank == 0)
    report_failure(a, cause);
  rondo_abort(a->comm, cause);
  server_kill(&a->server);
  rondo_finalize(a->comm);
  _exit(EXIT_FAILED);
}

static void share_reports(struct llama_agent *a) {
  if (rondo_allgather(a->comm, &a->report, a->reports, sizeof a->report, RONDO_U8))
    fail(a, rondo_last_error());
}

static void pass_reports_on(struct llama_agent *a, enum llama_note_kind kind) {
  share_reports(a);
  for (int rank = 0; a->rank == 0 && rank < a->ranks; rank++)
    note_send(a->command_socket, &(struct llama_note){kind, .rank = rank, .ranks = a->ranks,
                                                      .server = a->reports[rank]});
}

static void report_load(struct llama_agent *a) {
  struct load_report *load = &a->tunnel.load;
  if (a->rank == 0 && load->has_begun &&
      (load->is_over || clock_now() > a->load_reported_at + SECONDS_A_LOAD_REPORT)) {
    note_send(a->command_socket, &(struct llama_note){NOTE_LOAD, .load = *load});
    a->load_reported_at = clock_now();
  }
  if (load->is_over)
    *load = (struct load_report){0};
}

/* A second client would wait for as long as the first one runs. */
static void connect_stream(struct llama_agent *a, int port, int fd) {
  if (port < PORTS_APART && tunnel_has_other_client(&a->tunnel, socket_peer_process(fd))) {
    fputs("rondo llama: the servers hold one model at a time; give llama-server --models-max 1\n",
          stderr);
    descriptor_close(&fd);
  } else {
    tunnel_connect(&a->tunnel, port, fd);
  }
}

static void take_report(struct llama_agent *a, struct server_report report) {
  memcpy(report.host, a->report.host, sizeof report.host);
  a->report = report;
  a->has_started = true;
}

static void take_note(struct llama_agent *a, struct llama_note note, int fd) {
  if (note.kind == NOTE_LISTEN && !a->tunnel.has_ended) {
    listeners_open(&a->tunnel.listeners, note.port, fd);
    if (!a->is_ready) /* its banner is of no use from here on */
      queue_keep_last(&a->server.last_output, 0);
    a->is_ready = true;
  } else if (note.kind == NOTE_CONNECT && !a->tunnel.has_ended) {
    connect_stream(a, note.port, fd);
  } else if (note.kind == NOTE_FAILURE && !a->tunnel.has_ended) {
    a->failed_server = fd;
    a->failure = text_format("the server on rank %d failed: %s", a->rank, note.text);
    a->deadline = clock_now() + SECONDS_TO_FIND_CAUSE;
  } else {
    descriptor_close(&fd);
  }
  if (note.kind == NOTE_STARTED)
    take_report(a, note.server);
  else if (note.kind == NOTE_TALLY)
    memcpy(a->report.tallies, note.server.tallies, sizeof a->report.tallies);
  else if (note.kind == NOTE_FINISH)
    tunnel_end(&a->tunnel, note.client_has_failed);
}

static void take_notes(struct llama_agent *a) {
  struct llama_note note;
  for (int fd; (fd = note_accept(a->listener, &note)) >= 0;)
    take_note(a, note, fd);
}

static void check_server(struct llama_agent *a) {
  for (struct signalfd_siginfo info; read(a->signals, &info, sizeof info) > 0;)
    continue;
  server_follow(&a->server);
  if (!a->server.pid)
    take_notes(a); /* its last */
  if (!a->server.pid && (!a->tunnel.has_ended || a->server.wait_status != 0))
    fail(a, text_format("the server on rank %d %s", a->rank,
                        server_explain_end(&a->server, a->has_started)));
}

static void serve_once(struct llama_agent *a) {
  enum { SIGNALS, OUTPUT, LISTENER, OWN_FDS };
  struct pollfd fds[OWN_FDS + TUNNEL_FDS] = {
      {a->signals, POLLIN, 0}, {a->server.output, POLLIN, 0}, {a->listener, POLLIN, 0}};
  double stop_ends = a->server.stopped_at + SECONDS_OF_STOP;
  size_t count = a->tunnel.has_ended ? 0 : tunnel_watch(&a->tunnel, fds + OWN_FDS);
  poll_for(fds, OWN_FDS + count, fmax(0, fmin(a->deadline, stop_ends) - clock_now()));
  if (fds[SIGNALS].revents || fds[OUTPUT].revents)
    check_server(a);
  if (!a->tunnel.has_ended)
    tunnel_serve(&a->tunnel, fds + OWN_FDS, count);
  if (fds[LISTENER].revents)
    take_notes(a);
  if (a->tunnel.exchange.failure)
    fail(a, a->tunnel.exchange.failure);
  if (!a->tunnel.has_ended && clock_now() >= a->deadline)
    fail(a, a->failure);
  if (clock_now() >= a->server.stopped_at + SECONDS_OF_STOP)
    fail(a,
         text_format("the server on rank %d has been stopped for %d s", a->rank, SECONDS_OF_STOP));
  report_load(a);
}

/* A client that ends in the middle of a token leaves some servers in an allreduce, which fails. */
static void end_server(struct llama_agent *a) {
  descriptor_close(&a->failed_server);
  server_follow(&a->server);
  if (a->tunnel.client_has_failed)
    server_show_output(&a->server);
  a->deadline = clock_now() + SECONDS_TO_END_SERVER;
  for (check_server(a); a->server.pid && clock_now() < a->deadline;)
    serve_once(a);
  server_kill(&a->server);
}

static void join(struct llama_agent *a) {
  rondo_options options = {.size = sizeof options};
  cli_check(rondo_options_from_environment(&options));
  options.progress = "thread";
  options.stats = NULL;
  cli_check(rondo_init(&options, &a->comm));
  a->rank = rondo_rank(a->comm);
  a->ranks = rondo_size(a->comm);
  if (a->ranks > MOST_SERVERS)
    cli_exit(EXIT_USAGE, "llama.cpp takes at most %d servers", MOST_SERVERS);
  snprintf(a->report.host, sizeof a->report.host, "%s", host_name().text);
  share_reports(a);
  if (rondo_barrier(a->comm)) /* so that rank 0 has the names before any server can fail */
    fail(a, rondo_last_error());
}

/* All the agents hash under the first machine's key. */
static void share_key(struct llama_agent *a, bool keeps_weights) {
  if (sodium_init() < 0)
    fail(a, text_format("libsodium could not start on rank %d", a->rank));
  struct weight_key key = weight_key_random();
  problem trouble = a->rank == 0 && keeps_weights ? weight_key_load(&key) : NULL;
  if (trouble)
    fprintf(stderr, "rondo llama: the next start will send all the weights again: %s\n", trouble);
  if (rondo_broadcast(a->comm, &key, sizeof key, RONDO_U8, 0))
    fail(a, rondo_last_error());
  a->tunnel.key = key;
}

static int run(int argc, const char **argv) {
  static struct llama_agent a = {.failed_server = -1, .deadline = INFINITY};
  const char *cache = NULL;
  const struct poptOption options[] = {
      CLI_TEXT("command", 0, &a.command_socket, "NAME", "the name of the command's socket"),
      CLI_TEXT("cache", 0, &cache, "SIZE", "the most weights that this machine keeps on its disk"),
      CLI_FLAG("verbose", &a.server.is_verbose, "show the server's output"), POPT_TABLEEND};
  a.server.command = cli_parse(argc, argv, options, 1, argc).items;
  if (!a.command_socket)
    cli_exit(EXIT_USAGE, "this command is for `rondo llama` to start");
  size_t cache_bytes = weight_cache_default_size();
  if (cache)
    cli_check(rondo_parse_size(cache, &cache_bytes));

  a.signals = open_signals((const int[]){SIGCHLD, 0});
  join(&a);
  share_key(&a, cache_bytes > 0 && a.ranks > 1);
  const char *name = agent_socket_name(a.command_socket, a.rank);
  if ((a.listener = named_listen(name)) < 0)
    fail(&a, text_format("cannot make a socket on rank %d: %m", a.rank));
  a.server.rank = a.rank;
  server_start(&a.server, name);
  weight_cache_open(&a.tunnel.cache, a.rank > 0 ? cache_bytes : 0, servers_here());
  tunnel_open(&a.tunnel, a.comm);
  while (!a.is_ready)
    serve_once(&a);
  pass_reports_on(&a, NOTE_STARTED);
  while (!a.tunnel.has_ended)
    serve_once(&a);
  end_server(&a);
  pass_reports_on(&a, NOTE_TALLY);
  rondo_finalize(a.comm);
  return 0;
}

const struct command llama_agent_command = {
    .name = "llama-agent",
    .summary = "What `rondo llama` starts on each machine",
    .usage = "--command NAME -- SERVER...",
    .example = "--command rondo-llama-1 -- ggml-rpc-server",
    .runs_program = true,
    .is_internal = true,
    .run = run,
};
