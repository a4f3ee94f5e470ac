/* Runs one command on all the ranks' locations, from the start of its ranks to their end. It shows
 * their output, feeds rank 0, passes signals on, and treats a failure as `rondo run` does. */
#include "console.h"
#include "login_failure.h"
#include "remote.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_BACKLOG = 1 << 20 };

#define SECONDS_TO_HOLD_A_LINE 0.2

struct remote_process {
  const struct rank_location *location;
  bool is_running, is_stopped;
  struct rank_output streams[2];
};

struct job_state {
  struct remote *remote;
  const struct remote_job *job;
  struct remote_process *processes; /* by location */
  struct outcome outcome;
  double give_up_at; /* once the ranks have been sent SIGKILL; until then INFINITY */
  struct console console;
  const struct rank_location *reader; /* that has asked for input; or NULL */
};

static bool is_here(const struct job_state *run, const struct rank_location *location) {
  return location->login == run->remote->logins.here;
}

static void add_string(struct byte_queue *q, const char *text) {
  queue_add(q, text, strlen(text) + 1);
}

static void add_strings(struct byte_queue *q, const char *const *texts) {
  for (; texts && *texts; texts++)
    add_string(q, *texts);
}

static void add_own_variables(struct byte_queue *q, const struct job_state *run,
                              const struct rank_location *location) {
  if (location->slots > 1) {
    add_string(q, text_format("RONDO_LOCAL_RANK=%d", location->slot));
    add_string(q, text_format("RONDO_LOCAL_SIZE=%d", location->slots));
  }
  if (run->job->own_variables)
    add_strings(q, run->job->own_variables[location - run->remote->locations].items);
  struct rank_numbers numbers = {location->rank,
                                 run->remote->ranks,
                                 location->slot,
                                 location->slots,
                                 location->machine,
                                 run->remote->machines,
                                 run->outcome.restarts_used};
  add_strings(q, rank_variables(&numbers, run->job->torchrun).items);
}

static void start(struct job_state *run, struct remote_process *w) {
  const struct remote_job *e = run->job;
  const struct rank_location *location = w->location;
  struct byte_queue request = {0};
  add_string(&request, e->folder ? e->folder : "");
  add_strings(&request, run->remote->variables.items);
  add_own_variables(&request, run, location);
  add_string(&request, "");
  add_strings(&request, e->command_here && is_here(run, location) ? e->command_here : e->command);
  int flags = e->passes_input && location->rank == 0 ? START_TAKES_INPUT : 0;
  if (e->needs_time_to_end)
    flags |= START_NEEDS_TIME_TO_END;
  if (e->bypasses)
    flags |= START_IS_WATCHED;
  if (e->binds)
    flags |= location->slots << START_FLAG_BITS;
  channel_send(&location->login->channel,
               (struct agent_frame){FRAME_START, location->slot, flags, queue_front(&request),
                                    queue_length(&request)});
  queue_free(&request);
  w->is_running = true;
  w->is_stopped = false;
}

static const char *label(const struct job_state *run, const struct rank_location *location) {
  if (run->job->show == SHOW_BARE || (run->job->show == SHOW_HERE && is_here(run, location)))
    return "";
  if (location->rank < 0 || run->job->show == SHOW_HERE)
    return text_format("[%s] ", login_name(location->login));
  return text_format("[%d] ", location->rank);
}

/* ---- Ends ---- */

static void signal_all(struct job_state *run, int number) {
  const struct login_set *set = &run->remote->logins;
  for (int i = 0; i < set->member_count; i++)
    channel_send(&set->members[i]->channel,
                 (struct agent_frame){.kind = FRAME_SIGNAL, .number = number});
}

static void signal_and_note(struct job_state *run, int number) {
  signal_all(run, number);
  outcome_note_signal(&run->outcome, number);
}

