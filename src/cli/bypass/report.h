/* Tells the user of a job's bypasses: of each kind once, for all the ranks that have it. */
#ifndef RONDO_CLI_BYPASS_REPORT_H
#define RONDO_CLI_BYPASS_REPORT_H

#include <stdbool.h>

struct bypass_report;

/* Takes the values of the ranks' RONDO_REPLACE and RONDO_STATS, of which the second may be NULL.
 * Returns NULL if there could be nothing to say, so that the ranks need no watching. */
struct bypass_report *bypass_report_new(int ranks, const char *replace, const char *stats);

/* `machine` is NULL if the job has only this one. */
void bypass_report_add(struct bypass_report *r, int rank, const char *machine, unsigned bypasses);

/* These give whole lines for standard error, or an empty text: those that are due by now, and
 * those that are left when the job has ended. */
const char *bypass_report_news(struct bypass_report *r);
const char *bypass_report_end(struct bypass_report *r, bool has_succeeded);

#endif
