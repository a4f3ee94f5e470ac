#include "cli.h"

#include <ctype.h>
#include <string.h>

struct pool lasting_pool;

void *lasting_check(void *memory) {
  if (lasting_pool.failed)
    cli_exit(EXIT_FAILED, "out of memory");
  return memory;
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

const char *text_word(const char *text) {
  return text_is_plain(text_replace(text_replace(text, '/', "_"), ',', "_")) ? text
                                                                             : text_quote(text);
}

bool text_starts_with(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

bool text_ends_with(const char *text, const char *end) {
  return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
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
  if (list->count + 1 >= list->capacity)
    list->items =
        lasting_check(pool_grow(&lasting_pool, list->items, &list->capacity, sizeof text));
  list->items[list->count++] = text;
  list->items[list->count] = NULL;
}

bool texts_has(const struct texts *list, const char *text) {
  for (size_t i = 0; i < list->count; i++)
    if (!strcmp(list->items[i], text))
      return true;
  return false;
}

void texts_add_once(struct texts *list, const char *text) {
  if (!texts_has(list, text))
    texts_add(list, text);
}

char *texts_join(const struct texts *list, const char *separator) {
  size_t size = 1;
  for (size_t i = 0; i < list->count; i++)
    size += strlen(separator) + strlen(list->items[i]);
  char *joined = lasting_alloc(size, 1), *end = joined;
  for (size_t i = 0; i < list->count; i++)
    end = stpcpy(stpcpy(end, i > 0 ? separator : ""), list->items[i]);
  return joined;
}

json_t *texts_json(const struct texts *list) {
  json_t *array = json_array();
  for (size_t i = 0; i < list->count; i++)
    json_array_append_new(array, json_string(list->items[i]));
  return array;
}

struct texts text_split(const char *text, const char *separators) {
  struct texts words = {0};
  for (char *rest = text_format("%s", text), *word; (word = strtok_r(rest, separators, &rest));)
    texts_add(&words, word);
  return words;
}

void texts_add_all(struct texts *list, const char *const *until_null) {
  for (; until_null && *until_null; until_null++)
    texts_add(list, *until_null);
}
