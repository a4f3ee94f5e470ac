/* Turns a user's text into a JSON object, in bounded memory. */
#ifndef RONDO_BASE_JSON_TEXT_H
#define RONDO_BASE_JSON_TEXT_H

#include "base/error.h"

#include <jansson.h>

/* Refuses more than `most_values` values, or JSON_MOST_CONTAINERS lists and objects, before it
 * builds any. Messages start with `name`. */
rondo_status json_text_parse(const char *name, const char *text, size_t most_values, json_t **root);

enum { JSON_MOST_CONTAINERS = 1 << 20 };

#endif
