/* rondo agent: what `rondo launch` runs on each machine. It describes the machine, starts ranks,
 * and sends back what they print and how they end. All decisions are the launcher's.
 *
 * It runs under a supervisor, which kills whatever is left when the agent ends or is killed. The
 * agent ends at the launcher's goodbye, or when the launcher has been silent for too long; so
 * nothing outlives a launcher, however that goes. Until then it outlives its login, and another
 * login can take that one's place. */
#include "address_variables.h"
#include "cli/bypass/bypass.h"
#include "cli/channel/handover.h"
#include "cli/cli.h"
#include "cli/inventory/inventory.h"
#include "cli/local/peer_loss.h"
#include "cli/local/supervisor.h"
#include "cli/process.h"
#include "cli/storage/job_times.h"
#include "rank_start.h"

#include <rondo/discovery.h>

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  MOST_UNACKNOWLEDGED = 1 << 18,
  SECONDS_TO_TIDY = 2,
  SECONDS_TO_TIDY_MUCH = 600,
  SECONDS_OF_CUT_PAUSE = 3600
};

#define SECONDS_BETWEEN_LOOKS 0.05

struct process {
  pid_t pid;        /* and its process group; 0 if the slot is free */
  int fds[STREAMS]; /* our ends of its standard streams, or -1 */
  struct byte_queue input;
  bool has_exited; /* but others in its group are still ending */
  int wait_status;
};

struct agent {
  struct agent_channel channel;
  const char *name;
  struct handover handover;
  int signals, peer_losses;
  const char *cluster_file;
  int slots;
  struct process processes[MOST_RANKS];
  bool watches;
  struct watch watch;
  bool has_noted_job;

  bool is_paused;    /* so is the launcher, whose silence then means nothing */
  int ending_signal; /* the last that the processes were given to end them; or 0 */
  int grace;
  bool is_ending, needs_time_to_end;
  double deadline; /* for the processes to end */
};

static void send_inventory(struct agent *a) {
  json_t *inventory = inventory_take();
  address_variables_describe(inventory);
  json_object_set_new(inventory, "agent", json_string(a->name));
  char *text = json_dumps(inventory, JSON_COMPACT);
  if (!text)
    cli_exit(EXIT_FAILED, "out of memory");
  channel_send(&a->channel,
               (struct agent_frame){FRAME_INVENTORY, .bytes = text, .length = strlen(text)});
  free(text);
  json_decref(inventory);
}

/* The file has no name, so that nothing can be left behind. */
static void keep_cluster_file(struct agent *a, const struct agent_frame *frame) {
  if (a->cluster_file)
    return;
  int fd = memfd_create("cluster.json", MFD_CLOEXEC);
  if (fd < 0 || write(fd, frame->bytes, frame->length) != (ssize_t)frame->length)
    cli_exit(EXIT_FAILED, "cannot keep the cluster file: %m");
  a->cluster_file = text_format("/proc/%d/fd/%d", getpid(), fd);
}

/* The record stays open, and so the job's row locked, until this process ends. Where no record can
 * be opened, --sync says so itself; but it cannot know of a row that did not fit. */
static void note_job(struct agent *a, int slot) {
  a->has_noted_job = true;
  if (job_times_begin() >= 0 || (errno != ENOSPC && errno != EDQUOT))
    return;
  const char *text = text_format("rondo launch: cannot record this job in the home here (%s), so a "
                                 "later --sync may replace its files\n",
                                 strerror(errno));
  channel_send(&a->channel,
               (struct agent_frame){FRAME_OUTPUT, slot, STDERR_FILENO, text, strlen(text)});
}

static void start(struct agent *a, const struct agent_frame *frame) {
  if (frame->slot > a->slots || frame->slot >= MOST_RANKS || a->processes[frame->slot].pid ||
      frame->length == 0 || frame->bytes[frame->length - 1])
    cli_exit(EXIT_FAILED, "the launcher's request is malformed");
  struct process *p = &a->processes[frame->slot];
  if ((frame->number & START_IS_FOR_USER) && !a->has_noted_job)
    note_job(a, frame->slot);
  p->pid = fork_piped(SIGKILL, p->fds);
  setpgid(p->pid, p->pid); /* in both, since either may run first */
  if (p->pid == 0)
    rank_execute(frame, a->cluster_file);
  a->ending_signal = 0;
  a->needs_time_to_end = frame->number & START_NEEDS_TIME_TO_END;
  a->watches = frame->number & START_IS_WATCHED;
  a->slots += frame->slot == a->slots;
  if (frame->number & START_TAKES_INPUT)
    channel_send(&a->channel, (struct agent_frame){.kind = FRAME_WANTS_INPUT, .slot = frame->slot});
  else
    descriptor_close(&p->fds[STDIN_FILENO]);
}

