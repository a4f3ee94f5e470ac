/* A shell script: its simple commands in the order of the text, with the variables and the folder
 * that each would have. wordexp cannot do this: it knows neither lists nor a script's variables,
 * and either runs a $(...) or refuses the line. */
#include "places.h"
#include "scan.h"

#include <ctype.h>
#include <string.h>

enum { DEEPEST_NESTING = 32, LONGEST_WORD = 16 << 10 };

struct shell_reader {
  const char *at;
  const char *after_document; /* where the next line starts, if this one has a here-document */
  const char *script;         /* $0 */
  const char *const *arguments;
  int nesting;
};

/* The words of one simple command. */
struct shell_words {
  struct texts done;
  struct byte_queue last;
  bool has_last; /* even if it is empty, as "" is */
};

static const char *read_list(struct shell_reader *r, struct scan_scope *s, char closer);

/* ---- Words ---- */

static void add_text(struct shell_words *w, const char *text, size_t length) {
  if (length > 0 && queue_length(&w->last) + length <= LONGEST_WORD)
    queue_add(&w->last, text, length);
  w->has_last = true;
}

static void end_word(struct shell_words *w) {
  if (w->has_last)
    texts_add(&w->done, text_format("%.*s", (int)queue_length(&w->last), queue_front(&w->last)));
  queue_free(&w->last);
  w->has_last = false;
}

/* Outside quotes and assignments, blanks in a value part words. */
static void add_value(struct shell_words *w, const char *value, bool is_quoted) {
  is_quoted |= memchr(queue_front(&w->last), '=', queue_length(&w->last)) != NULL;
  for (value = value ? value : UNKNOWN; *value; value++) {
    if (!is_quoted && isspace((unsigned char)*value))
      end_word(w);
    else
      add_text(w, value, 1);
  }
}

static const char *read_name(struct shell_reader *r) {
  const char *start = r->at;
  if (*r->at && strchr("0123456789@*#?$!-", *r->at))
    r->at++;
  else
    while (isalnum((unsigned char)*r->at) || *r->at == '_')
      r->at++;
  return text_format("%.*s", (int)(r->at - start), start);
}

/* Or NULL. */
static const char *value_of(const struct shell_reader *r, const struct scan_scope *s,
                            const char *name) {
  if (!strcmp(name, "0") || !strcmp(name, "BASH_SOURCE"))
    return r->script;
  if (!isdigit((unsigned char)*name))
    return scope_variable(s, name);
  const char *const *argument = r->arguments;
  for (int place = 1; place < *name - '0' && *argument; place++)
    argument++;
  return *argument;
}

static void read_text(struct shell_reader *r, struct scan_scope *s, struct shell_words *w,
                      const char *ends, bool is_quoted);

/* What is left of a word, as one string. */
static const char *read_string(struct shell_reader *r, struct scan_scope *s, const char *ends) {
  struct shell_words w = {0};
  read_text(r, s, &w, ends, false);
  end_word(&w);
  return texts_join(&w.done, " ");
}

/* After "${". */
static const char *read_braced(struct shell_reader *r, struct scan_scope *s) {
  const char *value = value_of(r, s, read_name(r));
  r->at += text_starts_with(r->at, "[0]") ? strlen("[0]") : 0;
  const char *rest = read_string(r, s, "}");
  r->at += *r->at != '\0';
  bool is_set = value && (*value || *rest != ':');
  const char *sign = rest + (*rest == ':');
  if (*sign == '-' || *sign == '=')
    return is_set ? value : sign + 1;
  if (*sign == '+')
    return is_set ? sign + 1 : "";
  if (value && !strcmp(rest, "%/*"))
    return path_above(value);
  return !*rest || *sign == '?' ? value : NULL;
}

static const char *read_subshell(struct shell_reader *r, const struct scan_scope *s, char closer) {
  struct scan_scope child = *s;
  return read_list(r, &child, closer);
}

/* At a "$" or a "`". */
static void read_expansion(struct shell_reader *r, struct scan_scope *s, struct shell_words *w,
                           bool is_quoted) {
  if (*r->at++ == '`') {
    add_value(w, read_subshell(r, s, '`'), is_quoted);
  } else if (*r->at == '(' || *r->at == '{') {
    add_value(w, *r->at++ == '(' ? read_subshell(r, s, ')') : read_braced(r, s), is_quoted);
  } else if (*r->at == '@' || *r->at == '*') {
    r->at++;
    for (const char *const *argument = r->arguments; *argument; argument++) {
      if (argument > r->arguments)
        end_word(w);
      add_value(w, *argument, is_quoted);
    }
  } else {
    add_value(w, value_of(r, s, read_name(r)), is_quoted);
  }
}

