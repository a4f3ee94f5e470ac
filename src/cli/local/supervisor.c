/* The command's own process only passes signals on to a supervisor, whose children are the ranks.
 * The supervisor adopts whatever they leave behind, and is told if the command dies, so it can
 * clear up even after a SIGKILL. */
#include "supervisor.h"

#include "cli/cli.h"
#include "cli/process.h"
#include "peer_loss.h"

#include <math.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMMAND_DIED SIGRTMIN

struct supervisor {
  struct outcome outcome;
  pid_t pids[MOST_RANKS]; /* by rank; 0 once it has ended */

  const char *name;
  int peer_losses; /* a listener, or -1 */
  enum peer_loss peer_loss[MOST_RANKS];

  rank_function *run;
  void *data;
  sigset_t rank_signals;

  struct bypass_report *bypasses; /* or NULL */
  struct watch watch;
};

static sigset_t handled_signals(void) {
  return signal_set(
      (const int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, COMMAND_DIED, 0});
}

/* Returns 0 if none came in time. The terminal signals the whole process group itself. */
static int next_signal(double seconds, bool *from_terminal) {
  sigset_t set = handled_signals();
  siginfo_t info = {0};
  if (isinf(seconds))
    sigwaitinfo(&set, &info);
  else
    sigtimedwait(&set, &info, &(struct timespec){(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)});
  *from_terminal = info.si_code == SI_KERNEL && info.si_signo != SIGHUP;
  return info.si_signo;
}

static void signal_ranks(const struct supervisor *s, int number) {
  for (int rank = 0; number && rank < s->outcome.ranks; rank++)
    if (s->pids[rank])
      kill(s->pids[rank], number);
}

static void start_rank(struct supervisor *s, int rank) {
  s->peer_loss[rank] = PEER_LOSS_NONE;
  s->pids[rank] = fork_tied(SIGKILL);
  if (s->pids[rank] != 0)
    return;
  sigprocmask(SIG_SETMASK, &s->rank_signals, NULL);
  if (s->peer_losses >= 0)
    putenv((char *)peer_loss_variable(s->name, rank));
  exit(s->run(rank, s->outcome.restarts_used, s->data));
}

static void note_end(struct supervisor *s, int rank, int wait_status) {
  s->pids[rank] = 0;
  enum peer_loss state;
  for (int other; peer_loss_take(s->peer_losses, s->outcome.ranks, &other, &state);)
    s->peer_loss[other] = state;
  struct reaction reaction = outcome_note_end(
      &s->outcome, (struct rank_end){rank, text_format("rank %d", rank), wait_status,
                                     .peer_loss = s->peer_loss[rank], .at = clock_now()});
  fputs(reaction.message, stderr);
  if (reaction.restarts_rank)
    start_rank(s, rank);
}

static void reap(struct supervisor *s) {
  int wait_status;
  for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;)
    for (int rank = 0; rank < s->outcome.ranks; rank++)
      if (s->pids[rank] == pid)
        note_end(s, rank, wait_status);
}

static bool are_all_stopped(const struct supervisor *s) {
  for (int rank = 0; rank < s->outcome.ranks; rank++) {
    siginfo_t info = {0};
    if (s->pids[rank] &&
        (waitid(P_PID, s->pids[rank], &info, WSTOPPED | WNOHANG | WNOWAIT) || !info.si_pid))
      return false;
  }
  return true;
}

static void note_bypasses(void *report, int rank, unsigned bypasses) {
  bypass_report_add(report, rank, NULL, bypasses);
}

/* Returns the seconds until it is next due. */
static double watch_for_bypasses(struct supervisor *s) {
  if (!s->bypasses || s->outcome.stage >= STAGE_ENDING)
    return INFINITY;
  double seconds = watch_look(&s->watch, s->pids, s->outcome.ranks);
  fputs(bypass_report_news(s->bypasses), stderr);
  return seconds;
}

static void supervise(struct supervisor *s) {
  while (s->outcome.running > 0) {
    double seconds = watch_for_bypasses(s);
    bool from_terminal;
    int number =
        next_signal(fmin(seconds, fmax(outcome_due(&s->outcome) - clock_now(), 0)), &from_terminal);
    if (number == SIGCHLD) {
      reap(s);
    } else if (number) {
      int passed = outcome_note_signal(&s->outcome, number == COMMAND_DIED ? SIGKILL : number);
      signal_ranks(s, from_terminal && passed == number ? 0 : passed);
    }
    struct reaction reaction = outcome_tick(&s->outcome, are_all_stopped(s));
    signal_ranks(s, reaction.signal);
    fputs(reaction.message, stderr);
  }
}

/* Each orphan that dies hands us its own children. */
static void kill_orphans(void) {
  while (waitpid(-1, NULL, WNOHANG) >= 0) {
    DIR *processes = opendir("/proc");
    if (!processes)
      return;
    for (pid_t pid; (pid = process_next(processes));)
      if (process_parent(pid) == getpid() && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    closedir(processes);
  }
}

/* A script dies of SIGTERM at once, while the program that it ran has yet to hear of it. A shell
 * waits for that program after Ctrl-C. */
static void await_orphans(struct supervisor *s) {
  if (s->outcome.stage != STAGE_ENDING || s->outcome.interruption == SIGINT ||
      !s->outcome.policy.is_for_user)
    return;
  DIR *processes = opendir("/proc");
  for (pid_t pid; processes && (pid = process_next(processes));)
    if (process_parent(pid) == getpid())
      kill(pid, SIGTERM);
  if (processes)
    closedir(processes);
  for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0;) {
    double seconds = outcome_grace_ends(&s->outcome) - clock_now();
    int number = pid == 0 && seconds > 0 ? next_signal(seconds, &(bool){false}) : 0;
    if (seconds <= 0 || number == SIGINT || number == COMMAND_DIED)
      return;
  }
}

static int run_supervisor(struct supervisor *s) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  s->name = text_format("rondo-run-%d-%08x", getpid(), randombytes_random());
  s->peer_losses = s->outcome.policy.is_for_user ? peer_loss_listen(s->name) : -1;
  for (int rank = 0; rank < s->outcome.ranks; rank++)
    start_rank(s, rank);
  supervise(s);
  await_orphans(s);
  kill_orphans();
  if (s->bypasses)
    fputs(bypass_report_end(s->bypasses, s->outcome.status == 0), stderr);
  if (outcome_has_culprit(&s->outcome) && outcome_is_news(&s->outcome, &s->outcome.culprit))
    fprintf(stderr, "rondo %s: %s\n", cli_command->name, rank_end_describe(&s->outcome.culprit));
  return s->outcome.status;
}

int supervise_ranks(int ranks, struct policy policy, struct bypass_report *bypasses,
                    rank_function *run, void *data) {
  struct supervisor s = {{policy, ranks, .running = ranks},
                         .run = run,
                         .data = data,
                         .bypasses = bypasses,
                         .watch = {.report = note_bypasses, .context = bypasses}};
  fflush(NULL);
  signal(SIGCHLD, SIG_DFL);
  sigset_t handled = handled_signals();
  sigprocmask(SIG_BLOCK, &handled, &s.rank_signals);
  pid_t supervisor = fork_tied(COMMAND_DIED);
  if (supervisor == 0)
    _exit(run_supervisor(&s));
  for (int wait_status;;) {
    bool from_terminal;
    int number = next_signal(INFINITY, &from_terminal);
    if (number != 0 && number != SIGCHLD && !from_terminal)
      kill(supervisor, number);
    if (waitpid(supervisor, &wait_status, WNOHANG) > 0)
      return exit_status(wait_status);
  }
}
