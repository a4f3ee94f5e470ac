/* Reading the JSON that the machines exchange, beside what inventory.h has. All accept NULL. */
#ifndef RONDO_CLI_SETUP_ENTRIES_H
#define RONDO_CLI_SETUP_ENTRIES_H

#include "cli/inventory/inventory.h"

#include <string.h>

/* Or 0. */
static inline int entry_number(const json_t *entry, const char *key) {
  return (int)json_integer_value(json_object_get(entry, key));
}

/* The first in an array that has this text under the key; or NULL. */
static inline json_t *entry_find(const json_t *entries, const char *key, const char *text) {
  for (size_t i = 0; i < json_array_size(entries); i++)
    if (!strcmp(inventory_text(json_array_get(entries, i), key), text))
      return json_array_get(entries, i);
  return NULL;
}

/* Of a machine's facts, or of its assignment. */
static inline json_t *entry_port(const json_t *machine, const char *name) {
  return entry_find(json_object_get(machine, "ports"), "name", name);
}

#endif