static bool is_at_home(const struct shell_reader *r, const struct shell_words *w) {
  size_t length = queue_length(&w->last);
  return *r->at == '~' && strchr("/:; \t\r\n", r->at[1]) &&
         (length == 0 || strchr("=:", queue_front(&w->last)[length - 1]));
}

/* Up to one of `ends` that is not quoted. */
static void read_text(struct shell_reader *r, struct scan_scope *s, struct shell_words *w,
                      const char *ends, bool is_quoted) {
  if (++r->nesting > DEEPEST_NESTING)
    r->at += strlen(r->at);
  while (*r->at && !strchr(ends, *r->at)) {
    if (*r->at == '$' || *r->at == '`') {
      read_expansion(r, s, w, is_quoted);
    } else if (*r->at == '\\' && r->at[1] && (!is_quoted || strchr("$`\"\\\n", r->at[1]))) {
      if (!strchr("\r\n", r->at[1]))
        add_text(w, r->at + 1, 1);
      r->at += text_starts_with(r->at, "\\\r\n") ? 3 : 2;
    } else if (!is_quoted && *r->at == '\'') {
      const char *end = strchrnul(r->at + 1, '\'');
      add_text(w, r->at + 1, end - r->at - 1);
      r->at = end + (*end != '\0');
    } else if (!is_quoted && *r->at == '"') {
      r->at++;
      w->has_last |= !text_starts_with(r->at, "$@");
      read_text(r, s, w, "\"", true);
      r->at += *r->at != '\0';
    } else if (!is_quoted && is_at_home(r, w)) {
      r->at++;
      add_value(w, scope_variable(s, "HOME"), true);
    } else {
      add_text(w, r->at++, 1);
    }
  }
  r->nesting--;
}

/* ---- Commands ---- */

static void read_file(struct scan_scope *s, const char *path, const char *const *arguments) {
  SCOPED_POOL(pool);
  struct scan_scope caller = *s;
  if (scope_enter(s, path) == FOUND_FILE) {
    struct shell_reader r = {source_text(&pool, path), .script = path_absolute(path),
                             .arguments = arguments};
    read_list(&r, s, '\0');
  }
  s->key = caller.key;
  s->scripts = caller.scripts;
}

/* The files that set up a login or an environment are each machine's own. */
static void source(struct shell_reader *r, struct scan_scope *s, const char *word) {
  const char *path = path_from(s->folder, word);
  if (text_ends_with(path, "bin/activate"))
    scope_prefer(s, path_above(path));
  else if (word_matches(basename(path), "*.env|.env.*"))
    scan_configuration(*s, path);
  else if (!word_matches(path, "?(*/)@(.*shrc|.*profile|profile.d/*)"))
    read_file(s, path, r->arguments);
}

static void change_folder(struct scan_scope *s, const char *word) {
  if (strstr(word, UNKNOWN) || !strcmp(word, "-"))
    return;
  s->folder = path_from(s->folder, word);
  scope_set(s, "PWD", path_absolute(s->folder));
}

/* What the commands print with which scripts find their own files; or NULL. */
static const char *known_output(const struct scan_scope *s, const char *name, const char *last) {
  if (!strcmp(name, "pwd"))
    return path_absolute(s->folder);
  if (!strcmp(name, "dirname"))
    return path_above(last);
  if (word_matches(name, "realpath|readlink")) {
    const char *path = path_from(s->folder, last);
    return path_is_link(path) ? path_real(path) : path_absolute(path);
  }
  return word_matches(name, "which|command") ? last : NULL;
}

static bool only_asks(const char *const *words) {
  return word_matches(words[0], "type|hash|\\[\\[") ||
         (!strcmp(words[0], "command") && words[1] && word_matches(words[1], "-[vV]"));
}

