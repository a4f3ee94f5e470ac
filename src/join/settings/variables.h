/* Environment variables. An empty one counts as unset. */
#ifndef RONDO_JOIN_SETTINGS_VARIABLES_H
#define RONDO_JOIN_SETTINGS_VARIABLES_H

#include "base/error.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* NULL if it is unset, or if there is no name. */
static inline const char *variable(const char *name) {
  const char *value = name ? getenv(name) : NULL;
  return value && *value ? value : NULL;
}

static inline bool variable_is(const char *name, const char *value) {
  const char *text = variable(name);
  return text && !strcmp(text, value);
}

/* Whether both are set, to the same value. */
static inline bool variables_match(const char *name, const char *other) {
  return variable(other) && variable_is(name, variable(other));
}

/* Leaves `out` alone if the variable is unset. */
static inline rondo_status variable_read_int(const char *name, int least, int most, int *out) {
  const char *text = variable(name);
  if (!text)
    return RONDO_OK;
  char *end;
  long number = strtol(text, &end, 10);
  if (end == text || end[strspn(end, " \t\r\n")] || number < least || number > most)
    return FAIL(RONDO_INVALID, "%s must be a number from %d to %d, not '%s'", name, least, most,
                text);
  *out = (int)number;
  return RONDO_OK;
}

#endif
