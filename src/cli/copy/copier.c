/* rondo copier: one rank of `rondo cp`. The rank that sends is the root.
 *
 *   1. The root lists the source, and each rank decides what its machine must do with that list.
 *   2. They compare hashes. The blocks that any rank lacks are broadcast, and each rank writes the
 *      files that differ to its staging folders.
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
#include "cli/home.h"
#include "install_watch.h"
#include "job_files.h"
#include "listing.h"
#include "notices.h"
#include "operands.h"
#include "resume.h"
#include "transfer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct copier {
  const char *source_path, *destination, *name;
  int follows_links, uses_gitignore, spares, shows_progress, redraws;
  bool sends, receives;

  struct exchange exchange;
  struct manifest manifest;
  struct gitignore gitignore;
  struct source_reader source;
  struct writer writer;
  struct copy_transfer transfer;
  int32_t may_be_shared; /* on any machine */

  double began;
  bool is_ready;
};

static int is_interrupted(__attribute__((unused)) void *context) {
  return progress_check() != NULL;
}

static void complain(problem why) { fprintf(stderr, "rondo cp: %s\n", why); }

static void report_all(enum record_kind kind, struct texts texts) {
  for (size_t i = 0; i < texts.count; i++)
    report_send(kind, texts.items[i]);
}

static bool finish(struct copier *c, enum decision decision) {
  struct texts leftovers = {0};
  problem why = writer_finish(&c->writer, decision, &leftovers);
  report_all(RECORD_LEFTOVER, leftovers);
  if (why)
    complain(why);
  else
    report_send(RECORD_DONE, "");
  return !why;
}

/* The rank that met the problem says so. `rondo cp` gives the root's cause, with the outcome. */
__attribute__((noreturn)) static void give_up(struct copier *c, problem why) {
  bool is_own = why != call_failed, was_interrupted = !c->is_ready && progress_check();
  const char *cause = text_format("%s", is_own ? why : rondo_last_error());
  report_send(RECORD_UNDOING, was_interrupted ? "interrupted" : cause);
  if (is_own)
    rondo_abort(c->exchange.comm, why);
  progress_end();
  if (is_own && !was_interrupted && !c->sends)
    complain(why);
  finish(c, UNDO_COPY);
  _exit(EXIT_FAILED);
}

static void check(struct copier *c, problem why) {
  why = why || c->is_ready ? why : progress_check();
  if (why)
    give_up(c, why);
}

static void barrier(struct copier *c) { check(c, call_problem(rondo_barrier(c->exchange.comm))); }

static void find_most(struct copier *c, int32_t *value) {
  check(c, call_problem(rondo_allreduce(c->exchange.comm, value, value, 1, RONDO_I32, RONDO_MAX)));
}

static void open_source(struct copier *c) {
  struct scan_options options = {home_expand(c->source_path), c->follows_links,
                                 c->uses_gitignore ? &c->gitignore : NULL};
  problem why = source_open(&c->source, options, &c->manifest);
  if (why)
    report_send(RECORD_REFUSED, "");
  check(c, why);
  report_send(RECORD_LINKS, notice_of_links(c->source_path, &c->manifest));
  c->exchange.root = rondo_rank(c->exchange.comm);
}

static void share_manifest(struct copier *c) {
  if (c->sends)
    open_source(c);
  find_most(c, &c->exchange.root);
  check(c, listing_share(&c->exchange, &c->manifest, c->destination));
}

/* Only now is it known what a source on another machine is. All machines get the same layout. */
static const char *find_place(struct copier *c) {
  const char *place = c->receives ? home_expand(c->destination) : NULL;
  int32_t goes_inside = place && c->name && copy_goes_inside(&c->manifest, c->name, place);
  find_most(c, &goes_inside);
  return place && goes_inside ? path_join(place, c->name) : place;
}

/* Machines may share a disk, so all end each step before any begins the next. */
static void prepare(struct copier *c) {
  struct copy_destination *d = &c->writer.destination;
  const char *place = find_place(c);
  destination_init(d, &c->manifest);
  if (place)
    report_send(RECORD_PLACE, place);
  bool may_write = place && !(c->sends && is_same_place(place, c->source.options.path));
  check(c, may_write ? destination_open(d, place) : NULL);
  barrier(c);
  check(c, may_write ? destination_plan(d, place) : NULL);
  c->may_be_shared = d->may_be_shared;
  find_most(c, &c->may_be_shared);
  report_all(RECORD_STAGING, writer_name_folders(&c->writer, getenv("RONDO_JOB")));
  check(c, writer_open(&c->writer));
  check(c, c->spares && destination_has_work(d) ? job_files_spare(d) : NULL);
  resume_collect(d);
  barrier(c);
  resume_discard_rest(d);
  basis_open(&c->writer.basis, d);
}

/* A file system such as sshfs hides that a destination is the source. Staging or installing there
 * changes the source's ctimes, and undoing puts its own files back. */
static void verify_source(struct copier *c) {
  problem why = c->sends ? source_verify(&c->source) : NULL;
  if (why && c->may_be_shared)
    why = text_format("%s, or a machine's destination is that same place", why);
  check(c, why);
}

/* Before agreeing, so that a copy is never kept without this report. */
static void report_extras(const struct copier *c) {
  struct extras extras = {0};
  problem why = extras_find(&c->writer.destination, &extras);
  if (why)
    complain(why);
  report_send(RECORD_EXTRAS, text_format("%" PRIu64, extras.count));
  report_all(RECORD_EXTRA, extras.paths);
}

