#include "base/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static rondo_status refuse_size(const char *path, size_t limit) {
  return FAIL(RONDO_TOO_LARGE, "%s is larger than the limit of %zu bytes", path, limit);
}

static rondo_status read_all(struct pool *pool, FILE *file, const char *path, size_t limit,
                             char **text) {
  struct stat about;
  size_t expected = fstat(fileno(file), &about) ? 0 : (size_t)about.st_size; /* 0 for a pipe */
  if (expected > limit)
    return refuse_size(path, limit);
  VECTOR(char) bytes = {POOL_NEW(pool, char, expected + 2), 0, expected + 2};
  do {
    if (bytes.count + 1 == bytes.capacity)
      bytes.items = pool_grow(pool, bytes.items, &bytes.capacity, 1);
    TRY(pool_status(pool));
    size_t got = fread(bytes.items + bytes.count, 1, bytes.capacity - bytes.count - 1, file);
    if (ferror(file) && errno == EINTR) /* a pipe, and a signal of the host program's */
      clearerr(file);
    if (ferror(file))
      return FAIL(RONDO_INVALID, "cannot read %s: %m", path);
    if (memchr(bytes.items + bytes.count, 0, got))
      return FAIL(RONDO_INVALID, "%s is binary or UTF-16; save it as UTF-8 text", path);
    bytes.count += got;
    if (bytes.count > limit)
      return refuse_size(path, limit);
  } while (!feof(file));
  bytes.items[bytes.count] = '\0';
  *text = bytes.items + (strncmp(bytes.items, "\xEF\xBB\xBF", 3) ? 0 : 3);
  return RONDO_OK;
}

rondo_status text_file_read(struct pool *pool, const char *path, size_t limit, char **text) {
  FILE *file = fopen(path, "re");
  if (!file)
    return FAIL(status_of_errno(), "cannot open %s: %m", path);
  rondo_status status = read_all(pool, file, path, limit, text);
  fclose(file);
  return status;
}

char *text_next_line(char **cursor) {
  char *line = *cursor;
  if (!*line)
    return NULL;
  char *end = line + strcspn(line, "\r\n");
  *cursor = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
  *end = '\0';
  return line;
}

char *text_trim(char *text) {
  while (isspace((unsigned char)*text))
    text++;
  char *end = text + strlen(text);
  while (end > text && isspace((unsigned char)end[-1]))
    *--end = '\0';
  return text;
}

void text_append(char *text, size_t size, const char *format, ...) {
  size_t length = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it errs on a file that is built twice */
  vsnprintf(text + length, size - length, format, arguments);
  va_end(arguments);
}

rondo_status file_status(FILE *file) {
  return fflush(file) || ferror(file) ? FAIL(RONDO_SYSTEM_ERROR, "cannot write the file: %m")
                                      : RONDO_OK;
}
