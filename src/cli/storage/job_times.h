/* When the user's jobs ran on this machine, or on any that shares its home.
 *
 * The record is a table in a file. A job's row is open from before its first rank starts, and its
 * agent holds a lock on that row. Whoever finds an open row without a lock closes it, so a crash
 * only makes a job seem longer.
 *
 * Invariant: no moment of a job ever leaves the record. A full table joins its two oldest rows. */
#ifndef RONDO_CLI_STORAGE_JOB_TIMES_H
#define RONDO_CLI_STORAGE_JOB_TIMES_H

#include "cli/storage/files.h"
#include "cli/text.h"

/* By the wall clock, which stamps files. */
struct time_span {
  uint64_t first_ns, last_ns;
};

/* In order, and none overlaps another. */
struct job_times {
  struct time_span *items;
  size_t count, capacity;
};

/* Opens a row. Returns the descriptor that holds its lock, or -1 with errno set. */
int job_times_begin(void);

/* Waits until that row is on the disk. */
void job_times_flush(void);

/* Closes the rows whose agents have gone. */
void job_times_settle(void);

/* A job that is running has no end. A missing record is an empty one, but with `creates` it is a
 * problem if none can be made, since no job could have made one either. */
problem job_times_read(struct job_times *times, bool creates);

bool job_times_overlap(const struct job_times *times, struct time_span span);

#endif
