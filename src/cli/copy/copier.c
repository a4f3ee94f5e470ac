/* rondo copier: one rank of `rondo cp`. The rank with --source is the root.
 *
 *   1. The root lists the source, and each rank decides what its machine must do with that list.
 *   2. The files' contents are broadcast, and each rank writes them to its staging folders.
 *   3. Each compares its checksum with the root's, and flushes its disks. The root makes sure that
 *      the source has not changed.
 *   4. Once all are ready, each installs its copy. It keeps the old files, and a journal.
 *   5. Once all have done that, and found that their links lead somewhere, they agree.
 *   6. Once each knows that all have agreed, it removes the old files.
 *
 * A rank that meets a failure before it has agreed, its own or another's, undoes what it did. One
 * that meets it later cannot know what the others saw, and leaves the decision to `rondo cp`, which
 * hears them all. That command also finishes for a rank that died, with --keep or --undo. From
 * step 4 on the ranks ignore signals, so they end alike even if `rondo cp` itself is killed. */
#include "cli/cli.h"
#include "report.h"
#include "source.h"
#include "stream.h"
#include "writer.h"

#include <inttypes.h>
#include <isa-l/crc64.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define SECONDS_A_REDRAW 0.25
#define SECONDS_A_LINE 2.0

#define DAMAGED "the checksum differs: the data was damaged on the way here"

struct copier {
  const char *source_path, *destination;
  int follows_links, on_terminal;

  rondo_comm *comm;
  int root;
  struct manifest manifest;
  struct totals totals;
  struct source_reader source;
  struct copy_stream stream;
  struct writer writer;
  int32_t may_be_shared; /* on any machine */

  double began, next_progress;
  bool has_drawn, is_ready;
};

static volatile sig_atomic_t interruption;

static void on_signal(int number) { interruption = number; }
static int is_interrupted(__attribute__((unused)) void *context) { return interruption; }

static void erase_progress(struct copier *c) {
  if (c->has_drawn)
    fputs("\r\033[K", stderr);
  c->has_drawn = false;
}

static void complain(problem why) { fprintf(stderr, "rondo cp: %s\n", why); }

static bool finish(struct copier *c, enum decision decision) {
  problem why = writer_finish(&c->writer, decision);
  if (why)
    complain(why);
  else
    report_send(RECORD_DONE, "");
  return !why;
}

/* The rank that met the problem says so. `rondo cp` gives the root's cause, with the outcome. */
__attribute__((noreturn)) static void give_up(struct copier *c, problem own) {
  bool was_interrupted = interruption && !c->is_ready;
  const char *cause = text_format("%s", own ? own : rondo_last_error());
  report_send(RECORD_UNDOING, was_interrupted ? "interrupted" : cause);
  if (own)
    rondo_abort(c->comm, own);
  erase_progress(c);
  if (own && !was_interrupted && !c->source_path)
    complain(own);
  finish(c, UNDO_COPY);
  _exit(EXIT_FAILED);
}

static void check(struct copier *c, problem why) {
  if (why || (interruption && !c->is_ready))
    give_up(c, why ? why : "it was interrupted");
}

static void check_call(struct copier *c, rondo_status status) {
  if (status != RONDO_OK)
    give_up(c, NULL);
}

static void show_progress(struct copier *c) {
  double now = clock_now();
  if (!c->source_path || cli_json || now < c->next_progress)
    return;
  c->next_progress = now + (c->on_terminal ? SECONDS_A_REDRAW : SECONDS_A_LINE);
  /* What fills the buffers has not left yet. */
  double ahead = (double)(STREAM_BUFFERS * c->stream.chunk_bytes);
  double sent = MAX(0, (double)c->stream.position - ahead), all = (double)c->stream.length;
  if (sent == 0)
    return;
  double rate = sent / (now - c->began);
  fprintf(stderr, "%s%3.0f%% of %s, %s, %.0f s left%s", c->on_terminal ? "\r\033[K" : "",
          100 * sent / all, cli_size(c->totals.bytes).text, cli_rate(rate).text,
          (all - sent) / rate, c->on_terminal ? "" : "\n");
  c->has_drawn = c->on_terminal;
}

static void check_checksum(struct copier *c, uint64_t own) {
  uint64_t roots = own;
  check_call(c, rondo_broadcast(c->comm, &roots, 1, RONDO_U64, c->root));
  check(c, roots == own ? NULL : DAMAGED);
}

