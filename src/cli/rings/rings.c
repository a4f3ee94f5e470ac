#include "rings.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

size_t rings_nodes(const char *text) {
  return text ? cli_number("the number of nodes", text, 1, RONDO_MOST_RING_NODES) : 0;
}

uint64_t rings_seed(const char *text) {
  return text ? cli_number("--seed", text, 0, LLONG_MAX) : 1;
}

double rings_epsilon(const char *text) {
  if (!text)
    return 0;
  char *end;
  errno = 0;
  double epsilon = strtod(text, &end);
  if (errno || end == text || *end || !(epsilon == 0 || (epsilon >= 1e-300 && epsilon < 1)))
    cli_exit(EXIT_USAGE, "--epsilon must be 0, or a chance from 1e-300 to below 1, not '%s'", text);
  return fabs(epsilon);
}

bool rings_names_file(const char *name) {
  return cli_is_file(name) && rondo_protocol_find(name, &(const rondo_protocol *){0}) != RONDO_OK;
}

const char *rings_model(const rondo_protocol *protocol) {
  if (protocol->anonymous)
    return "anonymous, known size";
  if (protocol->knows_size)
    return "unidirectional, known size";
  if (protocol->bidirectional)
    return protocol->randomized ? "bidirectional, coins" : "bidirectional";
  return "unidirectional";
}

json_t *rings_set_json(const rondo_message_set *set) {
  json_t *messages = json_array();
  uint64_t ids[RONDO_LONGEST_SET_MESSAGE];
  for (size_t i = 0, length; (length = rondo_message_set_at(set, i, ids)); i++) {
    json_t *message = json_array();
    for (size_t j = 0; j < length; j++)
      json_array_append_new(message, json_integer((json_int_t)ids[j]));
    json_array_append_new(messages, message);
  }
  return messages;
}

void rings_print_set(const rondo_message_set *set) {
  enum { WIDTH = 96 };
  uint64_t ids[RONDO_LONGEST_SET_MESSAGE];
  size_t column = 0;
  for (size_t i = 0, last = 0, length; (length = rondo_message_set_at(set, i, ids)); i++) {
    if (length != last || column + 2 * length > WIDTH)
      column = printf("\n ");
    for (size_t j = 0; j < length; j++)
      column += printf("%s%d", j ? "," : "  ", (int)ids[j]);
    last = length;
  }
  putchar('\n');
}

json_t *rings_real(double value) { return isfinite(value) ? json_real(value) : json_null(); }
