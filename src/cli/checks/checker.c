/* rondo checker: prints this machine's findings for a job. It is started as the job's ranks will
 * be, so its arguments and variables are theirs. */
#include "cli/cli.h"
#include "cli/copy/job_files.h"
#include "cli/home.h"
#include "places.h"
#include "scan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_from_job(const struct job_files *j, const char *path) {
  struct file_info info;
  return file_lstat(path, &info) && job_files_have(j, path, &info);
}

/* A job may have written a link, or what that leads to. */
static void mark_files_from_jobs(struct findings *findings) {
  struct job_files j;
  if (job_files_open(&j, false))
    return;
  for (struct finding *f = findings->items; f < findings->items + findings->count; f++) {
    if (f->kind != FOUND_FILE && f->kind != FOUND_UNUSABLE)
      continue;
    const char *path = path_absolute(home_expand(f->path));
    f->is_from_job = is_from_job(&j, path_join(path_real(path_above(path)), basename(path))) ||
                     is_from_job(&j, path_real(path));
  }
}

static int run(int argc, const char **argv) {
  const struct poptOption options[] = {POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, argc);
  const char *folder = words.items[0];
  struct findings findings = {0};
  if (chdir(folder) == 0) {
    setenv("PWD", folder, true);
    findings = scan_job(words.items + 1);
    mark_files_from_jobs(&findings);
  } else {
    findings_add(&findings, finding_of_error(FOLDER_KEY, folder, errno));
  }
  findings_write(&findings, stdout);
  return 0;
}

const struct command checker_command = {
    .name = "checker",
    .summary = "What `rondo launch` runs on each machine, to compare a program's files",
    .usage = "FOLDER PROGRAM...",
    .example = "/home/ann/project python3 train.py",
    .runs_program = true,
    .is_internal = true,
    .run = run,
};
