/* A Python command: which interpreter it names, what that runs, and where it looks for modules. */
#include "base/text_file.h"
#include "cli/home.h"
#include "places.h"
#include "python_modules.h"

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

/* ---- The interpreter ---- */

static struct texts matching_paths(const char *folder, const char *pattern) {
  for (const char *special = "\\*?["; *special; special++)
    folder = text_replace(folder, *special, text_format("\\%c", *special));
  struct texts paths = {0};
  glob_t found;
  if (!glob(path_from(folder, pattern), 0, NULL, &found))
    for (size_t i = 0; i < found.gl_pathc; i++)
      texts_add(&paths, text_format("%s", found.gl_pathv[i]));
  globfree(&found);
  return paths;
}

/* Such as "3.12", from the name of the interpreter's file or else of its library; or "". */
static const char *minor_version(const char *python) {
  const char *name = basename(path_real(python));
  if (!text_starts_with(name, "python3.") && path_environment(python)) {
    struct texts libraries = matching_paths(path_environment(python), "lib/python3.*");
    name = libraries.count > 0 ? basename(libraries.items[libraries.count - 1]) : "";
  }
  return text_starts_with(name, "python3.") ? name + strlen("python") : "";
}

static struct finding describe_interpreter(const char *key, const char *word, const char *python) {
  if (!python || access(python, X_OK))
    return finding_of_error(key, python ? python : word, python ? errno : ENOENT);
  const char *version = minor_version(python), *environment = path_environment(python);
  const char *name = text_format("Python%s%s", *version ? " " : "", version);
  struct finding f = {key, FOUND_PYTHON, .path = path_portable(python)};
  if (environment) {
    f.identity = text_format("%s in %s", name, path_key(environment));
  } else if (path_is_systems(python)) {
    f.kind = FOUND_SYSTEMS_PYTHON;
    f.identity = text_format("the system's %s", name);
  } else {
    f.identity = text_format("%s at %s", name, path_key(python));
  }
  return f;
}

/* ---- sys.path ---- */

static void add_folder(struct texts *path, const char *folder) {
  if (!path_is_systems(folder) && !path_is_in_packages(folder))
    texts_add_once(path, folder);
}

/* `pip install -e` leaves a project's folder on a line of a .pth file, or its packages' folders in
 * a finder's table. */
static void add_editable_projects(struct texts *path, const char *packages) {
  struct texts files = matching_paths(packages, "*.pth");
  texts_add_all(&files, matching_paths(packages, "__editable__*_finder.py").items);
  for (size_t i = 0; i < files.count; i++) {
    char *text = text_format("%s", source_text(&lasting_pool, files.items[i]));
    for (const char *line; (line = text_next_line(&text));) {
      struct texts quoted = text_split(text_starts_with(line, "MAPPING") ? line : "", "'");
      for (size_t q = 0; q < quoted.count; q++)
        if (*quoted.items[q] == '/')
          add_folder(path, path_above(quoted.items[q]));
      if (*line == '/')
        add_folder(path, line);
    }
  }
}

/* `first` is the folder that Python puts before all others; or NULL if that is not the user's. */
static struct python_process start_python(struct scan_scope s, const char *first) {
  const char *python = s.python ? s.python : scope_find_program(&s, "python3");
  struct python_process p = {s, .version = python ? minor_version(python) : ""};
  if (first)
    add_folder(&p.path, first);
  struct texts listed = path_list(s.folder, scope_variable(&s, "PYTHONPATH"));
  for (size_t i = 0; i < listed.count; i++)
    add_folder(&p.path, listed.items[i]);
  const char *prefix = python ? path_environment(python) : NULL;
  if (!prefix && home_folder())
    prefix = path_from(home_folder(), ".local");
  if (prefix)
    add_editable_projects(&p.path, text_format("%s/lib/python%s/site-packages", prefix, p.version));
  if (s.is_managed) { /* the tool will install the project, where it has not done so yet */
    add_folder(&p.path, s.folder);
    add_folder(&p.path, path_from(s.folder, "src"));
  }
  return p;
}

/* ---- What it runs ---- */

enum finding_kind scan_python_script(struct scan_scope s, const char *path) {
  SCOPED_POOL(pool);
  if (!path_is_file(path) &&
      !text_ends_with(path, ".py")) { /* it may be a folder, if only elsewhere */
    findings_add(s.findings,
                 finding_of_error(scope_key(&s, "script", path_key(path)), path, ENOENT));
    path = path_from(path, "__main__.py");
  }
  enum finding_kind kind = scope_enter(&s, path);
  if (kind == FOUND_FILE || kind == FOUND_TOOL) {
    struct python_process p = start_python(s, kind == FOUND_FILE ? path_origin(path) : NULL);
    python_run_source(&p, source_text(&pool, path), path);
  }
  return kind;
}

enum finding_kind scan_python_module(struct scan_scope s, const char *name) {
  s.key = scope_key(&s, "-m", name);
  struct python_process p = start_python(s, s.folder);
  return python_run_module(&p, name);
}

static void scan_code(struct scan_scope s, const char *code) {
  struct python_process p = start_python(s, s.folder);
  python_run_source(&p, code, NULL);
}

/* Takes the interpreter's own options, and gives 'c' or 'm' with its value, or else 0. */
static char read_options(struct scan_scope *s, const char *const **words, const char **value) {
  while (**words && (text_starts_with(**words, UNKNOWN) || (***words == '-' && (**words)[1]))) {
    const char *word = *(*words)++;
    const char *letter = word[1] == '-' ? "" : word + strcspn(word, "cmWX");
    if (word[1] != '-' && strcspn(word, "EI") < (size_t)(letter - word))
      scope_set(s, "PYTHONPATH", NULL);
    if (!*letter)
      continue;
    *value = letter[1] ? letter + 1 : **words ? *(*words)++ : "";
    if (*letter == 'c' || *letter == 'm')
      return *letter;
  }
  return 0;
}

void scan_python_command(struct scan_scope s, const char *const *words) {
  const char *word = *words++, *value = "";
  s.python = scope_find_program(&s, word);
  if (!s.is_managed)
    findings_add(s.findings,
                 describe_interpreter(scope_key(&s, "python", basename(word)), word, s.python));
  char option = read_options(&s, &words, &value);
  enum finding_kind kind = FOUND_FILE;
  if (option == 'm')
    kind = scan_python_module(s, value);
  else if (option == 'c')
    scan_code(s, value);
  else if (*words && strcmp(*words, "-") != 0)
    kind = scan_python_script(s, path_from(s.folder, *words++));
  else if (s.input)
    scan_code(s, s.input);
  if (kind == FOUND_FILE)
    scan_arguments(s, words);
  else
    scan_launchers_arguments(s, words);
}
