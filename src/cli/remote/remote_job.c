/* Runs one command on all the seats, from the start of its ranks to their end. It shows their
 * output, feeds rank 0, passes signals on, and treats a failure as `rondo run` does. */
#include "console.h"
#include "remote.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_BACKLOG = 1 << 20 };

#define SECONDS_TO_HOLD_A_LINE 0.2

struct worker {
  const struct seat *seat;
  bool is_running;
  double stopped_at; /* or 0 */
  struct source streams[2];
};

struct run {
  struct remote *remote;
  const struct errand *errand;
  struct worker *workers; /* by seat */
  struct outcome outcome;
  double alarm; /* when the next step towards the end is due */
  bool has_killed;
  struct console console;
  const struct seat *reader; /* that has asked for input; or NULL */
};

static bool is_here(const struct run *run, const struct seat *seat) {
  return seat->home == run->remote->fleet.here;
}

static void add_string(struct queue *q, const char *text) { queue_add(q, text, strlen(text) + 1); }

static void add_strings(struct queue *q, const char *const *texts) {
  for (; *texts; texts++)
    add_string(q, *texts);
}

static void add_own_variables(struct queue *q, const struct run *run, const struct seat *seat) {
  int restarts = run->outcome.restarts_used;
  if (seat->slots > 1) {
    add_string(q, text_format("RONDO_LOCAL_RANK=%d", seat->slot));
    add_string(q, text_format("RONDO_LOCAL_SIZE=%d", seat->slots));
  }
  if (seat->rank >= 0)
    add_string(q, text_format("RONDO_RANK=%d", seat->rank));
  if (restarts > 0)
    add_string(q, "RONDO_REJOIN=1");
  if (!run->errand->torchrun)
    return;
  struct torchrun_rank place = {seat->rank,    run->remote->ranks,    seat->slot, seat->slots,
                                seat->machine, run->remote->machines, restarts};
  add_strings(q, torchrun_variables(run->errand->torchrun, &place).items);
}

static void start(struct run *run, struct worker *w) {
  const struct errand *e = run->errand;
  const struct seat *seat = w->seat;
  struct queue request = {0};
  add_string(&request, e->folder ? e->folder : "");
  add_strings(&request, run->remote->variables.items);
  add_own_variables(&request, run, seat);
  add_string(&request, "");
  add_strings(&request, e->command_here && is_here(run, seat) ? e->command_here : e->command);
  int flags = e->passes_input && seat->rank == 0 ? START_TAKES_INPUT : 0;
  if (e->needs_time_to_end)
    flags |= START_NEEDS_TIME_TO_END;
  if (e->bypasses)
    flags |= START_IS_WATCHED;
  if (e->binds)
    flags |= seat->slots << START_FLAG_BITS;
  channel_send(&seat->home->channel, (struct frame){FRAME_START, seat->slot, flags,
                                                    queue_front(&request), queue_length(&request)});
  queue_free(&request);
  w->is_running = true;
  w->stopped_at = 0;
}

static const char *label(const struct run *run, const struct seat *seat) {
  if (run->errand->show == SHOW_BARE || (run->errand->show == SHOW_HERE && is_here(run, seat)))
    return "";
  if (seat->rank < 0 || run->errand->show == SHOW_HERE)
    return text_format("[%s] ", login_name(seat->home));
  return text_format("[%d] ", seat->rank);
}

/* ---- Ends ---- */

static void signal_all(struct run *run, int number) {
  const struct fleet *f = &run->remote->fleet;
  for (int i = 0; i < f->member_count; i++)
    channel_send(&f->members[i]->channel, (struct frame){.kind = FRAME_SIGNAL, .number = number});
}

static void begin_ending(struct run *run, int number) {
  signal_all(run, number);
  if (run->outcome.stage == STAGE_ENDING)
    return;
  outcome_begin_ending(&run->outcome);
  run->alarm = clock_now() + SECONDS_TO_EXIT;
}

static void release_lines(struct run *run, struct worker *w, double seconds) {
  console_release(&run->console, &w->streams[0], seconds);
  console_release(&run->console, &w->streams[1], seconds);
}