/* As from a terminal, a rank's children get the signal too; but not one that is meant for a handler
 * in the program, and would kill them. */
static void signal_all(struct agent *a, int number) {
  bool is_for_group = number != SIGUSR1 && number != SIGUSR2;
  for (int slot = 0; slot < a->slots; slot++)
    if (a->processes[slot].pid)
      kill(is_for_group ? -a->processes[slot].pid : a->processes[slot].pid, number);
  a->is_paused = number == SIGSTOP;
  if (is_for_group && number != SIGSTOP && number != SIGCONT)
    a->ending_signal = number;
  channel_acknowledge(&a->channel);
}

static void take_input(struct agent *a, const struct agent_frame *frame) {
  if (frame->slot >= a->slots)
    return;
  struct process *p = &a->processes[frame->slot];
  if (frame->length == 0)
    descriptor_close(&p->fds[STDIN_FILENO]);
  else if (p->pid && p->fds[STDIN_FILENO] >= 0)
    queue_add(&p->input, frame->bytes, frame->length);
}

static void handle_frame(struct agent *a, const struct agent_frame *frame) {
  switch (frame->kind) {
  case FRAME_REFRESH: send_inventory(a); break;
  case FRAME_CLUSTER: keep_cluster_file(a, frame); break;
  case FRAME_GRACE: a->grace = frame->number; break;
  case FRAME_START: start(a, frame); break;
  case FRAME_SIGNAL: signal_all(a, frame->number); break;
  case FRAME_INPUT: take_input(a, frame); break;
  default: break;
  }
}

static void feed(struct agent *a, int slot) {
  struct process *p = &a->processes[slot];
  if (!queue_write(&p->input, p->fds[STDIN_FILENO], SIZE_MAX)) {
    descriptor_close(&p->fds[STDIN_FILENO]);
    queue_free(&p->input);
  } else if (queue_length(&p->input) == 0) {
    channel_send(&a->channel, (struct agent_frame){.kind = FRAME_WANTS_INPUT, .slot = slot});
  }
}

static void send_peer_losses(struct agent *a) {
  enum peer_loss state;
  for (int slot; peer_loss_take(a->peer_losses, a->slots, &slot, &state);)
    channel_send(&a->channel, (struct agent_frame){.kind = FRAME_PEER_LOSS, slot, (int)state});
}

/* Returns how many bytes it read. A rank reports a loss before it prints the error, and so do we.
 */
static ssize_t forward(struct agent *a, int slot, int stream) {
  static char bytes[QUEUE_READ_SIZE];
  int *fd = &a->processes[slot].fds[stream];
  ssize_t length = read(*fd, bytes, sizeof bytes);
  if (length == 0)
    descriptor_close(fd);
  if (stream == STDERR_FILENO)
    send_peer_losses(a);
  if (length > 0 && !a->is_ending)
    channel_send(&a->channel, (struct agent_frame){FRAME_OUTPUT, slot, stream, bytes, length});
  return length;
}

static void finish(struct agent *a, int slot, int wait_status) {
  struct process *p = &a->processes[slot];
  kill(-p->pid, SIGKILL);
  for (int stream = STDOUT_FILENO; stream < STREAMS; stream++) {
    int waiting = 0;
    ioctl(p->fds[stream], FIONREAD, &waiting);
    for (ssize_t sent = 1; waiting > 0 && sent > 0; waiting -= (int)sent)
      sent = forward(a, slot, stream);
  }
  for (int stream = 0; stream < STREAMS; stream++)
    descriptor_close(&p->fds[stream]);
  queue_free(&p->input);
  p->pid = 0;
  p->has_exited = false;
  send_peer_losses(a);
  channel_send(&a->channel, (struct agent_frame){.kind = FRAME_ENDED, slot, wait_status});
}

