/* The command links the rest of `base`, but shares the library's last error. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_TEXT_SIZE];

void error_set(const char *format, ...) {
  char text[ERROR_TEXT_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  memcpy(last_error, text, strlen(text) + 1);
}

const char *rondo_last_error(void) { return last_error; }
