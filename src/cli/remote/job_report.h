/* What the launcher says last of a job that a failure has ended. */
#ifndef RONDO_CLI_REMOTE_JOB_REPORT_H
#define RONDO_CLI_REMOTE_JOB_REPORT_H

#include "last_words.h"

struct ended_rank {
  int rank;
  struct rank_end end;
  struct last_words words;
};

/* Whether the report stands for this rank's held errors. */
bool job_report_folds(const struct outcome *o, const struct ended_rank *r);

/* Lines that name the culprit, quote it, and with `folds` sum up the ranks that failed because of
 * it. */
const char *job_report(const struct outcome *o, const struct ended_rank *ranks, int count,
                       bool folds);

#endif
