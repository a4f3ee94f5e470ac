#include "python_modules.h"

#include "base/util.h"
#include "places.h"
#include "python_source.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { LONGEST_MODULE_NAME = 255 };

struct python_module {
  const char *file;     /* or NULL, for a namespace package and for one that is not local */
  const char *package;  /* that its relative imports start from; or "" */
  struct texts folders; /* of its submodules */
};

struct importer {
  struct scan_scope scope;
  struct texts path, suffixes;
  VECTOR(struct python_module) modules; /* in the order in which they are to be read */
  json_t *index;                        /* of those, by name */
};

/* ---- Finding a module ---- */

/* In the order in which Python tries them. */
static struct texts module_suffixes(const char *version) {
  struct texts suffixes = {0};
  struct utsname system;
  if (*version && !uname(&system))
    texts_add(&suffixes, text_format(".cpython-%s-%s-linux-gnu.so", text_replace(version, '.', ""),
                                     system.machine));
  TEXTS_ADD(&suffixes, ".abi3.so", ".so", ".py", ".pyc");
  return suffixes;
}

static const char *file_with_stem(const struct importer *im, const char *stem) {
  for (size_t i = 0; i < im->suffixes.count; i++) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s%s", stem, im->suffixes.items[i]) < PATH_MAX &&
        path_is_file(path))
      return text_format("%s", path);
  }
  return NULL;
}

/* A folder without __init__ is never a finding, since it may as well hold data or logs. */
static struct python_module find_module(const struct importer *im, const struct texts *folders,
                                        const char *name) {
  struct python_module namespace = {.package = ""};
  const char *dot = strrchr(name, '.');
  for (size_t i = 0; i < folders->count; i++) {
    const char *stem = path_from(folders->items[i], dot ? dot + 1 : name);
    bool exists = !access(stem, F_OK);
    struct python_module m = {exists ? file_with_stem(im, path_from(stem, "__init__")) : NULL,
                              .package = name};
    if (m.file) {
      texts_add(&m.folders, stem);
      return m;
    }
    m.file = file_with_stem(im, stem);
    if (m.file) {
      m.package = text_format("%.*s", dot ? (int)(dot - name) : 0, name);
      return m;
    }
    if (exists)
      texts_add(&namespace.folders, stem);
  }
  return namespace;
}

static void note_module(struct importer *im, const char *name, struct python_module m) {
  const char *key = scope_key(&im->scope, "module", name);
  findings_add(im->scope.findings, m.file
                                       ? finding_of_contents(key, FOUND_FILE, m.file)
                                       : (struct finding){key, FOUND_SYSTEMS, "", .identity = ""});
  json_object_set_new_nocheck(im->index, name, json_integer((json_int_t)im->modules.count));
  LASTING_PUSH(&im->modules, m);
}

/* With the packages above it. */
static struct python_module import_module(struct importer *im, const char *name) {
  const json_t *place = json_object_get(im->index, name);
  if (place)
    return im->modules.items[json_integer_value(place)];
  struct python_module parent = {.folders = im->path};
  const char *dot = strrchr(name, '.');
  if (dot)
    parent = import_module(im, text_format("%.*s", (int)(dot - name), name));
  bool is_attribute = parent.file && parent.folders.count == 0;
  struct python_module m = find_module(im, &parent.folders, name);
  if (!is_attribute)
    note_module(im, name, m);
  return m;
}

static bool is_module_name(const char *name) {
  return *name && *name != '.' && strlen(name) <= LONGEST_MODULE_NAME && !strpbrk(name, "/ ") &&
         !strstr(name, "..") && !text_ends_with(name, ".");
}

/* ---- Following what a module mentions ---- */

static void import_relative(struct importer *im, const char *package, const char *name) {
  size_t dots = strspn(name, "."), length = strlen(package);
  for (size_t up = 1; up < dots; up++) {
    const char *dot = memrchr(package, '.', length);
    length = dot ? (size_t)(dot - package) : 0;
  }
  if (dots > 0)
    name = text_format("%.*s.%s", (int)length, package, name + dots);
  if (is_module_name(name))
    import_module(im, name);
}

/* The expression is not evaluated. Nearly all start from one of these three folders. */
static void extend_path(struct importer *im, const char *own_folder, const char *text) {
  const char *starts[] = {im->scope.folder, own_folder, path_above(own_folder)};
  for (size_t i = 0; i < COUNT_OF(starts); i++) {
    const char *folder = path_from(starts[i], text);
    if (!path_is_systems(folder) && !path_is_in_packages(folder))
      texts_add_once(&im->path, folder);
  }
}

/* Another Python script shares this importer, or else each would have all the modules read again.
 */
static void follow_script(struct importer *im, const char *path) {
  const char *name = text_format("file %s", path_key(path));
  if (text_ends_with(path, ".sh")) {
    scan_shell_script(im->scope, path, (const char *const[]){NULL});
  } else if (text_ends_with(path, ".py") && !json_object_get(im->index, name)) {
    texts_add_once(&im->path, path_origin(path));
    note_module(im, name, (struct python_module){path, .package = ""});
  }
}

static void follow_command(struct importer *im, const char *own_folder, const char *text) {
  struct texts words = text_split(text, " ");
  for (size_t i = 0; i < words.count; i++) {
    follow_script(im, path_from(im->scope.folder, words.items[i]));
    if (strcmp(own_folder, im->scope.folder) != 0)
      follow_script(im, path_from(own_folder, words.items[i]));
  }
}

static void follow_source(struct importer *im, const char *source, const char *path,
                          const char *package) {
  python_mention_list mentions = python_mentions(source);
  const char *own_folder = path ? path_above(path) : im->scope.folder;
  for (size_t i = 0; i < mentions.count && !findings_are_full(im->scope.findings); i++) {
    const char *text = mentions.items[i].text;
    switch (mentions.items[i].kind) {
    case MENTION_MODULE: import_relative(im, package, text); break;
    case MENTION_FOLDER: extend_path(im, own_folder, text); break;
    case MENTION_COMMAND: follow_command(im, own_folder, text); break;
    }
  }
}

static struct importer importer_open(const struct python_process *p) {
  struct importer im = {p->scope, .suffixes = module_suffixes(p->version), .index = json_object()};
  texts_add_all(&im.path, p->path.items);
  import_module(&im, "sitecustomize");
  return im;
}

/* Reads the modules, which adds more, until none is left. */
static void importer_finish(struct importer *im) {
  for (size_t i = 0; i < im->modules.count && !findings_are_full(im->scope.findings); i++) {
    SCOPED_POOL(pool);
    struct python_module m = im->modules.items[i];
    if (m.file && text_ends_with(m.file, ".so"))
      scan_libraries(im->scope, m.file);
    else if (m.file)
      follow_source(im, source_text(&pool, m.file), m.file, m.package);
  }
  json_decref(im->index);
}

void python_run_source(const struct python_process *p, const char *source, const char *path) {
  struct importer im = importer_open(p);
  follow_source(&im, source, path, "");
  importer_finish(&im);
}

enum finding_kind python_run_module(const struct python_process *p, const char *name) {
  if (!is_module_name(name))
    return FOUND_NOTHING;
  struct importer im = importer_open(p);
  bool is_local = import_module(&im, name).file;
  is_local |= import_module(&im, text_format("%s.__main__", name)).file != NULL;
  importer_finish(&im);
  return is_local ? FOUND_FILE : FOUND_SYSTEMS;
}
