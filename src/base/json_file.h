/* The versioned JSON files that users keep. Keys match in any letter case. */
#ifndef RONDO_BASE_JSON_FILE_H
#define RONDO_BASE_JSON_FILE_H

#include "base/error.h"

#include <jansson.h>

/* Reads an object whose "version", 1 if absent, is at most `newest_version`. `most_values` is
 * set above what the format's largest file holds. */
rondo_status json_file_read(const char *path, int newest_version, size_t most_values,
                            json_t **root);

/* Finds the values of the NULL-terminated `keys`; an absent or null one gives NULL. Any other key
 * is an error, since it is most likely a misspelling. */
rondo_status json_fields(json_t *object, const char *const *keys, json_t **values);

/* Reads a whole number in [least, most]. `what` names it in the error. */
rondo_status json_bounded_int(const json_t *value, const char *what, int least, int most, int *out);

/* Writes a file's last list, an item a line, once the caller has opened its bracket. An item is
 * freed, and NULL means that memory ran out. The end also closes the file's object. */
rondo_status json_list_item(FILE *file, int index, json_t *item);
rondo_status json_list_end(FILE *file);

#endif