/* An agent that does not even report a SIGKILL is out of reach, and will end by itself. */
static void send_next_signal(struct job_state *run, bool are_all_stopped) {
  int number = outcome_next_signal(&run->outcome, are_all_stopped);
  if (number)
    signal_all(run, number);
  if (number == SIGKILL && run->outcome.stage == STAGE_ENDING)
    run->give_up_at = clock_now() + SECONDS_TO_EXIT;
}

static void release_lines(struct job_state *run, struct remote_process *w, double seconds) {
  console_release(&run->console, &w->streams[0], seconds);
  console_release(&run->console, &w->streams[1], seconds);
}

static void follow(struct job_state *run, struct remote_process *w, struct reaction reaction) {
  w->is_running = false;
  if (run->reader == w->location)
    run->reader = NULL;
  release_lines(run, w, 0);
  console_say(&run->console, reaction.message);
  if (reaction.restarts_rank)
    start(run, w);
}

static const char *who(const struct rank_location *location) {
  if (location->rank < 0)
    return text_format("the rank on %s", login_name(location->login));
  return text_format("rank %d on %s", location->rank, login_name(location->login));
}

static void note_loss(struct job_state *run, struct remote_process *w) {
  const struct login *login = w->location->login;
  if (run->outcome.stage != STAGE_ENDING)
    console_say(&run->console, text_format("rondo %s: lost %s, which was reached by %s\n%s",
                                           cli_command->name, who(w->location),
                                           login_path(login, login_name(run->remote->logins.here)),
                                           w->location->slot == 0 ? login_explain(login) : ""));
  outcome_note_loss(&run->outcome);
  follow(run, w, (struct reaction){false, ""});
}

static void suspend(struct job_state *run) {
  signal_all(run, SIGSTOP);
  raise(SIGSTOP);
  signal_all(run, SIGCONT);
}

static void pass_on(struct job_state *run, int number) {
  bool only_prepares = run->job->answers;
  if (only_prepares && number != SIGTSTP) /* so that the job itself does not start */
    run->outcome.status = exit_status(W_EXITCODE(0, number));
  if (number == SIGTSTP)
    suspend(run);
  else
    signal_and_note(run, number);
}

/* ---- Input and output ---- */

static void take_output(struct job_state *run, struct remote_process *w,
                        const struct agent_frame *frame) {
  const struct remote_job *e = run->job;
  if (frame->number != STDOUT_FILENO)
    console_add(&run->console, &w->streams[1], frame->bytes, frame->length);
  else if (e->answers)
    queue_add(&e->answers[w - run->processes], frame->bytes, frame->length);
  else if (e->show != SHOW_HERE || is_here(run, w->location))
    console_add(&run->console, &w->streams[0], frame->bytes, frame->length);
}

static void take_frame(struct job_state *run, const struct login *from,
                       const struct agent_frame *frame) {
  for (struct remote_process *w = run->processes; w < run->processes + run->remote->ranks; w++) {
    if (w->location->login != from || w->location->slot != frame->slot || !w->is_running)
      continue;
    if (frame->kind == FRAME_OUTPUT)
      take_output(run, w, frame);
    else if (frame->kind == FRAME_WANTS_INPUT)
      run->reader = w->location;
    else if (frame->kind == FRAME_STOPPED)
      w->is_stopped = frame->number;
    else if (frame->kind == FRAME_BYPASS && run->job->bypasses)
      bypass_report_add(run->job->bypasses, w->location->rank, login_name(from), frame->number);
    else if (frame->kind == FRAME_ENDED)
      follow(run, w, outcome_note_end(&run->outcome, who(w->location), frame->number));
  }
}

/* Reading a terminal from the background would stop the launcher. */
static bool may_read_input(const struct job_state *run) {
  pid_t front = run->reader ? tcgetpgrp(STDIN_FILENO) : 0;
  return run->reader && (front < 0 || front == getpgrp());
}

