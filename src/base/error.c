#include "base/error.h"

#include <errno.h>
#include <string.h>

rondo_status check_pointers(const char *function, const char *names, const void **pointers) {
  for (int length; *(names += strspn(names, ", ")); names += length) {
    length = (int)strcspn(names, ",");
    if (!*pointers++)
      return FAIL(RONDO_INVALID, "%s: `%.*s` is NULL", function, length, names);
  }
  return RONDO_OK;
}

rondo_status status_of_errno(void) {
  return errno == ENOMEM                      ? RONDO_NO_MEMORY
         : errno == EMFILE || errno == ENFILE ? RONDO_SYSTEM_ERROR
                                              : RONDO_INVALID;
}