static void follow(struct run *run, struct worker *w, struct ruling ruling) {
  w->is_running = false;
  if (run->reader == w->seat)
    run->reader = NULL;
  release_lines(run, w, 0);
  console_say(&run->console, ruling.message);
  if (ruling.action == RESTART_RANK)
    start(run, w);
  else if (ruling.action == END_OTHERS)
    run->alarm = clock_now() + SECONDS_TO_EXPLAIN;
}

static const char *who(const struct seat *seat) {
  if (seat->rank < 0)
    return text_format("the rank on %s", login_name(seat->home));
  return text_format("rank %d on %s", seat->rank, login_name(seat->home));
}

static void note_loss(struct run *run, struct worker *w) {
  const struct login *home = w->seat->home;
  if (run->outcome.stage != STAGE_ENDING)
    console_say(&run->console,
                text_format("rondo %s: lost %s, which was reached by %s\n%s", cli_command->name,
                            who(w->seat), login_path(home, login_name(run->remote->fleet.here)),
                            w->seat->slot == 0 ? login_explain(home) : ""));
  follow(run, w, outcome_note_loss(&run->outcome));
}

/* An agent that does not even report a SIGKILL is out of reach, and will end by itself. */
static void heed_alarm(struct run *run) {
  if (run->outcome.stage == STAGE_FAILING) {
    begin_ending(run, SIGTERM);
  } else if (!run->has_killed) {
    signal_all(run, SIGKILL);
    run->has_killed = true;
    run->alarm = clock_now() + SECONDS_TO_EXIT;
  } else {
    for (int i = 0; i < run->remote->ranks; i++)
      if (run->workers[i].is_running)
        note_loss(run, &run->workers[i]);
  }
}

/* Ranks that the others have finished without, and that would keep the job open for ever. */
static bool only_stopped_ranks_are_left(const struct run *run) {
  for (const struct worker *w = run->workers; w < run->workers + run->remote->ranks; w++)
    if (w->is_running && (w->stopped_at == 0 || clock_now() < w->stopped_at + SECONDS_TO_EXPLAIN))
      return false;
  return run->outcome.any_succeeded && run->outcome.running > 0;
}

static void suspend(struct run *run) {
  signal_all(run, SIGSTOP);
  raise(SIGSTOP);
  signal_all(run, SIGCONT);
}

static void pass_on(struct run *run, int number) {
  bool only_prepares = run->errand->answers;
  if (only_prepares && number != SIGTSTP) /* so that the job itself does not start */
    run->outcome.status = exit_status(W_EXITCODE(0, number));
  if (number == SIGTSTP)
    suspend(run);
  else if (number == SIGUSR1 || number == SIGUSR2)
    signal_all(run, number);
  else
    begin_ending(run, number);
}

/* ---- Input and output ---- */

static void take_output(struct run *run, struct worker *w, const struct frame *frame) {
  const struct errand *e = run->errand;
  if (frame->number != STDOUT_FILENO)
    console_add(&run->console, &w->streams[1], frame->bytes, frame->length);
  else if (e->answers)
    queue_add(&e->answers[w - run->workers], frame->bytes, frame->length);
  else if (e->show != SHOW_HERE || is_here(run, w->seat))
    console_add(&run->console, &w->streams[0], frame->bytes, frame->length);
}

static void take_frame(struct run *run, const struct login *from, const struct frame *frame) {
  for (struct worker *w = run->workers; w < run->workers + run->remote->ranks; w++) {
    if (w->seat->home != from || w->seat->slot != frame->slot || !w->is_running)
      continue;
    if (frame->kind == FRAME_OUTPUT)
      take_output(run, w, frame);
    else if (frame->kind == FRAME_WANTS_INPUT)
      run->reader = w->seat;
    else if (frame->kind == FRAME_STOPPED)
      w->stopped_at = frame->number ? clock_now() : 0;
    else if (frame->kind == FRAME_BYPASS && run->errand->bypasses)
      bypass_report_add(run->errand->bypasses, w->seat->rank, login_name(from), frame->number);
    else if (frame->kind == FRAME_ENDED)
      follow(run, w, outcome_note_end(&run->outcome, who(w->seat), frame->number));
  }
}

