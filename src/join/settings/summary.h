/* What all ranks of a job must have alike, as lines of "name: value": first the build, then which
 * job it is, then its settings and cables. Ranks compare digests, and read the lines only to say
 * how they differ. Other builds do so too, and will quote our first line to their users. */
#ifndef RONDO_JOIN_SETTINGS_SUMMARY_H
#define RONDO_JOIN_SETTINGS_SUMMARY_H

#include "base/error.h"

#include <sodium.h>
#include <stdbool.h>
#include <stdio.h>

struct job_summary {
  const char *text;
  unsigned char digest[crypto_generichash_BYTES];
};

/* `text` must outlast it. */
struct job_summary summary_of(const char *text);

/* The line that names this build. */
const char *summary_build_line(void);

/* Prints the build and the job. */
void summary_print_opening(const char *identity, FILE *out);

/* The bytes that that printed. */
int summary_opening_length(const char *text);

/* A job's identity, cut to a length that suits a message. */
struct job_name {
  char text[160];
};
struct job_name summary_job_name(const char *text);

/* A summary that names no job may be of any. */
bool summaries_are_of_two_jobs(const char *ours, const char *theirs);

/* Sets the last error to the first difference, and returns RONDO_MISMATCH. */
rondo_status summaries_name_difference(int rank, const char *ours, int peer, const char *theirs);

#endif
