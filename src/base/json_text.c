/* Jansson's tree takes up to 75 times the room of its text, so values are counted first.
 *
 * Jansson 2.14 also ignores a failure to grow the buffer that holds the current token. It then
 * drops a character, reads past the buffer, or aborts. The buffer never shrinks, so the object gets
 * a first member that is longer than any token of the user's, and the parser gets that a byte at a
 * time, with a look at errno after each. Any later failure to allocate ends the parse. */
#include "base/json_text.h"

#include "base/util.h"

#include <errno.h>
#include <string.h>

#define SPACES " \t\r\n"

struct json_counts {
  size_t values, containers, longest_token;
};

static const char *token_end(const char *token) {
  if (*token != '"')
    return token + MAX(1, strcspn(token, SPACES "{}[],:\""));
  const char *c = token + 1;
  while (*c && *c != '"')
    c += *c == '\\' && c[1] ? 2 : 1;
  return c + (*c != '\0');
}

/* A key counts as a value until its colon comes. */
static struct json_counts count_tokens(const char *text) {
  struct json_counts counts = {0};
  for (const char *end; *(text += strspn(text, SPACES)); text = end) {
    end = token_end(text);
    counts.longest_token = MAX(counts.longest_token, (size_t)(end - text));
    counts.containers += *text == '{' || *text == '[';
    counts.values += !strchr("}],:", *text);
    counts.values -= *text == ':' && counts.values > 0;
  }
  return counts;
}

/* The parser's input: these pieces, one after another. */
enum { OPENING, PADDING_START, PADDING, PADDING_END, REST, PIECES };

struct input {
  struct piece {
    const char *text; /* NULL for the padding */
    size_t length;
  } pieces[PIECES], *next;
};

static size_t read_input(void *buffer, size_t room, void *context) {
  struct input *input = context;
  if (errno == ENOMEM)
    return (size_t)-1;
  struct piece *piece = input->next;
  size_t length = piece->text ? MIN(piece->length, room) : 1;
  memcpy(buffer, piece->text ? piece->text : "x", length);
  if (piece->text)
    piece->text += length;
  piece->length -= length;
  input->next += piece->length == 0 && piece < &input->pieces[REST];
  return length;
}

static int line_number(const char *text, const char *place) {
  int line = 1;
  for (; text < place; text++)
    line += *text == '\n';
  return line;
}

rondo_status json_text_parse(const char *name, const char *text, size_t most_values,
                             json_t **root) {
  const char *brace = text + strspn(text, SPACES);
  if (*brace != '{')
    return FAIL(RONDO_INVALID, "%s, line %d: expected a JSON object, in braces", name,
                line_number(text, brace));
  struct json_counts counts = count_tokens(text);
  if (counts.values > most_values)
    return FAIL(RONDO_TOO_LARGE, "%s is past the limit of %zu JSON values", name, most_values);
  if (counts.containers > JSON_MOST_CONTAINERS)
    return FAIL(RONDO_TOO_LARGE, "%s is past the limit of %d JSON lists and objects", name,
                JSON_MOST_CONTAINERS);

  /* The buffer doubles when a token's length reaches a power of two, so inside this padding. */
  size_t padding = 16;
  while (padding < counts.longest_token)
    padding *= 2;
  const char *rest = brace + 1, *end = rest[strspn(rest, SPACES)] == '}' ? "\"" : "\",";
  struct input input = {{{text, rest - text},
                         {"\"\":\"", 4},
                         {NULL, padding},
                         {end, strlen(end)},
                         {rest, strlen(rest)}},
                        input.pieces};
  json_error_t error;
  errno = 0;
  *root = json_load_callback(read_input, &input, JSON_REJECT_DUPLICATES, &error);
  if (*root)
    json_object_del(*root, "");
  else if (errno == ENOMEM)
    return FAIL(RONDO_NO_MEMORY, "out of memory while reading %s", name);
  else
    return FAIL(RONDO_INVALID, "%s, line %d: %s", name, error.line, error.text);
  return RONDO_OK;
}
