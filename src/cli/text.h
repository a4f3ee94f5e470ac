/* Strings and lists of them, for command lines and messages. They last as long as the process. */
#ifndef RONDO_CLI_TEXT_H
#define RONDO_CLI_TEXT_H

#include <stdbool.h>
#include <stddef.h>

__attribute__((format(printf, 1, 2))) char *text_format(const char *format, ...);

/* Puts `replacement` for each `character`. */
char *text_replace(const char *text, char character, const char *replacement);

/* As one word of a shell's command. */
char *text_quote(const char *text);

bool text_starts_with(const char *text, const char *start);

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
void texts_add_all(struct texts *list, const char *const *until_null);
#define TEXTS_ADD(list, ...) texts_add_all(list, (const char *const[]){__VA_ARGS__, NULL})

/* Zeroed memory that lasts likewise. */
void *lasting_alloc(size_t count, size_t size);

#endif
