/* rondo checker: prints this machine's findings for a job. It is started as the job's ranks will
 * be, so its arguments and variables are theirs. */
#include "cli/cli.h"
#include "scan.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static int run(int argc, const char **argv) {
  const struct poptOption options[] = {POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, argc);
  const char *folder = words.items[0];
  struct findings findings = {0};
  if (chdir(folder) == 0) {
    setenv("PWD", folder, true);
    findings = scan_job(words.items + 1);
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
