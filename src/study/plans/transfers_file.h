#ifndef RONDO_STUDY_PLANS_TRANSFERS_FILE_H
#define RONDO_STUDY_PLANS_TRANSFERS_FILE_H

#include "schedule/schedule.h"

/* A transfer as a file has it, which may not be possible. Its arc is not set. */
struct row {
  struct transfer transfer;
  int from, to;
  int line;
};
typedef VECTOR(struct row) row_list;

/* Gives the rows by step, and within a step in the file's order. */
rondo_status transfers_file_read(struct pool *pool, const char *path, row_list *rows);

#endif