static void share(struct copier *c, struct byte_queue *q) {
  uint64_t length = queue_length(q);
  check_call(c, rondo_broadcast(c->comm, &length, 1, RONDO_U64, c->root));
  check_checksum(c, length);
  if (!c->source_path)
    *q = (struct byte_queue){cli_alloc(length, 1), .end = length, .capacity = length};
  check_call(c, rondo_broadcast(c->comm, q->memory, length, RONDO_U8, c->root));
  check_checksum(c, crc64_ecma_refl(0, (const unsigned char *)q->memory, length));
}

static void share_manifest(struct copier *c) {
  if (c->source_path) {
    check(c, source_open(&c->source, c->source_path, c->follows_links, &c->manifest));
    c->root = rondo_rank(c->comm);
  }
  check_call(c, rondo_allreduce(c->comm, &c->root, &c->root, 1, RONDO_I32, RONDO_MAX));
  share(c, &c->manifest.entries);
  share(c, &c->manifest.texts);
  c->totals = manifest_totals(&c->manifest);
}

/* Machines may share a disk, so all end each step before any begins the next. */
static void prepare(struct copier *c) {
  check(c, destination_open(&c->writer.destination, &c->manifest, c->destination));
  check_call(c, rondo_barrier(c->comm));
  check(c, destination_plan(&c->writer.destination, c->destination));
  c->may_be_shared = c->writer.destination.may_be_shared;
  check_call(
      c, rondo_allreduce(c->comm, &c->may_be_shared, &c->may_be_shared, 1, RONDO_I32, RONDO_MAX));
  struct texts folders = writer_name_folders(&c->writer, getenv("RONDO_JOB"));
  for (size_t i = 0; i < folders.count; i++)
    report_send(RECORD_STAGING, folders.items[i]);
  check(c, writer_open(&c->writer));
  check_call(c, rondo_barrier(c->comm));
}

static void transfer_file(struct copier *c, size_t index) {
  if (c->source_path)
    check(c, source_begin(&c->source, index));
  for (size_t left = manifest_entry(&c->manifest, index)->bytes, part; left > 0; left -= part) {
    char *bytes;
    part = left;
    check_call(c, stream_next(&c->stream, &bytes, &part));
    show_progress(c);
    if (c->source_path)
      check(c, source_read(&c->source, bytes, part));
    check(c, writer_write(&c->writer, bytes, part));
  }
  if (c->source_path)
    source_end(&c->source);
}

/* A file system such as sshfs hides that a destination is the source. Staging or installing there
 * changes the source's ctimes, and undoing puts its own files back. */
static void verify_source(struct copier *c) {
  problem why = c->source_path ? source_verify(&c->source) : NULL;
  if (why && c->may_be_shared)
    why = text_format("%s, or a machine's destination is that same place", why);
  check(c, why);
}

static void transfer(struct copier *c) {
  check_call(c, stream_open(&c->stream, c->comm, c->root, c->totals.bytes));
  for (size_t i = 0; i < manifest_count(&c->manifest); i++) {
    check(c, writer_begin(&c->writer, i));
    if (manifest_entry(&c->manifest, i)->bytes > 0)
      transfer_file(c, i);
    check(c, writer_end(&c->writer));
  }
  check_call(c, stream_finish(&c->stream));
  check_checksum(c, c->stream.checksum);
  verify_source(c);
  check(c, writer_flush(&c->writer));
  erase_progress(c);
}

static const char *summarize(const struct copier *c) {
  double seconds = clock_now() - c->began;
  const struct totals *t = &c->totals;
  int machines = rondo_size(c->comm);
  const char *checksum = text_format("%016" PRIx64, c->stream.checksum);
  if (!cli_json)
    return text_format("%s is on %d machine%s: %" PRIu64
                       " file%s, %s in %s, %s; checksum %s on all",
                       c->destination, machines, machines == 1 ? "" : "s", t->files,
                       t->files == 1 ? "" : "s", cli_size(t->bytes).text, cli_time(seconds).text,
                       cli_rate((double)t->bytes / seconds).text, checksum);
  rondo_explanation plan = {.size = sizeof plan};
  rondo_explain(c->comm, RONDO_BROADCAST, c->stream.chunk_bytes, RONDO_U8, c->root, &plan);
  double limit = plan.limit * (double)t->bytes / (double)c->stream.chunk_bytes;
  json_t *summary = json_pack(
      "{s:o?,s:i,s:I,s:I,s:s,s:f,s:o?,s:o?}", "destination", json_string(c->destination),
      "machines", machines, "files", (json_int_t)t->files, "bytes", (json_int_t)t->bytes,
      "checksum", checksum, "time_s", seconds, "limit_s", limit > 0 ? json_real(limit) : NULL,
      "share_of_limit", limit > 0 ? json_real(limit / seconds) : NULL);
  size_t length = json_dumpb(summary, NULL, 0, 0);
  char *text = lasting_alloc(length + 1, 1);
  json_dumpb(summary, text, length, 0);
  json_decref(summary);
  return text;
}

