#include "python_source.h"

#include <ctype.h>
#include <string.h>

/* ---- Tokens ---- */

struct python_token {
  enum { TOKEN_END, TOKEN_NAME, TOKEN_STRING, TOKEN_SIGN } kind; /* a name includes its dots */
  const char *start;                                             /* inside a string's quotes */
  int length;
};

struct python_lexer {
  const char *at;
  int brackets;
};

static bool is_in_name(char c) {
  return isalnum((unsigned char)c) || c == '_' || c == '.' || (unsigned char)c >= 0x80;
}

static bool is_newline(char c) { return c == '\n' || c == '\r'; }

/* Of a backslash and what it escapes. */
static int escape_length(const char *at) {
  return text_starts_with(at, "\\\r\n") ? 3 : 1 + !!at[1];
}

static void skip_blanks(struct python_lexer *l) {
  for (;;) {
    if (*l->at == '#')
      l->at += strcspn(l->at, "\r\n");
    else if (*l->at == '\\')
      l->at += escape_length(l->at);
    else if (isspace((unsigned char)*l->at) && (l->brackets > 0 || !is_newline(*l->at)))
      l->at++;
    else
      return;
  }
}

static struct python_token read_string(struct python_lexer *l) {
  const char *opening = l->at;
  size_t quotes = opening[1] == *opening && opening[2] == *opening ? 3 : 1;
  const char *start = opening + quotes, *end = start;
  while (*end && (*end != *opening || strncmp(end, opening, quotes) != 0) &&
         (quotes == 3 || !is_newline(*end)))
    end += *end == '\\' ? escape_length(end) : 1;
  l->at = end + (*end == *opening ? quotes : 0);
  return (struct python_token){TOKEN_STRING, start, (int)(end - start)};
}

/* TOKEN_END ends a statement. */
static struct python_token read_token(struct python_lexer *l) {
  skip_blanks(l);
  const char *start = l->at;
  if (*start == '"' || *start == '\'')
    return read_string(l);
  while (is_in_name(*l->at))
    l->at++;
  if (l->at > start)
    return (struct python_token){TOKEN_NAME, start, (int)(l->at - start)};
  l->at += *start != '\0';
  if (!*start || *start == ';' || is_newline(*start))
    return (struct python_token){TOKEN_END, start, 0};
  l->brackets += strchr("([{", *start) != NULL;
  l->brackets -= strchr(")]}", *start) && l->brackets > 0;
  return (struct python_token){TOKEN_SIGN, start, 1};
}

static bool token_starts_with(struct python_token t, const char *text) {
  return t.kind != TOKEN_STRING && *t.start == *text && t.length >= (int)strlen(text) &&
         text_starts_with(t.start, text);
}

static bool token_is(struct python_token t, const char *text) {
  return token_starts_with(t, text) && t.length == (int)strlen(text);
}

/* ---- Statements ---- */

static void mention(python_mention_list *list, enum mention_kind kind, const char *prefix,
                    struct python_token t) {
  LASTING_PUSH(list,
               (struct python_mention){kind, text_format("%s%.*s", prefix, t.length, t.start)});
}

/* Reads "a, b as c" or "(a, b)", and returns the token after it. */
static struct python_token read_imported(struct python_lexer *l, python_mention_list *list,
                                         const char *prefix) {
  struct python_token t = read_token(l);
  if (token_is(t, "("))
    t = read_token(l);
  while (t.kind == TOKEN_NAME) {
    mention(list, MENTION_MODULE, prefix, t);
    t = read_token(l);
    if (token_is(t, "as")) {
      read_token(l);
      t = read_token(l);
    }
    if (!token_is(t, ","))
      break;
    t = read_token(l);
  }
  return t;
}

/* Likewise, after "from", which may also belong to a raise or a yield. */
static struct python_token read_from(struct python_lexer *l, python_mention_list *list) {
  const char *module = "";
  struct python_token t = read_token(l);
  for (; t.kind == TOKEN_NAME && !token_is(t, "import"); t = read_token(l))
    module = text_format("%s%.*s", module, t.length, t.start);
  if (!*module || !token_is(t, "import"))
    return t;
  LASTING_PUSH(list, (struct python_mention){MENTION_MODULE, module});
  return read_imported(l, list,
                       module[strlen(module) - 1] == '.' ? module : text_format("%s.", module));
}

/* After a name that starts so, the strings of a statement are mentions. */
static const struct mentioning_name {
  const char *start;
  enum mention_kind kind;
  const char *prefix;
} mentioning_names[] = {
    {"importlib.import_module", MENTION_MODULE, ""},
    {"import_module", MENTION_MODULE, ""},
    {"__import__", MENTION_MODULE, ""},
    {"runpy.run_module", MENTION_MODULE, ""},
    {"__all__", MENTION_MODULE, "."}, /* for "import *" */
    {"sys.path", MENTION_FOLDER, ""},
    {"subprocess.", MENTION_COMMAND, ""},
    {"sys.executable", MENTION_COMMAND, ""},
    {"os.system", MENTION_COMMAND, ""},
    {"os.exec", MENTION_COMMAND, ""},
    {"runpy.run_path", MENTION_COMMAND, ""},
    {"importlib.util.spec_from_file_location", MENTION_COMMAND, ""},
    {0},
};

static const struct mentioning_name *find_mentioning_name(struct python_token t) {
  for (const struct mentioning_name *name = mentioning_names; name->start; name++)
    if (token_starts_with(t, name->start))
      return name;
  return NULL;
}

static void read_statement(struct python_lexer *l, python_mention_list *list) {
  const struct mentioning_name *name = NULL;
  for (struct python_token t = read_token(l); t.kind != TOKEN_END;) {
    if (token_is(t, "import")) {
      t = read_imported(l, list, "");
    } else if (token_is(t, "from")) {
      t = read_from(l, list);
    } else {
      if (name && t.kind == TOKEN_STRING)
        mention(list, name->kind, name->prefix, t);
      else if (!name && t.kind == TOKEN_NAME)
        name = find_mentioning_name(t);
      t = read_token(l);
    }
  }
  if (name && name->kind == MENTION_FOLDER)
    LASTING_PUSH(list, (struct python_mention){MENTION_FOLDER, ""});
}

python_mention_list python_mentions(const char *source) {
  python_mention_list list = {0};
  for (struct python_lexer l = {.at = source}; *l.at;)
    read_statement(&l, &list);
  return list;
}