/* Returns its output, or NULL if that is not known. */
static const char *follow_command(struct shell_reader *r, struct scan_scope *s,
                                  const struct texts *list) {
  const char *const *words = list->items, *last = words[list->count - 1];
  while (*words && word_matches(*words, "if|then|elif|else|while|until|do|{|!|eval"))
    words++;
  struct scan_scope child = *s;
  while (*words && scope_assign(&child, *words))
    words++;
  if (!*words) {
    *s = child;
  } else if (word_matches(*words, "export|local|declare|readonly")) {
    while (*++words)
      scope_assign(s, *words);
  } else if (word_matches(*words, "cd|pushd") && words[1]) {
    change_folder(s, last);
  } else if (word_matches(*words, ".|source") && words[1]) {
    source(r, s, words[1]);
  } else if (!strcmp(*words, "shift")) {
    r->arguments += *r->arguments != NULL;
  } else if (words[1] && !strcmp(words[1], "activate")) { /* as conda's */
    s->is_managed = true;
  } else {
    if (!only_asks(words))
      scan_command(child, words);
    return known_output(s, *words, last);
  }
  return NULL;
}

/* ---- Lists ---- */

#define WORD_ENDS " \t\r\n;&|()<>"

/* The lines after this one, up to one that is `mark`; or NULL. */
static const char *take_document(struct shell_reader *r, const char *mark) {
  const char *start = strchr(r->at, '\n');
  for (const char *end = start; end && *mark; end = strchr(end + 1, '\n')) {
    const char *line = end + 1 + strspn(end + 1, "\t");
    if (text_starts_with(line, mark) && strchr("\r\n", line[strlen(mark)])) {
      r->after_document = line + strlen(mark);
      return text_format("%.*s", (int)(end - start), start);
    }
  }
  return NULL;
}

/* Returns a here-document, if that is what it is. */
static const char *read_redirection(struct shell_reader *r, struct scan_scope *s) {
  bool is_document = strspn(r->at, "<") == 2;
  r->at += strspn(r->at, "<>&|-");
  r->at += strspn(r->at, " \t");
  const char *word = read_string(r, s, WORD_ENDS "`");
  return is_document ? take_document(r, word) : NULL;
}

/* Reads a simple command and follows it. An empty one leaves `output` alone. */
static void read_command(struct shell_reader *r, struct scan_scope *s, char closer,
                         const char **output) {
  struct shell_words w = {0};
  const char *inherited_input = s->input;
  for (;;) {
    r->at += strspn(r->at, " \t\r");
    if (*r->at == '#')
      r->at = strchrnul(r->at, '\n');
    const char *after_number = r->at + strspn(r->at, "0123456789");
    if (*after_number == '<' || *after_number == '>') {
      r->at = after_number;
      const char *document = read_redirection(r, s);
      s->input = document ? document : s->input;
    } else if (*r->at == closer || strchr(WORD_ENDS, *r->at)) {
      break;
    } else {
      read_text(r, s, &w, closer == '`' ? WORD_ENDS "`" : WORD_ENDS, false);
      end_word(&w);
    }
  }
  if (w.done.count > 0)
    *output = follow_command(r, s, &w.done);
  s->input = inherited_input;
}

/* Up to and including `closer`. Returns the last command's output, or NULL. */
static const char *read_list(struct shell_reader *r, struct scan_scope *s, char closer) {
  const char *output = NULL;
  if (++r->nesting > DEEPEST_NESTING)
    r->at += strlen(r->at);
  while (*r->at && !findings_are_full(s->findings)) {
    read_command(r, s, closer, &output);
    char sign = *r->at;
    r->at += sign != '\0';
    if (sign == closer)
      break;
    if (sign == '(')
      read_subshell(r, s, ')');
    if (sign == '\n' && r->after_document) {
      r->at = r->after_document;
      r->after_document = NULL;
    }
  }
  r->nesting--;
  return output;
}

void scan_shell_script(struct scan_scope s, const char *path, const char *const *arguments) {
  s.python = NULL;
  read_file(&s, path, arguments);
}

void scan_shell_arguments(struct scan_scope s, const char *const *words) {
  bool has_code = false;
  while (*words && (**words == '-' || **words == '+')) {
    const char *option = *words++;
    if (text_starts_with(option, "--"))
      continue;
    has_code |= strchr(option, 'c') != NULL;
    words += *words && strpbrk(option, "oO"); /* as in -euo pipefail */
  }
  if (*words && has_code) {
    struct shell_reader r = {words[0], .script = words[1], .arguments = words + 1 + !!words[1]};
    read_list(&r, &s, '\0');
  } else if (*words) {
    scan_shell_script(s, path_from(s.folder, *words), words + 1);
    scan_arguments(s, words + 1); /* which the script may take in ways that are not followed */
  }
}
