/* rondo checker: prints this machine's findings for a job. It is started as the job's ranks will
 * be, so its arguments and variables are theirs. */
#include "cli/cli.h"
#include "scan.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SECONDS_TO_SCAN 20
#define TEXT_OF(number) #number
#define TOO_SLOW(seconds) \
  "rondo launch: reading the program's files took more than " TEXT_OF(seconds) " s\n"

/* A disk or a file server may never answer. */
static void give_up(__attribute__((unused)) int number) {
  static const char message[] = TOO_SLOW(SECONDS_TO_SCAN);
  (void)!write(STDERR_FILENO, message, sizeof message - 1);
  _exit(EXIT_FAILED);
}

static int run(int argc, const char **argv) {
  const struct poptOption options[] = {POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 2, argc);
  const char *folder = words.items[0];
  signal(SIGALRM, give_up);
  alarm(SECONDS_TO_SCAN);
  struct findings findings = {0};
  if (chdir(folder) == 0) {
    setenv("PWD", folder, true);
    findings = scan_job(words.items + 1);
  } else {
    findings_add(&findings, finding_of_error(FOLDER_KEY, folder, errno));
  }
  alarm(0);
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
