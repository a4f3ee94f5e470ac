/* A command: which program it names, and which of its arguments that program would run in turn. */
#include "places.h"
#include "scan.h"

#include <elf.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

enum { DEEPEST_COMMAND = 32 };

#define PYTHONS "python*([0-9.])?(t)|pypy*([0-9.])"
#define SHELLS "sh|ash|bash|dash|ksh|zsh"
#define INTERPRETERS "java|julia|lua|node|perl|php|Rscript|ruby|tclsh"
#define WRAPPERS                                                                                 \
  "chrt|command|compute-sanitizer|env|exec|flock|gdb|ionice|ltrace|ncu|nice|nohup|nsys|numactl|" \
  "perf|prlimit|setsid|stdbuf|strace|sudo|taskset|time|timeout|unbuffer|valgrind|xargs"
#define ENVIRONMENT_MANAGERS "conda|hatch|mamba|micromamba|pdm|pipenv|pixi|poetry|uv"
#define CONFIGURATIONS "*.cfg|*.conf|*.gin|*.ini|*.toml|*.yaml|*.yml"

bool word_matches(const char *word, const char *patterns) {
  SCOPED_POOL(pool);
  const char *any = pool_printf(&pool, "@(%s)", patterns);
  return any && !fnmatch(any, word, FNM_EXTMATCH);
}

/* A file's first line, as far as the kernel reads it; or "" if the file cannot be run. */
static const char *first_line(const char *path) {
  char line[256];
  FILE *file = path_is_file(path) && !access(path, X_OK) ? fopen(path, "re") : NULL;
  if (!file)
    return "";
  const char *text = fgets(line, sizeof line, file) ? text_format("%s", line) : "";
  fclose(file);
  return text;
}

static const char *program_key(const struct scan_scope *s, const char *word) {
  return scope_key(s, "program", strchr(word, '/') ? path_key(path_from(s->folder, word)) : word);
}

static bool scan_program(struct scan_scope s, const char *const *words);

/* ---- Arguments ---- */

/* JSON is as often data or a result, so its option must say what it is. */
static bool is_configuration(const char *option, const char *path) {
  if (text_ends_with(path, ".json"))
    return *option == '-' && (strstr(option, "conf") || strstr(option, "deepspeed"));
  return word_matches(path, CONFIGURATIONS);
}

void scan_configuration(struct scan_scope s, const char *path) {
  const char *key = scope_key(&s, "configuration", path_key(path));
  findings_add(s.findings, finding_of_contents(key, FOUND_CONFIGURATION, path));
}

/* Returns whether the word is a program, so that the words after it are its own. */
static bool scan_argument(struct scan_scope s, const char *option, const char *const *words) {
  const char *word = words[0], *sign = strchr(word, '=');
  const char *path = path_from(s.folder, sign ? sign + 1 : word);
  bool is_value = *option == '-' && strcmp(option, "--") != 0 && !strchr(option, '=');
  if (!s.python && !is_value &&
      (word_matches(basename(word), PYTHONS) || word_matches(word, SHELLS)))
    return scan_program(s, words);
  if (text_ends_with(path, ".py")) {
    scan_python_script(s, path);
  } else if (text_ends_with(path, ".sh")) {
    scan_shell_script(s, path, words + 1);
  } else if (is_configuration(sign ? word : option, path)) {
    scan_configuration(s, path);
  } else if (!sign && strchr(word, '/')) {
    const char *line = first_line(path);
    if (text_starts_with(line, "#!") || text_starts_with(line, ELFMAG))
      return scan_program(s, words);
    findings_add(s.findings, finding_of_error(program_key(&s, word), path, ENOENT));
  }
  return false;
}

void scan_arguments(struct scan_scope s, const char *const *words) {
  for (const char *option = ""; *words && !findings_are_full(s.findings); option = *words++)
    if (scan_argument(s, option, words))
      return;
}

/* For torchrun, -m is a flag, and other options may come between it and the module. */
void scan_launchers_arguments(struct scan_scope s, const char *const *words) {
  bool has_flag = false;
  for (const char *const *word = words; *word; word++) {
    if (has_flag && **word != '-' && scan_python_module(s, *word) == FOUND_FILE)
      break;
    has_flag |= word_matches(*word, "-m|--module");
  }
  scan_arguments(s, words);
}

