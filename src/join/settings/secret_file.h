/* RONDO_SECRET_FILE. */
#ifndef RONDO_JOIN_SETTINGS_SECRET_FILE_H
#define RONDO_JOIN_SETTINGS_SECRET_FILE_H

#include "base/pool.h"

/* Refuses a file that every user of the machine can read, since each could then join the job. */
rondo_status secret_file_read(struct pool *pool, const char *path, char **secret);

#endif