/* A script dies of SIGTERM or SIGHUP at once, while the program that it ran may be saving. After
 * Ctrl-C a shell waits for that program, and its background jobs never end. */
static bool is_group_ending(const struct agent *a, const struct process *p) {
  return (a->ending_signal == SIGTERM || a->ending_signal == SIGHUP) && kill(-p->pid, 0) == 0;
}

static void finish_exited(struct agent *a) {
  for (int slot = 0; slot < a->slots; slot++)
    if (a->processes[slot].has_exited && !is_group_ending(a, &a->processes[slot]))
      finish(a, slot, a->processes[slot].wait_status);
}

static void note_change(struct agent *a, int slot, int wait_status) {
  if (WIFSTOPPED(wait_status) || WIFCONTINUED(wait_status))
    channel_send(&a->channel,
                 (struct agent_frame){.kind = FRAME_STOPPED, slot, WIFSTOPPED(wait_status)});
  else
    a->processes[slot].has_exited = true;
  a->processes[slot].wait_status = wait_status;
}

static void begin_ending(struct agent *a, double seconds) {
  if (a->is_ending)
    return;
  a->is_ending = true;
  a->deadline = clock_now() + (a->needs_time_to_end ? SECONDS_TO_TIDY_MUCH : seconds);
  channel_close(&a->channel);
  handover_stop(&a->handover);
  if (!a->ending_signal) /* a second one could cut a save short */
    signal_all(a, SIGTERM);
  signal_all(a, SIGCONT);
}

static void take_signals(struct agent *a) {
  for (struct signalfd_siginfo info; read(a->signals, &info, sizeof info) > 0;)
    if (info.ssi_signo != SIGCHLD)
      begin_ending(a, a->grace);
  int wait_status;
  for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;)
    for (int slot = 0; slot < a->slots; slot++)
      if (a->processes[slot].pid == pid)
        note_change(a, slot, wait_status);
}

static int count_running(const struct agent *a) {
  int running = 0;
  for (int slot = 0; slot < a->slots; slot++)
    running += a->processes[slot].pid != 0;
  return running;
}

static void send_bypasses(void *channel, int slot, unsigned bypasses) {
  channel_send(channel, (struct agent_frame){.kind = FRAME_BYPASS, slot, (int)bypasses});
}

/* Returns the seconds until it is next due. */
static double watch_for_bypasses(struct agent *a) {
  if (!a->watches || a->is_ending)
    return INFINITY;
  pid_t pids[MOST_RANKS];
  for (int slot = 0; slot < a->slots; slot++)
    pids[slot] = a->processes[slot].pid;
  return watch_look(&a->watch, pids, a->slots);
}

static void serve_once(struct agent *a) {
  enum { SIGNALS = CHANNEL_FDS, HANDOVER, PEER_LOSSES, OWN_FDS };
  double seconds = fmin(watch_for_bypasses(a),
                        a->ending_signal ? SECONDS_BETWEEN_LOOKS : SECONDS_A_HEARTBEAT / 2.0);
  static struct pollfd fds[OWN_FDS + STREAMS * MOST_RANKS];
  struct pollfd *streams = fds + OWN_FDS;
  channel_watch(&a->channel, fds);
  fds[SIGNALS] = (struct pollfd){a->signals, POLLIN, 0};
  fds[HANDOVER] = (struct pollfd){a->handover.listener, POLLIN, 0};
  fds[PEER_LOSSES] = (struct pollfd){a->peer_losses, POLLIN, 0};
  bool has_room = queue_length(&a->channel.outgoing) < MOST_UNACKNOWLEDGED;
  for (int i = 0; i < STREAMS * a->slots; i++) {
    const struct process *p = &a->processes[i / STREAMS];
    int stream = i % STREAMS;
    if (stream == STDIN_FILENO)
      streams[i] = (struct pollfd){queue_length(&p->input) ? p->fds[stream] : -1, POLLOUT, 0};
    else
      streams[i] = (struct pollfd){has_room ? p->fds[stream] : -1, POLLIN, 0};
  }
  poll(fds, OWN_FDS + STREAMS * a->slots, (int)ceil(1000 * seconds));

  for (int i = 0; i < STREAMS * a->slots; i++) {
    if (streams[i].revents && i % STREAMS == STDIN_FILENO)
      feed(a, i / STREAMS);
    else if (streams[i].revents)
      forward(a, i / STREAMS, i % STREAMS);
  }
  channel_serve(&a->channel, fds, true);
  if (fds[HANDOVER].revents)
    handover_accept(&a->handover, &a->channel);
  if (fds[PEER_LOSSES].revents)
    send_peer_losses(a);
  for (struct agent_frame frame; channel_take(&a->channel, &frame);)
    handle_frame(a, &frame);
  if (fds[SIGNALS].revents)
    take_signals(a);
  finish_exited(a);
}

