/* rondo agent: what `rondo launch` runs on each machine. It describes the machine, starts ranks,
 * and sends back what they print and how they end. All decisions are the launcher's.
 *
 * It runs under a supervisor, which kills whatever is left when the agent ends or is killed. The
 * agent ends when its input does, or when the launcher has been silent for too long; so nothing
 * outlives a launcher, however that goes. */
#include "address_variables.h"
#include "channel.h"
#include "cli/bypass/bypass.h"
#include "cli/cli.h"
#include "cli/local/supervisor.h"
#include "cli/process.h"
#include "inventory.h"
#include "rank_start.h"

#include <rondo/discovery.h>

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_UNSENT = 1 << 18, SECONDS_TO_TIDY = 2, SECONDS_TO_TIDY_MUCH = 600 };

struct process {
  pid_t pid;        /* and its process group; 0 if the slot is free */
  int fds[STREAMS]; /* our ends of its standard streams, or -1 */
  struct byte_queue input;
};

struct agent {
  struct agent_channel channel;
  int signals;
  const char *cluster_file;
  int slots;
  struct process processes[MOST_RANKS];
  bool watches;
  struct watch watch;

  bool is_paused; /* so is the launcher, whose silence then means nothing */
  bool is_ending, needs_time_to_end;
  double deadline; /* for the next word, or for the processes to end */
};

static void send_inventory(struct agent *a) {
  json_t *inventory = inventory_take();
  address_variables_describe(inventory);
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
  int fd = memfd_create("cluster.json", MFD_CLOEXEC);
  if (fd < 0 || write(fd, frame->bytes, frame->length) != (ssize_t)frame->length)
    cli_exit(EXIT_FAILED, "cannot keep the cluster file: %m");
  a->cluster_file = text_format("/proc/%d/fd/%d", getpid(), fd);
}

static void start(struct agent *a, const struct agent_frame *frame) {
  if (frame->slot > a->slots || frame->slot >= MOST_RANKS || a->processes[frame->slot].pid ||
      frame->length == 0 || frame->bytes[frame->length - 1])
    cli_exit(EXIT_FAILED, "the launcher's request makes no sense");
  struct process *p = &a->processes[frame->slot];
  p->pid = fork_piped(SIGKILL, p->fds);
  setpgid(p->pid, p->pid); /* in both, since either may run first */
  if (p->pid == 0)
    rank_execute(frame, a->cluster_file);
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
  a->deadline = clock_now() + SECONDS_OF_SILENCE;
  switch (frame->kind) {
  case FRAME_REFRESH: send_inventory(a); break;
  case FRAME_CLUSTER: keep_cluster_file(a, frame); break;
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

/* Returns how many bytes it sent. */
static ssize_t forward(struct agent *a, int slot, int stream) {
  static char bytes[QUEUE_READ_SIZE];
  int *fd = &a->processes[slot].fds[stream];
  ssize_t length = read(*fd, bytes, sizeof bytes);
  if (length == 0)
    descriptor_close(fd);
  if (length > 0)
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
  channel_send(&a->channel, (struct agent_frame){.kind = FRAME_ENDED, slot, wait_status});
}

static void note_change(struct agent *a, int slot, int wait_status) {
  if (WIFSTOPPED(wait_status) || WIFCONTINUED(wait_status))
    channel_send(&a->channel,
                 (struct agent_frame){.kind = FRAME_STOPPED, slot, WIFSTOPPED(wait_status)});
  else
    finish(a, slot, wait_status);
}

/* The processes get a moment to remove what they have half made. */
static void begin_ending(struct agent *a) {
  if (a->is_ending)
    return;
  a->is_ending = true;
  a->deadline = clock_now() + (a->needs_time_to_end ? SECONDS_TO_TIDY_MUCH : SECONDS_TO_TIDY);
  channel_close(&a->channel);
  signal_all(a, SIGTERM);
  signal_all(a, SIGCONT);
}

static void take_signals(struct agent *a) {
  for (struct signalfd_siginfo info; read(a->signals, &info, sizeof info) > 0;)
    if (info.ssi_signo != SIGCHLD)
      begin_ending(a);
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
  double seconds = fmin(watch_for_bypasses(a), a->is_ending ? 0.1 : 1);
  static struct pollfd fds[CHANNEL_FDS + 1 + STREAMS * MOST_RANKS];
  struct pollfd *streams = fds + CHANNEL_FDS + 1;
  channel_watch(&a->channel, fds, true);
  fds[CHANNEL_FDS] = (struct pollfd){a->signals, POLLIN, 0};
  bool has_room = queue_length(&a->channel.unsent) < MOST_UNSENT;
  for (int i = 0; i < STREAMS * a->slots; i++) {
    const struct process *p = &a->processes[i / STREAMS];
    int stream = i % STREAMS;
    if (stream == STDIN_FILENO)
      streams[i] = (struct pollfd){queue_length(&p->input) ? p->fds[stream] : -1, POLLOUT, 0};
    else
      streams[i] = (struct pollfd){has_room ? p->fds[stream] : -1, POLLIN, 0};
  }
  poll(fds, CHANNEL_FDS + 1 + STREAMS * a->slots, (int)ceil(1000 * seconds));

  for (int i = 0; i < STREAMS * a->slots; i++) {
    if (streams[i].revents && i % STREAMS == STDIN_FILENO)
      feed(a, i / STREAMS);
    else if (streams[i].revents)
      forward(a, i / STREAMS, i % STREAMS);
  }
  channel_serve(&a->channel, fds);
  for (struct agent_frame frame; channel_take(&a->channel, &frame);)
    handle_frame(a, &frame);
  if (fds[CHANNEL_FDS].revents)
    take_signals(a);
}

static int serve(__attribute__((unused)) int rank, __attribute__((unused)) int restarts,
                 __attribute__((unused)) void *data) {
  static struct agent a;
  a.deadline = clock_now() + SECONDS_OF_SILENCE;
  a.signals = open_signals((const int[]){SIGCHLD, SIGTERM, SIGINT, SIGHUP, 0});
  a.channel = (struct agent_channel){.in = STDIN_FILENO, .out = STDOUT_FILENO};
  fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
  fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
  a.watch.report = send_bypasses;
  a.watch.context = &a.channel;
  const char *greeting = text_format("\n" AGENT_GREETING "%s\n", agent_build());
  queue_add(&a.channel.unsent, greeting, strlen(greeting));
  send_inventory(&a);
  while (!a.is_ending || (count_running(&a) > 0 && clock_now() < a.deadline)) {
    serve_once(&a);
    bool has_timed_out = !a.is_paused && clock_now() > a.deadline;
    if (a.channel.in < 0 || a.channel.out < 0 || has_timed_out)
      begin_ending(&a);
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
  const struct poptOption options[] = {
      CLI_FLAG("rank", &asks_rank, "print the rank that discovery gives"), POPT_TABLEEND};
  cli_parse(argc, argv, options, 0, 0);
  if (asks_rank)
    return print_rank();
  if (isatty(STDIN_FILENO))
    cli_exit(EXIT_USAGE, "this command is for `rondo launch` to start");
  return supervise_ranks(1, (struct policy){0}, NULL, serve, NULL);
}

const struct command agent_command = {
    .name = "agent",
    .summary = "What `rondo launch` starts on each machine",
    .usage = "",
    .example = "",
    .is_internal = true,
    .run = run,
};
