#include "process.h"

#include "cli.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

pid_t fork_tied(int signal) {
  pid_t parent = getpid(), pid = fork();
  if (pid < 0)
    cli_exit(EXIT_FAILED, "cannot start a process: %m");
  if (pid == 0 && (prctl(PR_SET_PDEATHSIG, signal) || (signal && getppid() != parent)))
    _exit(EXIT_FAILED);
  return pid;
}

pid_t fork_piped(int signal, int ends[STREAMS]) {
  int pipes[STREAMS][2];
  for (int stream = 0; stream < STREAMS; stream++)
    if (pipe2(pipes[stream], O_CLOEXEC))
      cli_exit(EXIT_FAILED, "cannot make a pipe: %m; see ulimit -n");
  pid_t pid = fork_tied(signal);
  for (int stream = 0; stream < STREAMS; stream++) {
    int childs_end = pipes[stream][stream != STDIN_FILENO];
    ends[stream] = pipes[stream][stream == STDIN_FILENO];
    if (pid == 0)
      dup2(childs_end, stream);
    else
      fcntl(ends[stream], F_SETFL, O_NONBLOCK);
    close(childs_end);
  }
  if (pid == 0)
    restore_signals();
  return pid;
}

pid_t start_companion(const char *script, const char *name, int output, int *input) {
  int ends[STREAMS];
  pid_t pid = fork_piped(0, ends);
  if (pid == 0) {
    setsid();
    if (output >= 0 && (dup2(output, STDOUT_FILENO) < 0 || fcntl(STDOUT_FILENO, F_SETFL, 0)))
      _exit(EXIT_FAILED);
    execl("/bin/sh", "sh", "-c", script, name, NULL);
    _exit(EXIT_CANNOT_RUN);
  }
  *input = ends[STDIN_FILENO];
  close(ends[STDOUT_FILENO]);
  close(ends[STDERR_FILENO]);
  return pid;
}

sigset_t signal_set(const int *numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (; *numbers; numbers++) {
    struct sigaction action;
    sigaction(*numbers, NULL, &action);
    if (*numbers != SIGHUP || action.sa_handler != SIG_IGN) /* as under nohup */
      sigaddset(&set, *numbers);
  }
  return set;
}

int open_signals(const int *numbers) {
  sigset_t set = signal_set(numbers);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &set, NULL);
  int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
  if (fd < 0)
    cli_exit(EXIT_FAILED, "cannot watch for signals: %m");
  return fd;
}

void restore_signals(void) {
  for (int number = 1; number < NSIG; number++)
    signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Ranks that wake each other tend to pile up on one core, where they run in turns. So each rank
 * keeps to its own share of the cores; or to one, if there are too few and they divide evenly. */
void bind_to_cores(int rank, int ranks) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores))
    return;
  int count = CPU_COUNT(&cores), shares = MIN(ranks, count);
  if (ranks % shares != 0)
    return;
  for (int core = 0, index = 0; index < count; core++)
    if (CPU_ISSET(core, &cores) && index++ * shares / count != rank % shares)
      CPU_CLR(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

void fill_standard_streams(void) {
  int fd;
  while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
    continue;
  descriptor_close(&fd);
}

void raise_descriptor_limit(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit))
    return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

const char *own_path(void) {
  static char path[PATH_MAX];
  if (!*path && readlink("/proc/self/exe", path, sizeof path - 1) < 0)
    cli_exit(EXIT_FAILED, "cannot find this program's own file: %m");
  return path;
}