/* Reading a terminal from the background would stop the launcher. */
static bool may_read_input(const struct run *run) {
  pid_t front = run->reader ? tcgetpgrp(STDIN_FILENO) : 0;
  return run->reader && (front < 0 || front == getpgrp());
}

static void pass_input(struct run *run) {
  static char bytes[QUEUE_READ_SIZE];
  ssize_t length = read(STDIN_FILENO, bytes, sizeof bytes);
  if (length < 0 && errno == EAGAIN)
    return;
  channel_send(&run->reader->home->channel,
               (struct frame){FRAME_INPUT, run->reader->slot, 0, bytes, length < 0 ? 0 : length});
  run->reader = NULL;
}

/* Returns a signal that came, or 0. */
static int move_bytes(struct run *run, bool wants_frames) {
  struct pollfd fds[CONSOLE_FDS + 1];
  console_watch(&run->console, fds);
  fds[CONSOLE_FDS] = (struct pollfd){may_read_input(run) ? STDIN_FILENO : -1, POLLIN, 0};
  int number = fleet_wait(&run->remote->fleet, fds, CONSOLE_FDS + 1, wants_frames);
  console_serve(&run->console, fds);
  if (fds[CONSOLE_FDS].revents && run->reader)
    pass_input(run);
  return number;
}

static void step(struct run *run) {
  struct fleet *f = &run->remote->fleet;
  bool has_room = console_backlog(&run->console) < MOST_BACKLOG;
  int number = move_bytes(run, has_room);
  if (number)
    pass_on(run, number);
  struct frame frame;
  for (int i = 0; i < f->member_count; i++)
    while (login_take(f->members[i], &frame))
      take_frame(run, f->members[i], &frame);
  for (struct worker *w = run->workers; w < run->workers + run->remote->ranks; w++) {
    if (has_room)
      release_lines(run, w, SECONDS_TO_HOLD_A_LINE);
    else /* the rest of the line may only be waiting to be read */
      w->streams[0].held_since = w->streams[1].held_since = clock_now();
    if (w->is_running && login_is_over(w->seat->home))
      note_loss(run, w);
  }
  if (run->errand->bypasses)
    console_say(&run->console, bypass_report_news(run->errand->bypasses));
  if (run->console.outlets[0].error && run->outcome.stage == STAGE_RUNNING)
    begin_ending(run, SIGPIPE);
  if (run->outcome.policy.keep_going && only_stopped_ranks_are_left(run))
    signal_all(run, SIGKILL);
  if (clock_now() > run->alarm)
    heed_alarm(run);
}

/* Returns the job's status, unless its output is lost. */
static int finish_output(struct run *run) {
  while (console_backlog(&run->console) > 0) {
    int number = run->has_killed && clock_now() > run->alarm ? SIGKILL : move_bytes(run, false);
    if (number && number != SIGTSTP)
      return run->outcome.status ? run->outcome.status : exit_status(W_EXITCODE(0, number));
  }
  int error = run->console.outlets[0].error;
  if (error && error != EPIPE) {
    fprintf(stderr, "rondo %s: cannot write standard output: %s\n", cli_command->name,
            strerror(error));
    return EXIT_FAILED;
  }
  return run->outcome.status;
}

int remote_run(struct remote *r, const struct errand *errand) {
  struct run *run = lasting_alloc(1, sizeof *run);
  *run =
      (struct run){r, errand, .outcome = {errand->policy, .running = r->ranks}, .alarm = INFINITY};
  run->workers = lasting_alloc(r->ranks, sizeof *run->workers);
  for (int i = 0; i < r->ranks; i++) {
    struct worker *w = &run->workers[i];
    w->seat = &r->seats[i];
    w->streams[0] = (struct source){.fd = STDOUT_FILENO, .label = label(run, w->seat)};
    w->streams[1] = (struct source){.fd = STDERR_FILENO, .label = label(run, w->seat)};
    start(run, w);
  }
  while (run->outcome.running > 0)
    step(run);
  if (errand->bypasses)
    console_say(&run->console, bypass_report_end(errand->bypasses, run->outcome.status == 0));
  return finish_output(run);
}
