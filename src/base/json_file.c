#include "base/json_file.h"

#include "base/ascii.h"
#include "base/json_text.h"
#include "base/text_file.h"

#include <limits.h>

enum { JSON_FILE_LIMIT = 16 << 20 };

static rondo_status check_version(const char *path, json_t *root, int newest_version) {
  const char *key;
  json_t *value;
  int version = 1;
  json_object_foreach(root, key, value) {
    if (same_word(key, "version") && json_bounded_int(value, "the version", 1, INT_MAX, &version))
      return FAIL(RONDO_INVALID, "%s: %s", path, rondo_last_error());
  }
  if (version > newest_version)
    return FAIL(RONDO_INVALID, "%s has format version %d, but rondo %s reads only up to %d", path,
                version, rondo_version(), newest_version);
  return RONDO_OK;
}

rondo_status json_file_read(const char *path, int newest_version, size_t most_values,
                            json_t **root) {
  SCOPED_POOL(pool);
  char *text;
  TRY(text_file_read(&pool, path, JSON_FILE_LIMIT, &text));
  json_t *parsed;
  TRY(json_text_parse(path, text, most_values, &parsed));
  rondo_status status = check_version(path, parsed, newest_version);
  if (status == RONDO_OK)
    *root = parsed;
  else
    json_decref(parsed);
  return status;
}

rondo_status json_fields(json_t *object, const char *const *keys, json_t **values) {
  if (!json_is_object(object))
    return FAIL(RONDO_INVALID, "expected an object in braces");
  for (int i = 0; keys[i]; i++)
    values[i] = NULL;
  const char *key;
  json_t *value;
  json_object_foreach(object, key, value) {
    int i = 0;
    while (keys[i] && !same_word(keys[i], key))
      i++;
    if (!keys[i])
      return FAIL(RONDO_INVALID, "unknown key \"%s\"", key);
    if (values[i])
      return FAIL(RONDO_INVALID, "the key \"%s\" is there twice", keys[i]);
    values[i] = json_is_null(value) ? NULL : value;
  }
  return RONDO_OK;
}

rondo_status json_bounded_int(const json_t *value, const char *what, int least, int most,
                              int *out) {
  double number = json_number_value(value);
  if (!json_is_number(value) || number < least || number > most || number != (int)number)
    return FAIL(RONDO_INVALID, "%s must be a whole number from %d to %d, without quotes", what,
                least, most);
  *out = (int)number;
  return RONDO_OK;
}

rondo_status json_list_item(FILE *file, int index, json_t *item) {
  fputs(index ? ",\n    " : "\n    ", file);
  int failed = json_dumpf(item, file, JSON_REAL_PRECISION(6));
  json_decref(item);
  return failed && !ferror(file) ? FAIL_NO_MEMORY() : RONDO_OK;
}

rondo_status json_list_end(FILE *file) {
  fputs("\n  ]\n}\n", file);
  return file_status(file);
}
