/* Runs one command on all the ranks' locations, from the start of its ranks to their end. It shows
 * their output, feeds rank 0, passes signals on, and treats a failure as `rondo run` does. */
#include "cli/console/console.h"
#include "cli/local/peer_loss.h"
#include "job_report.h"
#include "remote.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  SECONDS_TO_REPORT_KILL = 3,
  SECONDS_OF_SILENCE_AT_END =
      10, /* of a job that has failed, which is enough to find another way */
};

struct remote_process {
  const struct rank_location *location;
  struct machine_contact *machine;
  enum { PROCESS_RUNNING, PROCESS_ABSENT, PROCESS_ENDED } state; /* absent with its machine */
  int agents_lost; /* by its machine, when it started */
  bool is_stopped;
  struct rank_output streams[2];
  struct ended_rank *last;
};

struct job_state {
  struct remote *remote;
  const struct remote_job *job;
  struct remote_process *processes, *end; /* by location */
  struct ended_rank *ends;                /* likewise */
  struct outcome outcome;
  int interrupted_status;
  bool is_suspending;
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
  if (run->job->policy.is_for_user)
    add_string(q, peer_loss_variable(login_agent_name(location->login), location->slot));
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
  if (e->policy.is_for_user)
    flags |= START_IS_FOR_USER;
  if (e->binds)
    flags |= location->slots << START_FLAG_BITS;
  channel_send(&location->login->channel,
               (struct agent_frame){
                   FRAME_GRACE, .number = (int)MIN(INT32_MAX, ceil(outcome_grace(&run->outcome)))});
  const char *cluster = run->remote->logins.cluster_file;
  if (cluster)
    channel_send(&location->login->channel,
                 (struct agent_frame){FRAME_CLUSTER, .bytes = cluster, .length = strlen(cluster)});
  channel_send(&location->login->channel,
               (struct agent_frame){FRAME_START, location->slot, flags, queue_front(&request),
                                    queue_length(&request)});
  queue_free(&request);
  last_words_free(&w->last->words);
  w->state = PROCESS_RUNNING;
  w->agents_lost = w->machine->agents_lost;
  w->is_stopped = false;
}

static const char *label(const struct job_state *run, const struct rank_location *location) {
  if (run->job->show == SHOW_BARE || (run->job->show == SHOW_HERE && is_here(run, location)))
    return "";
  if (location->rank < 0 || run->job->show == SHOW_HERE)
    return text_format("[%s] ", login_name(location->login));
  return text_format("[%d] ", location->rank);
}

/* ---- Output ---- */

static void show_errors(struct job_state *run, struct remote_process *w) {
  struct byte_queue *errors = &w->last->words.errors;
  console_add(&run->console, &w->streams[1], queue_front(errors), queue_length(errors));
  queue_keep_last(errors, 0);
}

static bool holds_errors(const struct job_state *run, const struct remote_process *w) {
  return run->job->folds_errors && !run->outcome.interruption &&
         last_words_are_held(&w->last->words);
}

static void take_output(struct job_state *run, struct remote_process *w,
                        const struct agent_frame *frame) {
  const struct remote_job *e = run->job;
  if (frame->number != STDOUT_FILENO) {
    last_words_add_errors(&w->last->words, frame->bytes, frame->length);
    if (!holds_errors(run, w))
      show_errors(run, w);
  } else if (e->answers) {
    queue_add(&e->answers[w - run->processes], frame->bytes, frame->length);
  } else if (e->show != SHOW_HERE || is_here(run, w->location)) {
    last_words_add_output(&w->last->words, frame->bytes, frame->length);
    console_add(&run->console, &w->streams[0], frame->bytes, frame->length);
  }
}

static void end_output(struct job_state *run, struct remote_process *w, bool shows_errors) {
  if (shows_errors)
    show_errors(run, w);
  console_end(&run->console, &w->streams[0]);
  console_end(&run->console, &w->streams[1]);
}

/* ---- Ends ---- */

static const char *who(const struct rank_location *location) {
  if (location->rank < 0)
    return text_format("the rank on %s", login_name(location->login));
  return text_format("rank %d on %s", location->rank, login_name(location->login));
}

static void note_end(struct job_state *run, struct remote_process *w, struct rank_end end) {
  end.index = (int)(w - run->processes);
  end.who = who(w->location);
  w->last->end = end;
  if (run->reader == w->location)
    run->reader = NULL;
  end_output(run, w, !holds_errors(run, w) || !end.peer_loss);
  struct reaction reaction = outcome_note_end(&run->outcome, end);
  console_say(&run->console, reaction.message);
  w->state = reaction.restarts_rank ? PROCESS_ABSENT : PROCESS_ENDED;
  if (reaction.restarts_rank && !end.is_lost)
    start(run, w);
}

