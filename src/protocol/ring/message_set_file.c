/* Message sets as JSON files. See docs/reference/files.md. */
#include "base/json_file.h"
#include "protocol/ring/message_set.h"

enum { FORMAT_VERSION = 1, MOST_VALUES = 6 << 20 };

static rondo_status read_message(rondo_message_set *set, const json_t *list) {
  size_t length = json_array_size(list);
  if (length < 1 || length > set_longest(set))
    return FAIL(RONDO_INVALID, "expected a list of 1 to %zu ids", set_longest(set));
  uint64_t ids[RONDO_LONGEST_SET_MESSAGE];
  unsigned seen = 0;
  for (size_t i = 0; i < length; i++) {
    int id;
    TRY(json_bounded_int(json_array_get(list, i), set->ids ? "an id" : "a rank in this pattern", 1,
                         (int)(set->ids ? set->ids : length), &id));
    if (seen >> id & 1)
      return FAIL(RONDO_INVALID, "%d is there twice", id);
    seen |= 1U << id;
    ids[i] = id;
  }
  set_add(set, ids, length);
  return RONDO_OK;
}

static rondo_status read_messages(rondo_message_set *set, const json_t *messages) {
  if (!json_is_array(messages))
    return FAIL(RONDO_INVALID, "\"messages\" must be a list of lists of ids");
  for (size_t i = 0; i < json_array_size(messages); i++)
    if (read_message(set, json_array_get(messages, i)) != RONDO_OK)
      return FAIL(RONDO_INVALID, "message %zu: %s", i + 1, rondo_last_error());
  return RONDO_OK;
}

static rondo_status read_set(json_t *root, rondo_message_set **out) {
  enum { VERSION, NODES, KNOWN_SIZE, IDS, MESSAGES, KEYS };
  static const char *const keys[] = {"version", "nodes", "known_size", "ids", "messages", NULL};
  json_t *values[KEYS];
  TRY(json_fields(root, keys, values));
  if (values[KNOWN_SIZE] && !json_is_boolean(values[KNOWN_SIZE]))
    return FAIL(RONDO_INVALID, "\"known_size\" must be true or false");
  bool known = json_is_true(values[KNOWN_SIZE]);
  int nodes, ids = 0;
  TRY(json_bounded_int(values[NODES], "\"nodes\"", 1 + known, RONDO_LONGEST_SET_MESSAGE + known,
                       &nodes));
  if (values[IDS])
    TRY(json_bounded_int(values[IDS], "\"ids\"", nodes, SET_MOST_IDS, &ids));
  rondo_message_set *set;
  TRY(set_make(nodes, ids, known, &set));
  return set_hand_over(set, read_messages(set, values[MESSAGES]), out);
}

rondo_status rondo_message_set_load(const char *path, rondo_message_set **set) {
  NEED(path, set);
  json_t *root;
  TRY(json_file_read(path, FORMAT_VERSION, MOST_VALUES, &root));
  rondo_status status = read_set(root, set);
  json_decref(root);
  return status == RONDO_OK ? RONDO_OK : FAIL(status, "%s: %s", path, rondo_last_error());
}

static json_t *message_json(const uint64_t *ids, size_t length) {
  json_t *list = json_array();
  for (size_t i = 0; i < length; i++)
    if (json_array_append_new(list, json_integer((json_int_t)ids[i]))) {
      json_decref(list);
      return NULL;
    }
  return list;
}

rondo_status rondo_message_set_write(const rondo_message_set *set, FILE *file) {
  NEED(set, file);
  fprintf(file, "{\n  \"version\": %d,\n  \"nodes\": %zu,\n  \"known_size\": %s,\n", FORMAT_VERSION,
          set->nodes, set->known_size ? "true" : "false");
  if (set->ids)
    fprintf(file, "  \"ids\": %zu,\n", set->ids);
  fputs("  \"messages\": [", file);
  uint64_t ids[RONDO_LONGEST_SET_MESSAGE];
  for (size_t i = 0, length; (length = rondo_message_set_at(set, i, ids)); i++)
    TRY(json_list_item(file, (int)i, message_json(ids, length)));
  return json_list_end(file);
}
