/* The state of a process that is never started: its variables, its PATH and the script that it
 * runs. */
#include "base/text_file.h"
#include "places.h"
#include "scan.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_SOURCE = 4 << 20 };

struct assignment {
  const char *name, *value;
  const struct assignment *earlier;
};

struct script_chain {
  const char *real_path;
  const struct script_chain *caller;
};

const char *scope_variable(const struct scan_scope *s, const char *name) {
  for (const struct assignment *a = s->assignments; a; a = a->earlier)
    if (!strcmp(a->name, name))
      return a->value;
  return getenv(name);
}

void scope_set(struct scan_scope *s, const char *name, const char *value) {
  struct assignment *a = lasting_alloc(1, sizeof *a);
  *a = (struct assignment){name, value, s->assignments};
  s->assignments = a;
}

bool scope_assign(struct scan_scope *s, const char *word) {
  const char *end = word;
  while (isalnum((unsigned char)*end) || *end == '_')
    end++;
  if (end == word || *end != '=')
    return false;
  scope_set(s, text_before(word, '='), end + 1);
  return true;
}

static const char *search_path(const struct scan_scope *s) {
  return scope_variable(s, "PATH") ? scope_variable(s, "PATH") : "/bin:/usr/bin";
}

void scope_prefer(struct scan_scope *s, const char *folder) {
  scope_set(s, "PATH", text_format("%s:%s", path_absolute(folder), search_path(s)));
}

const char *scope_find_program(const struct scan_scope *s, const char *word) {
  if (strchr(word, '/'))
    return path_from(s->folder, word);
  struct texts folders = path_list(s->folder, search_path(s));
  for (size_t i = 0; i < folders.count; i++) {
    const char *path = path_from(folders.items[i], word);
    if (path_is_file(path) && !access(path, X_OK))
      return path;
  }
  return NULL;
}

const char *scope_key(const struct scan_scope *s, const char *role, const char *name) {
  return text_format("%s > %s %s", s->key, role, name);
}

/* An installer writes each machine's own paths into these, so their contents say nothing. */
static bool is_installed(const char *path) {
  return path_environment(path) || path_is_in_packages(path) ||
         text_ends_with(path_above(path), "/shims");
}

struct finding scope_note(const struct scan_scope *s, const char *key, const char *path) {
  struct finding f = {key, FOUND_SYSTEMS, path_portable(path), .identity = ""};
  if (path_is_file(path) && is_installed(path))
    f.kind = FOUND_TOOL;
  else if (!path_is_systems(path))
    f = finding_of_contents(key, FOUND_FILE, path);
  f.key = findings_add(s->findings, f);
  return f;
}

enum finding_kind scope_enter(struct scan_scope *s, const char *path) {
  const char *real_path = path_real(path);
  for (const struct script_chain *c = s->scripts; c; c = c->caller)
    if (!strcmp(c->real_path, real_path))
      return FOUND_NOTHING;
  struct script_chain *chain = lasting_alloc(1, sizeof *chain);
  *chain = (struct script_chain){real_path, s->scripts};
  struct finding f = scope_note(s, scope_key(s, "script", path_key(path)), path);
  s->scripts = chain;
  s->key = f.key;
  return f.kind;
}

const char *source_text(struct pool *pool, const char *path) {
  char *text;
  bool is_read =
      path_is_file(path) && text_file_read(pool, path, LONGEST_SOURCE, &text) == RONDO_OK;
  return is_read ? text : "";
}