/* The wrappers' options are many, so the first word that names a program is taken for the command.
 */
static void scan_wrapped(struct scan_scope s, const char *const *words) {
  for (const char *const *word = words; *word; word++) {
    if (text_starts_with(*word, "--chdir="))
      s.folder = path_from(s.folder, strchr(*word, '=') + 1);
    else if (word_matches(*word, "-C|--chdir") && word[1])
      s.folder = path_from(s.folder, *++word);
    else if (**word != '-' && !scope_assign(&s, *word) && scan_program(s, word))
      return;
  }
  scan_arguments(s, words);
}

/* Of another language than Python, only the script itself is known. */
static void scan_interpreted(struct scan_scope s, const char *const *words) {
  while (*words && **words == '-')
    words++;
  if (*words)
    scope_enter(&s, path_from(s.folder, *words));
}

/* ---- Programs ---- */

static void scan_with_interpreter(struct scan_scope s, const char *line, const char *path,
                                  const char *const *arguments) {
  struct texts words = text_split(line + strlen("#!"), " \t\r\n");
  texts_add(&words, path_absolute(path));
  texts_add_all(&words, arguments);
  scan_command(s, words.items);
}

static void scan_executable(struct scan_scope s, enum finding_kind kind, const char *path,
                            const char *const *arguments) {
  const char *line = first_line(path);
  if (text_starts_with(line, "#!") && (kind == FOUND_FILE || strstr(line, "python"))) {
    scan_with_interpreter(s, line, path, arguments);
  } else if (kind == FOUND_TOOL) {
    scan_launchers_arguments(s, arguments);
  } else if (kind == FOUND_FILE && text_starts_with(line, ELFMAG)) {
    scan_libraries(s, path);
    scan_arguments(s, arguments);
  } else if (kind == FOUND_FILE) {
    scan_shell_script(s, path, arguments); /* as execvp has it */
  }
}

static enum finding_kind note_program(const struct scan_scope *s, const char *word,
                                      const char *path) {
  const char *key = program_key(s, word);
  struct finding f = {key, FOUND_TOOL, path ? path_portable(path) : word, .identity = ""};
  if (!path || !path_is_file(path))
    f.kind = FOUND_NOTHING;
  else if (access(path, X_OK))
    f = finding_of_error(key, path, errno);
  else if (!word_matches(basename(word), ENVIRONMENT_MANAGERS))
    return scope_note(s, key, path).kind;
  findings_add(s->findings, f);
  return f.kind;
}

/* Returns whether the first word names a program. The system's own programs take files as data,
 * apart from those in the lists above. */
static bool scan_program(struct scan_scope s, const char *const *words) {
  const char *name = basename(words[0]), *const *arguments = words + 1;
  if (++s.depth > DEEPEST_COMMAND || findings_are_full(s.findings) || !strcmp(name, "rondo"))
    return true;
  if (word_matches(name, PYTHONS)) {
    scan_python_command(s, words);
    return true;
  }
  const char *path = scope_find_program(&s, words[0]);
  enum finding_kind kind = note_program(&s, words[0], path);
  bool is_users = kind == FOUND_FILE; /* whatever its name */
  if (!is_users && word_matches(name, SHELLS)) {
    scan_shell_arguments(s, arguments);
  } else if (!is_users && word_matches(name, WRAPPERS)) {
    scan_wrapped(s, arguments);
  } else if (word_matches(name, INTERPRETERS)) {
    scan_interpreted(s, arguments);
  } else if (word_matches(name, ENVIRONMENT_MANAGERS)) {
    s.is_managed = true;
    scope_prefer(&s, path_from(s.folder, ".venv/bin"));
    scan_launchers_arguments(s, arguments);
  } else if (path && kind != FOUND_NOTHING && kind != FOUND_UNUSABLE) {
    scan_executable(s, kind, path, arguments);
  } else {
    return false;
  }
  return true;
}

/* What names no program may be a shell's function or loop, or be made by the job. */
void scan_command(struct scan_scope s, const char *const *words) {
  if (*words && !scan_program(s, words))
    scan_launchers_arguments(s, words + 1);
}
