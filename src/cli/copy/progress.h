/* What a copier does between one block and the next: it shows how far it is, and heeds signals. */
#ifndef RONDO_CLI_COPY_PROGRESS_H
#define RONDO_CLI_COPY_PROGRESS_H

#include "cli/storage/files.h"

/* From now on a signal only makes progress_check fail. */
void progress_catch_signals(void);
problem progress_check(void);

/* Shows a stage on standard error, once it has taken a while. `verb` is such as "sent". */
enum progress_style { PROGRESS_HIDDEN, PROGRESS_LINES, PROGRESS_ON_ONE_LINE };
void progress_begin(enum progress_style style, const char *verb, uint64_t bytes);

/* Counts bytes as done, and then is progress_check. */
problem progress_add(uint64_t bytes);

void progress_end(void);

#endif
