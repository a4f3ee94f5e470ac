/* rondo copier: one rank of `rondo cp`. The rank with --source is the root.
 *
 *   1. The root measures the source, and every rank makes sure that it has room.
 *   2. All ranks go through the entries together. Each writes them to its staging folder.
 *   3. Each flushes its disk, and compares its checksum with the root's.
 *   4. Only when all have done that does any of them move its copy into place.
 *
 * A rank that meets a problem before step 4 aborts the job, and then every rank removes its staging
 * folder and leaves the destination as it was. */
#include "cli/cli.h"
#include "cli/remote/text.h"
#include "conveyor.h"
#include "source.h"
#include "staging.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define SECONDS_A_REDRAW 0.25
#define SECONDS_A_LINE 2.0

struct copier {
  const char *source_path, *destination;
  int follows_links, json, on_terminal;

  rondo_comm *comm;
  int root;
  bool writes; /* unless the destination is the source itself */
  struct totals totals;
  struct source_tree source;
  struct conveyor conveyor;
  struct staging staging;

  double began, next_progress;
  bool has_drawn;
};

static volatile sig_atomic_t interruption;

static void on_signal(int number) { interruption = number; }
static int is_interrupted(__attribute__((unused)) void *context) { return interruption; }

static void erase_progress(struct copier *c) {
  if (c->has_drawn)
    fputs("\r\033[K", stderr);
  c->has_drawn = false;
}

/* The rank that met the problem says so, and the root says what came of it. */
__attribute__((noreturn)) static void give_up(struct copier *c, problem own) {
  const char *cause = text_format("%s", own ? own : rondo_last_error());
  if (own)
    rondo_abort(c->comm, own);
  staging_discard(&c->staging);
  erase_progress(c);
  if (c->source_path)
    fprintf(stderr, "rondo cp: nothing was replaced on any machine: %s\n",
            interruption ? "interrupted" : cause);
  else if (own && !interruption)
    fprintf(stderr, "rondo cp: %s\n", own);
  _exit(interruption ? 128 + interruption : EXIT_FAILED);
}

static void check(struct copier *c, problem why) {
  if (why || interruption)
    give_up(c, why ? why : "it was interrupted");
}

static void check_call(struct copier *c, rondo_status status) {
  if (status != RONDO_OK)
    give_up(c, NULL);
}

static void show_progress(struct copier *c) {
  double now = cli_now();
  if (!c->source_path || c->json || now < c->next_progress)
    return;
  c->next_progress = now + (c->on_terminal ? SECONDS_A_REDRAW : SECONDS_A_LINE);
  /* What fills the buffers has not left yet. */
  double ahead = (double)(CONVEYOR_BUFFERS * c->conveyor.chunk_bytes);
  double sent = MAX(0, (double)c->conveyor.position - ahead), all = (double)c->conveyor.length;
  if (sent == 0)
    return;
  double rate = sent / (now - c->began);
  fprintf(stderr, "%s%3.0f%% of %s, %s, %.0f s left%s", c->on_terminal ? "\r\033[K" : "",
          100 * sent / all, cli_size(c->totals.file_bytes).text, cli_rate(rate).text,
          (all - sent) / rate, c->on_terminal ? "" : "\n");
  c->has_drawn = c->on_terminal;
}

static problem out_of_step(const struct copier *c) {
  return c->source_path ? text_format("%s changed while it was being copied", c->source_path)
                        : "what arrived was damaged on the way";
}

static char *next_bytes(struct copier *c, size_t *length) {
  if (*length > c->conveyor.length - c->conveyor.position)
    give_up(c, out_of_step(c));
  char *bytes;
  check_call(c, conveyor_next(&c->conveyor, &bytes, length));
  show_progress(c);
  return bytes;
}

/* From the root's memory to the others'. */
static void pass(struct copier *c, void *memory, size_t length) {
  for (size_t done = 0, part; done < length; done += part) {
    part = length - done;
    char *bytes = next_bytes(c, &part);
    if (c->source_path)
      memcpy(bytes, (char *)memory + done, part);
    else
      memcpy((char *)memory + done, bytes, part);
  }
}

static void pass_contents(struct copier *c, uint64_t length) {
  for (size_t part; length > 0; length -= part) {
    part = length;
    char *bytes = next_bytes(c, &part);
    if (c->source_path)
      check(c, source_read(&c->source, bytes, part));
    if (c->writes)
      check(c, staging_write(&c->staging, bytes, part));
  }
}

static void pass_entry(struct copier *c) {
  static struct entry entry;
  if (c->source_path) {
    check(c, source_next(&c->source, &entry));
    check(c, c->source.at ? NULL : out_of_step(c));
  }
  pass(c, &entry.head, sizeof entry.head);
  check(c, entry.head.path_length < sizeof entry.path ? NULL : out_of_step(c));
  pass(c, entry.path, entry.head.path_length);
  entry.path[entry.head.path_length] = '\0';
  if (c->writes)
    check(c, staging_begin(&c->staging, &entry));
  pass_contents(c, entry.head.bytes);
  if (c->writes)
    check(c, staging_end(&c->staging));
}

