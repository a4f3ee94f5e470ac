#include "sync.h"

#include "cli/home.h"
#include "copy_job.h"
#include "notices.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *sync_refusal(void) {
  char real[PATH_MAX], home[PATH_MAX];
  if (!realpath(".", real))
    cli_exit(EXIT_USAGE, "cannot read %s: %m", working_folder());
  if (!strcmp(real, "/"))
    return "is the root of the file system";
  if (!home_folder() || !realpath(home_folder(), home) || !path_is_within(home, real))
    return NULL;
  return strcmp(home, real) ? "holds your home" : "is your home";
}

static void tell_what_was_sent(const struct copy_job *job) {
  const char *text = copy_job_report(job, job->from)->summary;
  json_t *figures = text ? json_loads(text, 0, NULL) : NULL;
  double sent = json_number_value(json_object_get(figures, "sent_bytes"));
  if (sent > 0)
    fprintf(stderr, "rondo %s: sent %s of changes in %s\n", cli_command->name, cli_size(sent).text,
            job->destination);
  json_decref(figures);
}

int sync_working_folder(struct remote *r, const struct remote_options *options) {
  if (!login_set_find(&r->logins, r->logins.here)) {
    fprintf(stderr,
            "rondo %s: --sync copies from this machine, which is not in the cluster file; launch "
            "from one that is\n",
            cli_command->name);
    return EXIT_USAGE;
  }
  if (r->logins.member_count == 1)
    return 0;
  struct copy_job job = {
      .remote = r,
      .from = r->logins.here,
      .source = working_folder(),
      .destination = home_abbreviate(working_folder()),
      .uses_gitignore = true,
      .spares = true,
      .shows_progress = isatty(STDERR_FILENO),
  };
  int status = copy_job_run(&job);
  if (status != 0)
    return status;
  tell_what_was_sent(&job);
  const char *cp = remote_command_line(program_invocation_name, "cp", options);
  fputs(notice_of_spared(r, job.reports, cp), stderr);
  return job.late_status;
}
