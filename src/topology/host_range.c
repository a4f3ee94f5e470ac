#include "topology/host_range.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 255, MOST_DIGITS = 9 };

struct expansion {
  struct pool *pool;
  const char *pattern;
  size_t most;
  host_names *names;
  char name[LONGEST_NAME + 1]; /* being put together */
};

struct range {
  long first, last;
  int digits; /* of `first`, whose leading zeros all its numbers get */
};

static bool read_number(const char **text, long *number) {
  size_t digits = strspn(*text, "0123456789");
  *number = strtol(*text, NULL, 10);
  *text += digits;
  return digits > 0 && digits <= MOST_DIGITS;
}

/* Stops at the comma or bracket after it. */
static bool read_range(const char **text, struct range *range) {
  const char *start = *text;
  if (!read_number(text, &range->first))
    return false;
  range->digits = (int)(*text - start);
  range->last = range->first;
  if (**text == '-') {
    ++*text;
    if (!read_number(text, &range->last))
      return false;
  }
  return range->first <= range->last && (**text == ',' || **text == ']');
}

/* The name has `length` characters so far, and `rest` of the pattern is still to come. */
static rondo_status expand(struct expansion *e, size_t length, const char *rest) {
  size_t plain = strcspn(rest, "[");
  if (length + plain + (rest[plain] ? MOST_DIGITS : 0) > LONGEST_NAME)
    return FAIL(RONDO_INVALID, "'%.40s...' is too long for a host name", e->pattern);
  memcpy(e->name + length, rest, plain);
  length += plain;
  if (!rest[plain]) {
    if (e->names->count == e->most)
      return FAIL(RONDO_TOO_LARGE, "'%s' makes more than %zu hosts", e->pattern, e->most);
    char *name = pool_printf(e->pool, "%.*s", (int)length, e->name);
    VECTOR_PUSH(e->pool, e->names, name);
    return pool_status(e->pool);
  }
  const char *end = strchr(rest + plain, ']');
  for (const char *cursor = rest + plain; cursor != end;) {
    struct range range;
    cursor++;
    if (!end || !read_range(&cursor, &range))
      return FAIL(RONDO_INVALID, "'%s' is not a range of hosts such as n[01-04,07]", e->pattern);
    for (long number = range.first; number <= range.last; number++) {
      int digits = snprintf(e->name + length, MOST_DIGITS + 1, "%0*ld", range.digits, number);
      TRY(expand(e, length + digits, end + 1));
    }
  }
  return RONDO_OK;
}

rondo_status host_range_expand(struct pool *pool, const char *pattern, size_t most,
                               host_names *names) {
  return expand(&(struct expansion){pool, pattern, most, .names = names}, 0, pattern);
}