static bool is_same_file(const char *path, const char *other) {
  struct stat a, b;
  return !stat(path, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* Machines may share a disk, so all clear away leftovers before any makes its own folder. */
static void prepare(struct copier *c) {
  c->writes = !c->source_path || !is_same_file(c->source_path, c->destination);
  if (c->writes)
    staging_prepare(&c->staging, c->destination);
  if (c->source_path) {
    check(c, source_measure(c->source_path, c->follows_links, &c->totals));
    check(c, source_open(&c->source, c->source_path, c->follows_links));
    c->root = rondo_rank(c->comm);
  }
  check_call(c, rondo_allreduce(c->comm, &c->root, &c->root, 1, RONDO_I32, RONDO_MAX));
  check_call(c, rondo_broadcast(c->comm, &c->totals, sizeof c->totals, RONDO_U8, c->root));
  if (c->writes)
    check(c, staging_open(&c->staging, c->totals.file_bytes));
  check_call(c, rondo_barrier(c->comm));
}

static void transfer(struct copier *c) {
  check_call(c, conveyor_open(&c->conveyor, c->comm, c->root, c->totals.wire_bytes));
  for (uint64_t i = 0; i < c->totals.entries; i++)
    pass_entry(c);
  check(c, c->conveyor.position == c->conveyor.length ? NULL : out_of_step(c));
  check_call(c, conveyor_finish(&c->conveyor));
  if (c->source_path)
    source_close(&c->source);
}

static void verify(struct copier *c) {
  uint64_t roots = c->conveyor.checksum;
  check_call(c, rondo_broadcast(c->comm, &roots, 1, RONDO_U64, c->root));
  if (roots != c->conveyor.checksum)
    give_up(c, "the checksum differs: the data was damaged on the way here");
  if (c->writes)
    check(c, staging_flush(&c->staging));
  check_call(c, rondo_barrier(c->comm));
}

/* From here on, a signal or a lost machine no longer stops this one. */
static void commit(struct copier *c) {
  problem why = c->writes ? staging_commit(&c->staging) : NULL;
  staging_discard(&c->staging);
  erase_progress(c);
  if (why)
    rondo_abort(c->comm, why);
  if (!why && rondo_barrier(c->comm) != RONDO_OK)
    why = rondo_last_error();
  if (why) {
    fprintf(stderr, "rondo cp: every file is whole, but some may be the old ones: %s\n", why);
    _exit(EXIT_FAILED);
  }
}

static void report(const struct copier *c) {
  double seconds = cli_now() - c->began;
  const struct totals *t = &c->totals;
  rondo_explanation plan = {.size = sizeof plan};
  cli_check(
      rondo_explain(c->comm, RONDO_BROADCAST, c->conveyor.chunk_bytes, RONDO_U8, c->root, &plan));
  double limit = plan.limit * (double)t->file_bytes / (double)c->conveyor.chunk_bytes;
  const char *checksum = text_format("%016" PRIx64, c->conveyor.checksum);
  if (c->json) {
    cli_print_json(json_pack("{s:o?,s:i,s:I,s:I,s:s,s:f,s:o?,s:o?}", "destination",
                             json_string(c->destination), "machines", rondo_size(c->comm), "files",
                             (json_int_t)t->files, "bytes", (json_int_t)t->file_bytes, "checksum",
                             checksum, "time_s", seconds, "limit_s",
                             limit > 0 ? json_real(limit) : NULL, "share_of_limit",
                             limit > 0 ? json_real(limit / seconds) : NULL));
    return;
  }
  printf("%s is on %d machine%s: %" PRIu64 " file%s, %s in %s, %s; checksum %s on all\n",
         c->destination, rondo_size(c->comm), rondo_size(c->comm) == 1 ? "" : "s", t->files,
         t->files == 1 ? "" : "s", cli_size(t->file_bytes).text, cli_time(seconds).text,
         cli_rate((double)t->file_bytes / seconds).text, checksum);
}

static void join(struct copier *c) {
  rondo_options options = {.size = sizeof options};
  cli_check(rondo_options_from_environment(&options));
  options.progress = "thread";
  cli_check(rondo_init(&options, &c->comm));
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0}; *number; number++)
    sigaction(*number, &action, NULL);
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);
  cli_check(rondo_set_interrupt(c->comm, is_interrupted, NULL));
}

static int run(int argc, const char **argv) {
  static struct copier c;
  const struct poptOption options[] = {
      CLI_TEXT("source", 0, &c.source_path, "PATH", "makes this rank the root"),
      CLI_FLAG("dereference", &c.follows_links, "copy what links lead to"),
      CLI_FLAG("terminal", &c.on_terminal, "draw progress on one line"), CLI_JSON(&c.json),
      POPT_TABLEEND};
  c.destination = cli_parse(argc, argv, options, 1, 1).items[0];
  join(&c);
  prepare(&c);
  c.began = cli_now();
  transfer(&c);
  verify(&c);
  commit(&c);
  if (c.source_path)
    report(&c);
  cli_check(rondo_finalize(c.comm));
  return 0;
}

const struct command copier_command = {
    .name = "copier",
    .summary = "What `rondo cp` starts on each machine",
    .usage = "[--source PATH] DESTINATION",
    .example = "--source model /data/model",
    .is_internal = true,
    .run = run,
};
