/* Tells which of this machine's files a job has written, so that --sync can spare them.
 *
 * A file is a job's if it last changed while one ran (job_times.h), unless a copy put it there.
 * Copies are known by their paths, sizes and mtimes, from a second record. To lose any of that one
 * only spares more files. */
#ifndef RONDO_CLI_COPY_JOB_FILES_H
#define RONDO_CLI_COPY_JOB_FILES_H

#include "cli/storage/job_times.h"
#include "destination.h"

struct job_files {
  struct job_times times;
  uint64_t *copies; /* their keys, in order */
  size_t copy_count;
};

/* `creates` is as for job_times_read. */
problem job_files_open(struct job_files *j, bool creates);

/* The path has no links above its last name. */
bool job_files_have(const struct job_files *j, const char *path, const struct file_info *info);

/* Marks each placement that would replace a job's file. */
problem job_files_spare(struct copy_destination *d);

/* Once a copy stands: records those of its files that could be taken for a job's, or all. */
void job_files_note_copy(const struct copy_destination *d, bool notes_all);

#endif
