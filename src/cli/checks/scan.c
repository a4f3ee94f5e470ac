#include "scan.h"

#include "cli/cli.h"
#include "cli/home.h"

#include <signal.h>
#include <unistd.h>

/* The limit is below SECONDS_OF_SILENCE, since a launcher that scans sends no heartbeats. */
enum { SECONDS_TO_SCAN = 20 };

/* A disk or a file server may never answer. */
static void give_up(__attribute__((unused)) int number) {
  static const char message[] = "rondo launch: reading the program's files takes too long\n";
  (void)!write(STDERR_FILENO, message, sizeof message - 1);
  _exit(EXIT_FAILED);
}

struct findings scan_job(const char *const *command) {
  signal(SIGALRM, give_up);
  alarm(SECONDS_TO_SCAN);
  struct findings findings = {0};
  struct scan_scope s = {.findings = &findings, .key = "", .folder = "."};
  findings_add(&findings, (struct finding){FOLDER_KEY, FOUND_FOLDER,
                                           home_abbreviate(working_folder()), .identity = ""});
  scope_set(&s, "PWD", working_folder());
  scan_command(s, command);
  alarm(0);
  return findings;
}
