#include "text.h"

#include "cli.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

struct block {
  struct block *earlier;
  max_align_t memory[];
};

/* Keeps every block in reach, so that none counts as a leak. */
static struct block *volatile latest;

void *lasting_alloc(size_t count, size_t size) {
  struct block *block = cli_alloc(1, sizeof *block + count * size);
  block->earlier = latest;
  latest = block;
  return block->memory;
}

char *text_format(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *text = lasting_alloc(size, 1);
  va_start(arguments, format);
  vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return text;
}

char *text_replace(const char *text, char character, const char *replacement) {
  char *result = lasting_alloc(strlen(text) + 1, strlen(replacement) + 1);
  for (char *end = result; *text; text++) {
    if (*text == character)
      end = stpcpy(end, replacement);
    else
      *end++ = *text;
  }
  return result;
}

char *text_quote(const char *text) {
  return text_format("'%s'", text_replace(text, '\'', "'\\''"));
}

bool text_starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

char *text_before(const char *text, char character) {
  return text_format("%.*s", (int)(strchrnul(text, character) - text), text);
}

bool text_is_plain(const char *text) {
  if (!text || !*text || *text == '-')
    return false;
  for (; *text; text++)
    if (!isalnum((unsigned char)*text) && !strchr("._-:@+", *text))
      return false;
  return true;
}

void texts_add(struct texts *list, const char *text) {
  if (list->count + 1 >= list->capacity) {
    list->capacity = 2 * list->capacity + 16;
    const char **items = lasting_alloc(list->capacity, sizeof *items);
    for (size_t i = 0; i < list->count; i++)
      items[i] = list->items[i];
    list->items = items;
  }
  list->items[list->count++] = text;
}

void texts_add_all(struct texts *list, const char *const *until_null) {
  for (; until_null && *until_null; until_null++)
    texts_add(list, *until_null);
}