/* The standard stream stays open, so that no pipe takes its number once the connection is gone. */
static int take_stream(int stream) {
  fcntl(stream, F_SETFL, O_NONBLOCK);
  return fcntl(stream, F_DUPFD_CLOEXEC, STREAMS);
}

static void open_agent(struct agent *a) {
  a->name = text_format("rondo-agent-%08x%08x", randombytes_random(), randombytes_random());
  a->signals = open_signals((const int[]){SIGCHLD, SIGTERM, SIGINT, SIGHUP, 0});
  a->handover = (struct handover){named_listen(a->name), .newcomer = -1};
  a->peer_losses = peer_loss_listen(a->name);
  a->grace = SECONDS_OF_GRACE;
  a->watch.report = send_bypasses;
  a->watch.context = &a->channel;
  struct agent_connection *login = &a->channel.connection;
  *login =
      (struct agent_connection){.in = take_stream(STDIN_FILENO), .out = take_stream(STDOUT_FILENO)};
  const char *greeting = text_format("\n" AGENT_GREETING "%s\n", agent_build());
  queue_add(&login->unsent, greeting, strlen(greeting));
  send_inventory(a);
  channel_open(&a->channel);
}

/* An agent that has never started a process has nothing to keep for another login. */
static bool has_lost_launcher(const struct agent *a) {
  bool is_cut = a->channel.connection.in < 0 || a->channel.connection.out < 0;
  if (is_cut && a->slots == 0)
    return true;
  if (a->is_paused) /* a stopped launcher cannot look for another way */
    return is_cut && channel_silence(&a->channel) > SECONDS_OF_CUT_PAUSE;
  return channel_silence(&a->channel) > SECONDS_OF_SILENCE;
}

static int serve(__attribute__((unused)) int rank, __attribute__((unused)) int restarts,
                 __attribute__((unused)) void *data) {
  static struct agent a;
  open_agent(&a);
  while (!a.is_ending || (count_running(&a) > 0 && clock_now() < a.deadline)) {
    serve_once(&a);
    if (a.channel.has_ended)
      begin_ending(&a, SECONDS_TO_TIDY);
    else if (has_lost_launcher(&a))
      begin_ending(&a, a.grace);
  }
  return 0;
}

/* Only the library knows which rank discovery gives to which machine. */
static int print_rank(void) {
  rondo_topology *topology;
  int rank;
  cli_check(rondo_discover(NULL, NULL, NULL, &topology, &rank));
  printf("%d\n", rank);
  if (rank == 0 && rondo_topology_remark(topology))
    fprintf(stderr, "rondo launch: %s\n", rondo_topology_remark(topology));
  rondo_topology_free(topology);
  return 0;
}

static int run(int argc, const char **argv) {
  int asks_rank = 0;
  const char *resumed = NULL;
  const struct poptOption options[] = {
      CLI_FLAG("rank", &asks_rank, "print the rank that discovery gives"),
      CLI_TEXT("resume", 0, &resumed, "NAME", "hand this login to that agent, if it still runs"),
      POPT_TABLEEND};
  cli_parse(argc, argv, options, 0, 0);
  if (asks_rank)
    return print_rank();
  if (isatty(STDIN_FILENO))
    cli_exit(EXIT_USAGE, "this command is for `rondo launch` to start");
  if (resumed && handover_offer(resumed))
    return 0;
  int status = supervise_ranks(1, (struct policy){0}, NULL, serve, NULL);
  job_times_settle(); /* only now has the last of a job's processes gone */
  return status;
}

const struct command agent_command = {
    .name = "agent",
    .summary = "What `rondo launch` starts on each machine",
    .usage = "",
    .example = "",
    .is_internal = true,
    .run = run,
};
