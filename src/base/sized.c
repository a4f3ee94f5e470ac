#include "base/sized.h"

#include "base/util.h"

#include <string.h>

enum { LARGEST_STRUCT = 4096 };

static rondo_status stated_size(const void *theirs, const char *type_name, size_t *size) {
  *size = theirs ? *(const size_t *)theirs : 0;
  if (*size < sizeof *size || *size > LARGEST_STRUCT)
    return FAIL(RONDO_INVALID, "a %s must start with its size: {.size = sizeof(%s)}", type_name,
                type_name);
  return RONDO_OK;
}

rondo_status sized_read(void *ours, size_t our_size, const void *theirs, const char *type_name) {
  memset(ours, 0, our_size);
  if (!theirs)
    return RONDO_OK;
  size_t size;
  TRY(stated_size(theirs, type_name, &size));
  for (size_t i = our_size; i < size; i++)
    if (((const char *)theirs)[i])
      return FAIL(
          RONDO_INVALID,
          "this %s sets a field that rondo %s does not have; the program needs a newer rondo",
          type_name, rondo_version());
  memcpy(ours, theirs, MIN(size, our_size));
  return RONDO_OK;
}

rondo_status sized_write(void *theirs, const void *ours, size_t our_size, const char *type_name) {
  size_t size;
  TRY(stated_size(theirs, type_name, &size));
  memcpy((size_t *)theirs + 1, (const size_t *)ours + 1, MIN(size, our_size) - sizeof size);
  return RONDO_OK;
}
