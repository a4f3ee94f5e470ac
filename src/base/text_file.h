/* Text files: reading those that users write, and finishing ours. */
#ifndef RONDO_BASE_TEXT_FILE_H
#define RONDO_BASE_TEXT_FILE_H

#include "base/pool.h"

#include <stdio.h>

/* The whole file as a string, without a byte order mark. Refuses more than `limit` bytes. */
rondo_status text_file_read(struct pool *pool, const char *path, size_t limit, char **text);

/* Cuts off the next line, which may end in LF, CRLF or CR. Returns NULL after the last. */
char *text_next_line(char **cursor);

/* Cuts white space off both ends. */
char *text_trim(char *text);

/* Adds to a string in `size` bytes, or in an array. What does not fit is cut off. */
__attribute__((format(printf, 3, 4))) void text_append(char *text, size_t size, const char *format,
                                                       ...);
#define APPEND(array, ...) text_append(array, sizeof(array), __VA_ARGS__)

/* Flushes a file, and fails if anything written to it was lost. */
rondo_status file_status(FILE *file);

#endif
