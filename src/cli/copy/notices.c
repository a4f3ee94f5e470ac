#include "notices.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { PATHS_SHOWN = 3 };

/* So that a file's name can neither start a line nor drive the terminal. */
static const char *printable(const char *name) {
  char *text = text_format("%s", name);
  for (char *at = text; *at; at++)
    if (iscntrl((unsigned char)*at))
      *at = '?';
  return text;
}

struct links {
  size_t count;
  const struct entry *first;
};

static void add_link(struct links *links, const struct entry *e) {
  if (links->count++ == 0)
    links->first = e;
}

static const char *likewise(struct links links) {
  return links.count > 1 ? text_format("; likewise %zu more", links.count - 1) : "";
}

const char *notice_of_links(const char *source, const struct manifest *m) {
  struct links dangling = {0}, outward = {0};
  for (size_t i = 0; i < manifest_count(m); i++) {
    const struct entry *e = manifest_entry(m, i);
    if (S_ISLNK(e->mode) && !e->target_type)
      add_link(&dangling, e);
    else if (e->leads_out)
      add_link(&outward, e);
  }
  const char *text = "";
  if (dangling.first)
    text = text_format("rondo cp: the link %s%s leads nowhere here, and was copied as it is%s\n",
                       printable(source), printable(entry_path(m, dangling.first)),
                       likewise(dangling));
  if (outward.first)
    text = text_format(
        "%srondo cp: the link %s%s leads out of the copy, to %s, which was not copied%s\n"
        "  Each machine uses its own, which may differ. Copy that too, or copy to a new folder "
        "with -L.\n",
        text, printable(source), printable(entry_path(m, outward.first)),
        printable(entry_target(m, outward.first)), likewise(outward));
  return text;
}

static const char *describe_extras(const struct extras *extras) {
  const char *text =
      text_format("%" PRIu64 "%s", extras->count, extras->count > PATHS_SHOWN ? ", such as" : ":");
  for (size_t i = 0; i < extras->paths.count && i < PATHS_SHOWN; i++)
    text = text_format("%s %s", text, text_quote(printable(extras->paths.items[i])));
  return text;
}

const char *notice_of_extras(const struct remote *r, const struct copy_report *reports) {
  const char *lines = "";
  for (int i = 0; i < r->ranks; i++)
    if (reports[i].extras.count > 0)
      lines = text_format("%s  %s has %s\n", lines, login_name(r->locations[i].login),
                          describe_extras(&reports[i].extras));
  if (!*lines)
    return "";
  return text_format(
      "rondo cp: the copied folders also hold entries that the source lacks, which were kept:\n%s"
      "  Old ones can mislead a program, and can leave a git checkout at its old commit.\n"
      "  Remove any that are not wanted (--json lists more), or copy to a new folder.\n",
      lines);
}

json_t *notice_of_extras_json(const struct remote *r, const struct copy_report *reports) {
  json_t *machines = json_array();
  for (int i = 0; i < r->ranks; i++) {
    const struct extras *extras = &reports[i].extras;
    if (extras->count == 0)
      continue;
    json_t *paths = json_array();
    for (size_t p = 0; p < extras->paths.count; p++) {
      json_t *path = json_string(extras->paths.items[p]); /* NULL unless it is UTF-8 */
      json_array_append_new(paths, path ? path : json_null());
    }
    json_array_append_new(machines, json_pack("{s:o?,s:I,s:o}", "machine",
                                              json_string(login_name(r->locations[i].login)),
                                              "count", (json_int_t)extras->count, "paths", paths));
  }
  return machines;
}

static const char *describe_spared(const struct texts *paths) {
  struct texts shown = {0};
  for (size_t i = 0; i < MIN(paths->count, PATHS_SHOWN); i++)
    texts_add(&shown, text_word(printable(paths->items[i] + strlen("/"))));
  const char *text = texts_join(&shown, ", ");
  return paths->count > shown.count
             ? text_format("%s and %zu more", text, paths->count - shown.count)
             : text;
}

const char *notice_of_spared(const struct remote *r, const struct copy_report *reports,
                             const char *cp) {
  struct texts paths = {0}, machines = {0};
  json_t *seen = json_object();
  for (int i = 0; i < r->ranks; i++) {
    const struct texts *spared = &reports[i].spared;
    if (spared->count > 0)
      texts_add(&machines, login_name(r->locations[i].login));
    for (size_t p = 0; p < spared->count; p++) {
      if (!json_object_get(seen, spared->items[p]))
        texts_add(&paths, spared->items[p]);
      json_object_set_new_nocheck(seen, spared->items[p], json_true());
    }
  }
  json_decref(seen);
  if (paths.count == 0)
    return "";
  return text_format("rondo launch: --sync left alone what changed during a job on %s: %s\n"
                     "  To replace a file or a folder all the same: %s PATH PATH\n",
                     texts_join(&machines, ", "), describe_spared(&paths), cp);
}