static void pass_input(struct job_state *run) {
  static char bytes[QUEUE_READ_SIZE];
  ssize_t length = read(STDIN_FILENO, bytes, sizeof bytes);
  if (length < 0 && errno == EAGAIN)
    return;
  channel_send(&run->reader->login->channel, (struct agent_frame){FRAME_INPUT, run->reader->slot, 0,
                                                                  bytes, length < 0 ? 0 : length});
  run->reader = NULL;
}

/* Returns a signal that came, or 0. */
static int move_bytes(struct job_state *run, bool wants_frames) {
  struct pollfd fds[CONSOLE_FDS + 1];
  console_watch(&run->console, fds);
  fds[CONSOLE_FDS] = (struct pollfd){may_read_input(run) ? STDIN_FILENO : -1, POLLIN, 0};
  int number = login_set_wait(&run->remote->logins, fds, CONSOLE_FDS + 1, wants_frames);
  console_serve(&run->console, fds);
  if (fds[CONSOLE_FDS].revents && run->reader)
    pass_input(run);
  return number;
}

static void step(struct job_state *run) {
  struct login_set *set = &run->remote->logins;
  bool has_room = console_backlog(&run->console) < MOST_BACKLOG;
  int number = move_bytes(run, has_room);
  if (number)
    pass_on(run, number);
  struct agent_frame frame;
  for (int i = 0; i < set->member_count; i++)
    while (login_take(set->members[i], &frame))
      take_frame(run, set->members[i], &frame);
  bool are_all_stopped = true;
  for (struct remote_process *w = run->processes; w < run->processes + run->remote->ranks; w++) {
    if (has_room)
      release_lines(run, w, SECONDS_TO_HOLD_A_LINE);
    else /* the rest of the line may only be waiting to be read */
      w->streams[0].held_since = w->streams[1].held_since = clock_now();
    if (w->is_running && (login_is_over(w->location->login) || clock_now() > run->give_up_at))
      note_loss(run, w);
    are_all_stopped &= !w->is_running || w->is_stopped;
  }
  if (run->job->bypasses)
    console_say(&run->console, bypass_report_news(run->job->bypasses));
  if (run->console.streams[0].error && run->outcome.stage == STAGE_RUNNING)
    signal_and_note(run, SIGPIPE);
  send_next_signal(run, are_all_stopped);
}

/* Returns the job's status, unless its output is lost. */
static int finish_output(struct job_state *run) {
  while (console_backlog(&run->console) > 0) {
    int number = clock_now() > run->give_up_at ? SIGKILL : move_bytes(run, false);
    if (number && number != SIGTSTP)
      return run->outcome.status ? run->outcome.status : exit_status(W_EXITCODE(0, number));
  }
  int error = run->console.streams[0].error;
  if (error && error != EPIPE) {
    fprintf(stderr, "rondo %s: cannot write standard output: %s\n", cli_command->name,
            strerror(error));
    return EXIT_FAILED;
  }
  return run->outcome.status;
}

int remote_run(struct remote *r, const struct remote_job *job) {
  struct job_state *run = lasting_alloc(1, sizeof *run);
  *run = (struct job_state){r, job, .outcome = {job->policy, .running = r->ranks, .due = INFINITY},
                            .give_up_at = INFINITY};
  run->processes = lasting_alloc(r->ranks, sizeof *run->processes);
  for (int i = 0; i < r->ranks; i++) {
    struct remote_process *w = &run->processes[i];
    w->location = &r->locations[i];
    w->streams[0] = (struct rank_output){.fd = STDOUT_FILENO, .label = label(run, w->location)};
    w->streams[1] = (struct rank_output){.fd = STDERR_FILENO, .label = label(run, w->location)};
    start(run, w);
  }
  while (run->outcome.running > 0)
    step(run);
  if (job->bypasses)
    console_say(&run->console, bypass_report_end(job->bypasses, run->outcome.status == 0));
  return finish_output(run);
}
