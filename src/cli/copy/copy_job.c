#include "copy_job.h"

#include "cli/remote/job_variables.h"

#include <unistd.h>

/* A machine's first rank acts for it, and any others only pass bytes on. */
static bool sends(const struct copy_job *job, const struct rank_location *at) {
  return at->slot == 0 && at->login == job->from;
}

static bool receives(const struct copy_job *job, const struct rank_location *at) {
  return at->slot == 0 && (!job->to || at->login == job->to);
}

/* Runs a copier on those ranks' locations, and adds what each says to its machine's report. */
static int run_copiers(struct remote *r, struct remote_job job, struct rank_location *locations,
                       int count, struct copy_report *reports) {
  const struct rank_location *all = r->locations;
  job.show = SHOW_HERE;
  job.needs_time_to_end = true;
  job.answers = lasting_alloc(count, sizeof *job.answers);
  int status = remote_run_on(r, &job, locations, count);
  for (int machine = 0, i = 0; machine < r->ranks && i < count; machine++)
    if (all[machine].login == locations[i].login && all[machine].slot == locations[i].slot)
      report_read(&reports[machine], &job.answers[i++]);
  return status;
}

/* Finishes for the copiers that died or could not decide. Every machine takes part, since one that
 * shares a folder is not done until that folder's writer is. */
static void finish_copy(struct remote *r, struct copy_report *reports, enum decision decision) {
  struct texts folders = {0}, command = {0};
  for (int i = 0; i < r->ranks; i++)
    for (size_t f = 0; !reports[i].is_done && f < reports[i].staging.count; f++)
      texts_add_once(&folders, reports[i].staging.items[f]);
  struct rank_location *reachable = lasting_alloc(r->ranks, sizeof *reachable);
  int count = 0;
  for (int i = 0; i < r->ranks; i++) {
    if (!login_is_over(r->locations[i].login)) {
      reachable[count++] = r->locations[i];
      reports[i].is_done |= reports[i].staging.count == 0;
    }
  }
  if (folders.count == 0)
    return;
  TEXTS_ADD(&command, "rondo", "copier", decision == KEEP_COPY ? "--keep" : "--undo");
  texts_add_all(&command, folders.items);
  run_copiers(r, (struct remote_job){command.items, .policy.keep_going = true}, reachable, count,
              reports);
}

const struct copy_report *copy_job_report(const struct copy_job *job, const struct login *machine) {
  const struct rank_location *at = job->remote->locations;
  while (at->login != machine || at->slot > 0)
    at++;
  return &job->reports[at - job->remote->locations];
}

/* The names of the receiving machines that hold that, or NULL. */
static const char *list_holders(const struct copy_job *job, enum decision decision,
                                enum holding holding) {
  const struct remote *r = job->remote;
  struct texts names = {0};
  for (int i = 0; i < r->ranks; i++)
    if (receives(job, &r->locations[i]) &&
        report_holding(job->reports, r->ranks, i, decision) == holding)
      texts_add(&names, login_name(r->locations[i].login));
  return names.count > 0 ? texts_join(&names, ", ") : NULL;
}

static const char *find_cause(const struct copy_job *job) {
  const struct copy_report *roots = copy_job_report(job, job->from);
  if (roots->is_refused && job->from != job->remote->logins.here)
    return text_format("on %s, %s", login_name(job->from), roots->cause);
  const char *cause = roots->cause;
  for (int i = 0; i < job->remote->ranks && !cause; i++)
    cause = job->reports[i].cause;
  return cause ? cause : "a machine's part of the copy ended early";
}

/* Returns whether every receiving machine has the copy. */
static bool tell_outcome(const struct copy_job *job, enum decision decision) {
  const char *unknown = list_holders(job, decision, HOLDS_UNKNOWN);
  const char *known = list_holders(job, decision, decision == KEEP_COPY ? HOLDS_NEW : HOLDS_OLD);
  if (unknown)
    fprintf(stderr,
            "rondo %s: the copy failed as it was put in place: %s\n  With the %s files: %s\n  With "
            "the old files, the new, or some of each: %s\n  Run the same command again, once those "
            "machines can be reached and written to.\n",
            cli_command->name, find_cause(job), decision == KEEP_COPY ? "new" : "old",
            known ? known : "none", unknown);
  else if (decision == UNDO_COPY)
    fprintf(stderr, "rondo %s: nothing was replaced on any machine: %s\n", cli_command->name,
            find_cause(job));
  return !unknown && decision == KEEP_COPY;
}

static void tell_leftovers(const struct copy_job *job) {
  const char *lines = "";
  for (int i = 0; i < job->remote->ranks; i++) {
    const struct copy_report *report = &job->reports[i];
    const struct texts *folders = report->is_done ? &report->leftovers : &report->staging;
    for (size_t f = 0; f < folders->count; f++)
      if (texts_has(&report->staging, folders->items[f]))
        lines = text_format("%s  %s %s %s\n", lines, login_name(job->remote->locations[i].login),
                            report->is_done ? "has" : "may still have", folders->items[f]);
  }
  if (*lines)
    fprintf(
        stderr,
        "rondo %s: the next copy to that place resumes from these folders, and removes them:\n%s",
        cli_command->name, lines);
}

static const char *const *copier_command_line(const struct copy_job *job) {
  struct texts words = {0};
  TEXTS_ADD(&words, "rondo", "copier", job->destination, "--source", job->source);
  if (job->name)
    TEXTS_ADD(&words, "--name", job->name);
  if (job->follows_links)
    texts_add(&words, "--dereference");
  if (job->uses_gitignore)
    texts_add(&words, "--gitignore");
  if (job->spares)
    texts_add(&words, "--spare");
  if (job->shows_progress)
    texts_add(&words, isatty(STDERR_FILENO) && job->from == job->remote->logins.here
                          ? "--redraw"
                          : "--progress");
  return words.items;
}

/* Each job has a secret of its own, so that it believes no hello from the one before. */
static const struct texts *assign_roles(const struct copy_job *job) {
  const struct remote *r = job->remote;
  struct texts *variables = lasting_alloc(r->ranks, sizeof *variables);
  const char *secret = fresh_secret();
  for (int i = 0; i < r->ranks; i++) {
    const struct rank_location *at = &r->locations[i];
    TEXTS_ADD(&variables[i], secret, sends(job, at) ? COPIER_SENDS "=1" : COPIER_SENDS,
              receives(job, at) ? COPIER_RECEIVES "=1" : COPIER_RECEIVES);
  }
  return variables;
}

int copy_job_run(struct copy_job *job) {
  struct remote *r = job->remote;
  job->reports = lasting_alloc(r->ranks, sizeof *job->reports);
  int status = run_copiers(
      r, (struct remote_job){copier_command_line(job), .own_variables = assign_roles(job)},
      r->locations, r->ranks, job->reports);
  enum decision decision = report_decide(job->reports, r->ranks);
  finish_copy(r, job->reports, decision);
  bool is_copied = tell_outcome(job, decision);
  tell_leftovers(job);
  job->late_status = is_copied ? status : 0;
  if (is_copied)
    return 0;
  return copy_job_report(job, job->from)->is_refused ? EXIT_USAGE : MAX(status, EXIT_FAILED);
}
