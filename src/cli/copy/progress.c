#include "progress.h"

#include "cli/cli.h"

#include <signal.h>

#define SECONDS_A_REDRAW 0.25
#define SECONDS_A_LINE 2.0
#define ERASE_LINE "\r\033[K"
#define FULL_BAR "===================="

enum { BAR_WIDTH = sizeof FULL_BAR - 1 };

static volatile sig_atomic_t interruption;

static struct progress_stage {
  enum progress_style style;
  const char *verb;
  uint64_t bytes, done;
  double began, shown_at;
  bool has_drawn;
} stage;

static void on_signal(int number) { interruption = number; }

/* The breaking of a lease sends SIGIO. */
void progress_catch_signals(void) {
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0}; *number; number++)
    sigaction(*number, &action, NULL);
  for (const int *number = (const int[]){SIGXFSZ, SIGPIPE, SIGIO, 0}; *number; number++)
    signal(*number, SIG_IGN);
}

problem progress_check(void) { return interruption ? "it was interrupted" : NULL; }

void progress_begin(enum progress_style style, const char *verb, uint64_t bytes) {
  double now = clock_now();
  stage = (struct progress_stage){style, verb, bytes, .began = now, .shown_at = now};
}

static void show(void) {
  bool redraws = stage.style == PROGRESS_ON_ONE_LINE;
  double now = clock_now(), done = (double)stage.done, all = (double)stage.bytes;
  if (now < stage.shown_at + (redraws ? SECONDS_A_REDRAW : SECONDS_A_LINE))
    return;
  double rate = done / (now - stage.began);
  char bar[sizeof ERASE_LINE + sizeof FULL_BAR + 3] = "";
  if (redraws)
    snprintf(bar, sizeof bar, ERASE_LINE "[%-*.*s] ", BAR_WIDTH, (int)(BAR_WIDTH * done / all),
             FULL_BAR);
  fprintf(stderr, "%s%3.0f%% of %s %s, %s, %.0f s left%s", bar, 100 * done / all,
          cli_size(all).text, stage.verb, cli_rate(rate).text, (all - done) / rate,
          redraws ? "" : "\n");
  stage.shown_at = now;
  stage.has_drawn = redraws;
}

problem progress_add(uint64_t bytes) {
  stage.done += bytes;
  if (stage.style != PROGRESS_HIDDEN && bytes > 0 && stage.done <= stage.bytes)
    show();
  return progress_check();
}

void progress_end(void) {
  if (stage.has_drawn)
    fputs(ERASE_LINE, stderr);
  stage = (struct progress_stage){0};
}
