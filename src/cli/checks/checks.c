#include "checks.h"

#include "advice.h"
#include "cli/home.h"
#include "scan.h"

#include <string.h>

struct surveyed_machines {
  int count;
  struct rank_location *locations; /* the first on each */
  struct findings *findings;
};

static struct surveyed_machines list_machines(const struct remote *r) {
  struct surveyed_machines m = {.locations = lasting_alloc(r->ranks, sizeof *m.locations),
                                .findings = lasting_alloc(r->ranks, sizeof *m.findings)};
  for (int i = 0; i < r->ranks; i++)
    if (r->locations[i].slot == 0)
      m.locations[m.count++] = r->locations[i];
  return m;
}

static void run_checkers(struct remote *r, struct surveyed_machines *m,
                         const char *const *command) {
  struct texts words = {0}, *variables = lasting_alloc(m->count, sizeof *variables);
  TEXTS_ADD(&words, "rondo", "checker", "--", working_folder());
  texts_add_all(&words, command);
  for (int i = 0; i < m->count; i++)
    texts_add(&variables[i], "LD_PRELOAD"); /* which would run the user's code */
  struct byte_queue *answers = lasting_alloc(m->count, sizeof *answers);
  struct remote_job job = {words.items, .show = SHOW_HERE, .answers = answers,
                           .own_variables = variables};
  int status = remote_run_on(r, &job, m->locations, m->count);
  if (status != 0) {
    login_set_close(&r->logins);
    cli_exit(status, "the program could not be checked, so it was not started; see --no-check");
  }
  for (int i = 0; i < m->count; i++)
    m->findings[i] = findings_read(&answers[i], login_name(m->locations[i].login));
}

/* For a launcher outside the job. Its files are the ones that the user edits, but it need not have
 * all of them, nor an interpreter. Rank 0's machine is the reference for the rest. */
static struct findings mixed_reference(const struct findings *first, const char *name,
                                       const char *const *command) {
  struct findings own = scan_job(command), reference = {0};
  for (struct finding *f = own.items; f < own.items + own.count; f++) {
    f->machine = name;
    if (f->kind == FOUND_FOLDER || f->kind == FOUND_FILE || f->kind == FOUND_CONFIGURATION)
      findings_add(&reference, *f);
  }
  for (const struct finding *f = first->items; f < first->items + first->count; f++)
    if (!findings_get(&reference, f->key))
      findings_add(&reference, *f);
  return reference;
}

void check_program(struct remote *r, const struct remote_options *options,
                   const char *const *command) {
  const struct login *here = login_set_find(&r->logins, r->logins.here);
  struct surveyed_machines m = list_machines(r);
  bool is_compared_already = !strcmp(command[0], "rondo"); /* by the logins */
  if ((here && m.count == 1) || is_compared_already)
    return;
  run_checkers(r, &m, command);

  struct findings reference = {0};
  for (int i = 0; i < m.count; i++)
    if (m.locations[i].login == here)
      reference = m.findings[i];
  if (!here)
    reference = mixed_reference(&m.findings[0], login_name(r->logins.here), command);
  struct differences differences = {0};
  for (int i = 0; i < m.count; i++)
    differences_add(&differences, &reference, &m.findings[i]);

  for (size_t i = 0; i < differences.warnings.count; i++)
    fprintf(stderr, "rondo launch: %s\n", difference_text(&differences.warnings.items[i]));
  if (findings_are_full(&reference))
    fputs("rondo launch: the program is too large to check whole, so some of its files may differ "
          "between the machines\n",
          stderr);
  if (differences.errors.count > 0)
    login_set_fail(&r->logins, advise_on_differences(&differences, here ? options : NULL));
}
