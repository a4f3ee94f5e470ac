/* The job whose groups the communicators are: one that the program has attached, or else the
 * launcher's, which the front joins itself. */
#ifndef RONDO_NCCL_JOB_H
#define RONDO_NCCL_JOB_H

#include "errors.h"

#include <rondo.h>

#include <stdatomic.h>
#include <stdbool.h>

struct nccl_job {
  rondo_comm *everyone; /* a group, so that the front's messages never meet the program's */
  uint64_t token;       /* the same on all ranks, and not in another job */
  bool is_own;
  atomic_int references;
};

/* Gives a reference. If there is no job yet, it waits for all the launched ranks. */
ncclResult_t job_take(struct nccl_job **job);

/* These accept NULL. */
struct nccl_job *job_hold(struct nccl_job *job);
void job_release(struct nccl_job *job);

/* The token of the job that job_take would give. It never waits. */
uint64_t job_token(void);

/* Whether that could have been job_token on one of the job's ranks, also before it was attached. A
 * wrong answer here costs only the explanation, since ranks of two jobs never meet. */
bool job_knows_token(const struct nccl_job *job, uint64_t token);

/* At exit. A rank that just left would look dead to those that still send through it. */
void job_end_own(int status);

#endif