static void stage(struct copier *c) {
  enum progress_style style = c->redraws          ? PROGRESS_ON_ONE_LINE
                              : c->shows_progress ? PROGRESS_LINES
                                                  : PROGRESS_HIDDEN;
  c->transfer = (struct copy_transfer){&c->exchange, c->sends ? &c->source : NULL, &c->writer,
                                       .style = c->sends ? style : PROGRESS_HIDDEN};
  check(c, transfer_compare(&c->transfer));
  check(c, transfer_blocks(&c->transfer));
  verify_source(c);
  check(c, writer_flush(&c->writer));
  if (!c->uses_gitignore) /* since most would be what git ignores */
    report_extras(c);
  report_all(RECORD_SPARED, c->writer.basis.spared);
  check(c, basis_verify(&c->writer.basis, c->spares));
}

/* The least time that the cables allow for what was sent; or 0, if their rates are not known. */
static double find_limit(const struct copier *c) {
  size_t chunk = MIN(STREAM_BUFFER_BYTES, c->transfer.sent_bytes + 1);
  rondo_explanation plan = {.size = sizeof plan};
  rondo_explain(c->exchange.comm, RONDO_BROADCAST, chunk, RONDO_U8, c->exchange.root, &plan);
  return plan.limit * (double)c->transfer.sent_bytes / (double)chunk;
}

static void report_summary(const struct copier *c) {
  double seconds = clock_now() - c->began, limit = find_limit(c);
  struct totals totals = manifest_totals(&c->manifest);
  struct hash whole =
      hash_bytes(c->source.hashes, manifest_block_count(&c->manifest) * sizeof(struct hash));
  json_t *summary =
      json_pack("{s:I,s:I,s:I,s:s,s:f,s:o?,s:o?}", "files", (json_int_t)totals.files, "bytes",
                (json_int_t)totals.bytes, "sent_bytes", (json_int_t)c->transfer.sent_bytes,
                "checksum", text_format("%016" PRIx64, whole.low), "time_s", seconds, "limit_s",
                limit > 0 ? json_real(limit) : NULL, "share_of_limit",
                limit > 0 ? json_real(limit / seconds) : NULL);
  char *text = lasting_check(json_dumps(summary, 0));
  report_send(RECORD_SUMMARY, text ? text : "");
  free(text);
  json_decref(summary);
}

static void install(struct copier *c) {
  struct install_watch watch;
  install_watch_begin(&watch, &c->writer.basis);
  check(c, NULL);
  c->is_ready = true;
  check(c, call_problem(rondo_set_interrupt(c->exchange.comm, NULL, NULL)));
  report_send(RECORD_READY, "");
  barrier(c);

  check(c, writer_install(&c->writer));
  install_watch_end(&watch);
  barrier(c);
  if (c->may_be_shared)
    verify_source(c);
  check(c, writer_check_links(&c->writer, c->uses_gitignore));
  if (c->sends)
    report_summary(c);
  barrier(c);
}

/* Last of all, since the cache may lie in the source. */
static void remember(struct copier *c) {
  hash_cache_save(&c->writer.basis.cache);
  if (c->sends)
    source_remember(&c->source);
  else
    listing_save(&c->manifest, c->destination);
}

static int agree(struct copier *c) {
  report_send(RECORD_AGREED, "");
  if (rondo_barrier(c->exchange.comm) != RONDO_OK)
    _exit(EXIT_FAILED);
  report_send(RECORD_KEEPING, "");
  job_files_note_copy(&c->writer.destination, c->spares);
  bool is_done = finish(c, KEEP_COPY);
  remember(c);
  rondo_finalize(c->exchange.comm); /* the copy stands, whatever has become of the others */
  return is_done ? 0 : EXIT_FAILED;
}

static int copy(struct copier *c) {
  if (!getenv("RONDO_JOB") || !c->source_path)
    cli_exit(EXIT_USAGE, "this command is for `rondo cp` to start");
  rondo_options options = {.size = sizeof options};
  cli_check(rondo_options_from_environment(&options));
  options.progress = "thread";
  options.profile = NULL; /* this copy may be what brings that file to the other machines */
  c->sends = getenv(COPIER_SENDS);
  c->receives = getenv(COPIER_RECEIVES);
  cli_check(rondo_init(&options, &c->exchange.comm));
  progress_catch_signals();
  cli_check(rondo_set_interrupt(c->exchange.comm, is_interrupted, NULL));
  share_manifest(c);
  prepare(c);
  c->began = clock_now();
  stage(c);
  install(c);
  return agree(c);
}

static int finish_for_others(struct words folders, enum decision decision) {
  progress_catch_signals();
  int status = 0;
  for (int i = 0; i < folders.count; i++) {
    struct staging staging;
    problem why = staging_adopt(&staging, folders.items[i]);
    if (decision == UNDO_COPY && staging_leave(&staging))
      report_send(RECORD_LEFTOVER, staging.path);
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
      CLI_TEXT("source", 0, &c.source_path, "PATH", "what the root copies"),
      CLI_TEXT("name", 0, &c.name, "NAME", "of the copy, if it goes inside the destination"),
      CLI_FLAG("dereference", &c.follows_links, "copy what links lead to"),
      CLI_FLAG("gitignore", &c.uses_gitignore, "leave out what git ignores"),
      CLI_FLAG("spare", &c.spares, "leave the files that jobs have written"),
      CLI_FLAG("progress", &c.shows_progress, "show progress in lines"),
      CLI_FLAG("redraw", &c.redraws, "show progress on one line"),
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
    .usage = "--source PATH DESTINATION | (--keep | --undo) STAGING...",
    .example = "--source model /data/model",
    .is_internal = true,
    .run = run,
};