static void note_exit(struct job_state *run, struct remote_process *w, int wait_status) {
  struct rank_end end = {.wait_status = wait_status};
  last_words_explain(&w->last->words, &end);
  note_end(run, w, end);
}

/* An agent that does not even report a SIGKILL is out of reach, and will end by itself. */
static bool is_past_hope(const struct job_state *run) {
  return run->outcome.stage == STAGE_KILLED &&
         clock_now() > run->outcome.stage_began + SECONDS_TO_REPORT_KILL;
}

static void follow_machine(struct job_state *run, struct remote_process *w) {
  const struct machine_contact *m = w->machine;
  bool is_lost = m->reach == MACHINE_LOST || m->agents_lost != w->agents_lost;
  if (w->state == PROCESS_RUNNING && (is_lost || is_past_hope(run)))
    note_end(run, w,
             (struct rank_end){.is_lost = true, .at = is_lost ? m->last_word_at : clock_now()});
  if (w->state != PROCESS_ABSENT || m->reach != MACHINE_REACHED)
    return;
  struct reaction reaction = outcome_note_return(&run->outcome, who(w->location));
  console_say(&run->console, reaction.message);
  if (reaction.restarts_rank)
    start(run, w);
}

/* ---- Signals ---- */

static void signal_all(struct job_state *run, int number) {
  const struct login_set *set = &run->remote->logins;
  for (int i = 0; number && i < set->member_count; i++)
    channel_send(&set->members[i]->channel,
                 (struct agent_frame){.kind = FRAME_SIGNAL, .number = number});
}

/* An agent that had not heard of the pause would take the launcher's silence for its death. */
static void suspend_once_all_know(struct job_state *run) {
  for (const struct remote_process *w = run->processes; w < run->end; w++)
    if (w->machine->reach != MACHINE_LOST &&
        queue_length(&w->location->login->channel.outgoing) > 0)
      return;
  double began = clock_now();
  raise(SIGSTOP);
  run->is_suspending = false;
  outcome_note_pause(&run->outcome, clock_now() - began);
  signal_all(run, SIGCONT);
}

static void pass_on(struct job_state *run, int number) {
  if (number == SIGTSTP) {
    run->is_suspending = true;
    signal_all(run, SIGSTOP);
    return;
  }
  if (run->is_suspending)
    signal_all(run, SIGCONT);
  run->is_suspending = false;
  signal_all(run, outcome_note_signal(&run->outcome, number));
  bool only_prepares = run->job->answers;
  if (only_prepares) /* so that the job itself does not start */
    run->interrupted_status = exit_status(W_EXITCODE(0, number));
}

/* ---- The loop ---- */

static void take_frame(struct job_state *run, const struct login *from,
                       const struct agent_frame *frame) {
  for (struct remote_process *w = run->processes; w < run->end; w++) {
    if (w->location->login != from || w->location->slot != frame->slot ||
        w->state != PROCESS_RUNNING)
      continue;
    if (frame->kind == FRAME_OUTPUT)
      take_output(run, w, frame);
    else if (frame->kind == FRAME_WANTS_INPUT)
      run->reader = w->location;
    else if (frame->kind == FRAME_STOPPED)
      w->is_stopped = frame->number;
    else if (frame->kind == FRAME_BYPASS && run->job->bypasses)
      bypass_report_add(run->job->bypasses, w->location->rank, login_name(from), frame->number);
    else if (frame->kind == FRAME_PEER_LOSS)
      last_words_note_peer_loss(&w->last->words, frame->number);
    else if (frame->kind == FRAME_ENDED)
      note_exit(run, w, frame->number);
  }
}

