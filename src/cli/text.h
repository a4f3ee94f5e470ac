/* Memory that lasts as long as the command, and the strings and lists of them that live in it.
 * Running out of it ends the command. */
#ifndef RONDO_CLI_TEXT_H
#define RONDO_CLI_TEXT_H

#include "base/pool.h"

#include <jansson.h>

extern struct pool lasting_pool;
void *lasting_check(void *memory);

#define lasting_alloc(count, size) lasting_check(pool_alloc(&lasting_pool, count, size))
#define LASTING_PUSH(vector, ...)                    \
  do {                                               \
    VECTOR_PUSH(&lasting_pool, vector, __VA_ARGS__); \
    lasting_check(NULL);                             \
  } while (0)
#define text_format(...) ((char *)lasting_check(pool_printf(&lasting_pool, __VA_ARGS__)))

/* Puts `replacement` for each `character`. */
char *text_replace(const char *text, char character, const char *replacement);

/* As one word of a shell's command. */
char *text_quote(const char *text);

/* Likewise, but without quotes if it needs none. */
const char *text_word(const char *text);

bool text_starts_with(const char *text, const char *start);
bool text_ends_with(const char *text, const char *end);

/* Up to the first `character`, or all of it. */
char *text_before(const char *text, char character);

/* Whether it is a name that neither a shell nor ssh reads anything into. Accepts NULL. */
bool text_is_plain(const char *text);

/* It starts zeroed. Once it has an item, a NULL follows the last. */
struct texts {
  const char **items;
  size_t count, capacity;
};

void texts_add(struct texts *list, const char *text);
void texts_add_once(struct texts *list, const char *text);
void texts_add_all(struct texts *list, const char *const *until_null);
#define TEXTS_ADD(list, ...) texts_add_all(list, (const char *const[]){__VA_ARGS__, NULL})

bool texts_has(const struct texts *list, const char *text);
char *texts_join(const struct texts *list, const char *separator);
json_t *texts_json(const struct texts *list);

/* Leaves out empty words. */
struct texts text_split(const char *text, const char *separators);

#endif