/* Before agreeing, so that a copy is never kept without this report. */
static void report_extras(const struct copier *c) {
  struct extras extras = {0};
  problem why = extras_find(&c->writer.destination, &extras);
  if (why)
    complain(why);
  report_send(RECORD_EXTRAS, text_format("%" PRIu64, extras.count));
  for (size_t i = 0; i < extras.paths.count; i++)
    report_send(RECORD_EXTRA, extras.paths.items[i]);
}

static int commit(struct copier *c) {
  check(c, NULL);
  c->is_ready = true;
  check_call(c, rondo_set_interrupt(c->comm, NULL, NULL));
  report_send(RECORD_READY, "");
  check_call(c, rondo_barrier(c->comm));

  check(c, writer_install(&c->writer));
  check_call(c, rondo_barrier(c->comm));
  if (c->may_be_shared)
    verify_source(c);
  check(c, writer_check_links(&c->writer));
  report_extras(c);
  if (c->source_path)
    report_send(RECORD_SUMMARY, summarize(c));
  check_call(c, rondo_barrier(c->comm));

  report_send(RECORD_AGREED, "");
  if (rondo_barrier(c->comm) != RONDO_OK)
    _exit(EXIT_FAILED);
  report_send(RECORD_KEEPING, "");
  bool is_done = finish(c, KEEP_COPY);
  rondo_finalize(c->comm); /* the copy stands, whatever has become of the others */
  return is_done ? 0 : EXIT_FAILED;
}

static void catch_signals(void) {
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, SIGQUIT, 0}; *number; number++)
    sigaction(*number, &action, NULL);
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);
}

static int copy(struct copier *c) {
  if (!getenv("RONDO_JOB"))
    cli_exit(EXIT_USAGE, "this command is for `rondo cp` to start");
  rondo_options options = {.size = sizeof options};
  cli_check(rondo_options_from_environment(&options));
  options.progress = "thread";
  cli_check(rondo_init(&options, &c->comm));
  catch_signals();
  cli_check(rondo_set_interrupt(c->comm, is_interrupted, NULL));
  share_manifest(c);
  prepare(c);
  c->began = clock_now();
  transfer(c);
  return commit(c);
}

static int finish_for_others(struct words folders, enum decision decision) {
  catch_signals();
  int status = 0;
  for (int i = 0; i < folders.count; i++) {
    struct staging staging;
    problem why = staging_adopt(&staging, folders.items[i]);
    why = why ? why : staging_finish(&staging, decision);
    if (why) {
      complain(why);
      status = EXIT_FAILED;
    }
  }
  if (status == 0)
    report_send(RECORD_DONE, "");
  return status;
}

static int run(int argc, const char **argv) {
  static struct copier c;
  int keeps = 0, undoes = 0;
  const struct poptOption options[] = {
      CLI_TEXT("source", 0, &c.source_path, "PATH", "makes this rank the root"),
      CLI_FLAG("dereference", &c.follows_links, "copy what links lead to"),
      CLI_FLAG("terminal", &c.on_terminal, "draw progress on one line"),
      CLI_JSON,
      CLI_FLAG("keep", &keeps, "keep the copy that these staging folders are from"),
      CLI_FLAG("undo", &undoes, "undo it"),
      POPT_TABLEEND};
  struct words words = cli_parse(argc, argv, options, 1, argc);
  if (keeps || undoes)
    return finish_for_others(words, keeps ? KEEP_COPY : UNDO_COPY);
  c.destination = words.items[0];
  return copy(&c);
}

const struct command copier_command = {
    .name = "copier",
    .summary = "What `rondo cp` starts on each machine",
    .usage = "[--source PATH] DESTINATION | (--keep | --undo) STAGING...",
    .example = "--source model /data/model",
    .is_internal = true,
    .run = run,
};