static void take_frames(struct job_state *run, struct login *from) {
  for (struct agent_frame frame; login_take(from, &frame);)
    take_frame(run, from, &frame);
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
static int move_bytes(struct job_state *run, bool has_room) {
  struct pollfd fds[CONSOLE_FDS + 1];
  console_watch(&run->console, fds);
  fds[CONSOLE_FDS] = (struct pollfd){may_read_input(run) ? STDIN_FILENO : -1, POLLIN, 0};
  int number = login_set_wait(&run->remote->logins, fds, CONSOLE_FDS + 1, has_room);
  console_serve(&run->console, fds);
  if (fds[CONSOLE_FDS].revents && run->reader)
    pass_input(run);
  return number;
}

/* A terminal that has gone is left to SIGHUP, which gives the ranks their time. */
static int output_error(struct job_state *run) {
  return console_is_terminal(&run->console, STDOUT_FILENO) ? 0 : run->console.streams[0].error;
}

static void step(struct job_state *run) {
  struct login_set *set = &run->remote->logins;
  struct outcome *o = &run->outcome;
  int number = move_bytes(run, console_has_room(&run->console));
  if (number)
    pass_on(run, number);
  take_frames(run, set->here);
  for (int i = 0; i < set->member_count; i++)
    take_frames(run, set->members[i]);
  console_say(&run->console,
              relogin_step(&run->remote->relogin, outcome_has_culprit(o) ? SECONDS_OF_SILENCE_AT_END
                                                                         : SECONDS_OF_SILENCE));
  bool are_all_stopped = true;
  for (struct remote_process *w = run->processes; w < run->end; w++) {
    follow_machine(run, w);
    if (w->state == PROCESS_RUNNING && !holds_errors(run, w))
      show_errors(run, w);
    are_all_stopped &= w->state != PROCESS_RUNNING || w->is_stopped;
  }
  if (run->job->bypasses)
    console_say(&run->console, bypass_report_news(run->job->bypasses));
  if (output_error(run) && o->stage == STAGE_RUNNING)
    signal_all(run, outcome_note_signal(o, SIGPIPE));
  if (run->is_suspending)
    suspend_once_all_know(run);
  struct reaction reaction = outcome_tick(o, are_all_stopped && !run->is_suspending);
  signal_all(run, reaction.signal);
  console_say(&run->console, reaction.message);
  console_tick(&run->console);
}

static void report(struct job_state *run) {
  const struct outcome *o = &run->outcome;
  for (struct remote_process *w = run->processes; w < run->end; w++)
    end_output(run, w, !run->job->folds_errors || !job_report_folds(o, w->last));
  if (run->job->bypasses)
    console_say(&run->console, bypass_report_end(run->job->bypasses, o->status == 0));
  if (outcome_has_culprit(o) && outcome_is_news(o, &o->culprit))
    console_say(&run->console,
                job_report(o, run->ends, run->remote->ranks, run->job->folds_errors));
  for (struct remote_process *w = run->processes; w < run->end; w++)
    last_words_free(&w->last->words);
}

/* Returns the job's status, unless its output is lost. */
static int finish_output(struct job_state *run) {
  int status = run->interrupted_status ? run->interrupted_status : run->outcome.status;
  while (console_backlog(&run->console) > 0) {
    int number = move_bytes(run, false);
    if (!number && run->outcome.interruption &&
        clock_now() > outcome_grace_ends(&run->outcome) + SECONDS_TO_REPORT_KILL)
      number = SIGKILL;
    if (number && number != SIGTSTP)
      return status ? status : exit_status(W_EXITCODE(0, number));
  }
  int error = output_error(run);
  if (error && error != EPIPE) {
    fprintf(stderr, "rondo %s: cannot write standard output: %s\n", cli_command->name,
            strerror(error));
    return EXIT_FAILED;
  }
  return status;
}

static void open_process(struct job_state *run, int index) {
  struct remote *r = run->remote;
  struct remote_process *w = &run->processes[index];
  w->location = &r->locations[index];
  w->machine = relogin_contact(&r->relogin, &r->logins, w->location->login);
  w->last = &run->ends[index];
  w->last->rank = w->location->rank;
  for (int i = 0; i < CONSOLE_FDS; i++) {
    int fd = STDOUT_FILENO + i;
    bool is_raw = run->job->show == SHOW_HERE ||
                  (run->job->show == SHOW_BARE && !console_is_terminal(&run->console, fd));
    w->streams[i] = (struct rank_output){fd, label(run, w->location), .is_raw = is_raw};
    console_join(&run->console, &w->streams[i]);
  }
}

int remote_run(struct remote *r, const struct remote_job *job) {
  struct job_state *run = lasting_alloc(1, sizeof *run);
  *run = (struct job_state){r, job, .outcome = {job->policy, r->ranks, .running = r->ranks}};
  run->processes = lasting_alloc(r->ranks, sizeof *run->processes);
  run->end = run->processes + r->ranks;
  run->ends = lasting_alloc(r->ranks, sizeof *run->ends);
  console_open(&run->console);
  for (int i = 0; i < r->ranks; i++) {
    open_process(run, i);
    start(run, &run->processes[i]);
  }
  while (run->outcome.running > 0)
    step(run);
  report(run);
  return finish_output(run);
}

int remote_run_on(struct remote *r, const struct remote_job *job, struct rank_location *locations,
                  int count) {
  struct rank_location *all = r->locations;
  int ranks = r->ranks;
  r->locations = locations;
  r->ranks = count;
  int status = remote_run(r, job);
  r->locations = all;
  r->ranks = ranks;
  return status;
}
