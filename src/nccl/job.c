#include "job.h"

#include "embedding.h"
#include "os/lock.h"

#include <rondo/transport.h>
#include <sodium.h>

#include <stdlib.h>
#include <string.h>

/* In seconds. Programs make their first communicator when they are ready, as after loading a model;
 * and the next after a failure when they have noticed it. */
#define TIME_TO_JOIN 600.0
#define TIME_TO_RECOVER 60.0

static struct lock lock = LOCK_INITIALIZER; /* which is held while joining */
static struct nccl_job *current;
static rondo_comm *_Atomic own;
static _Atomic uint64_t attached_token;

/* ---- Tokens ---- */

static uint64_t launchers_token(void) {
  const char *name = getenv("RONDO_JOB");
  uint64_t hash[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];
  crypto_generichash((unsigned char *)hash, sizeof hash, (const unsigned char *)name,
                     name ? strlen(name) : 0, NULL, 0);
  return hash[0];
}

uint64_t job_token(void) {
  uint64_t token = attached_token;
  return token ? token : launchers_token();
}

bool job_knows_token(const struct nccl_job *job, uint64_t token) {
  return token == job->token || token == launchers_token();
}

/* ---- References ---- */

struct nccl_job *job_hold(struct nccl_job *job) {
  if (job)
    job->references++;
  return job;
}

void job_release(struct nccl_job *job) {
  if (!job || --job->references > 0)
    return;
  rondo_finalize(job->everyone);
  free(job);
}

/* With the lock. */
static rondo_status make_current(rondo_comm *comm, uint64_t token) {
  int size = rondo_size(comm), *ranks = calloc(size, sizeof *ranks);
  struct nccl_job *job = ranks ? malloc(sizeof *job) : NULL;
  for (int rank = 0; job && rank < size; rank++)
    ranks[rank] = rank;
  rondo_comm *everyone = NULL;
  rondo_status status = job ? rondo_group(comm, ranks, size, 0, &everyone)
                            : rondo_set_error(RONDO_NO_MEMORY, "out of memory");
  free(ranks);
  if (!everyone) {
    free(job);
    return status;
  }
  *job = (struct nccl_job){everyone, token, comm == own, 1};
  job_release(current);
  current = job;
  return rondo_set_timeout(everyone, 0); /* as NCCL has none */
}

/* ---- The program's job ---- */

rondo_status rondo_nccl_attach(rondo_comm *job) {
  uint64_t token;
  randombytes_buf(&token, sizeof token);
  TRY(rondo_broadcast(job, &token, 1, RONDO_U64, 0));
  lock_take(&lock);
  rondo_status status = make_current(job, token);
  if (status == RONDO_OK)
    attached_token = token;
  lock_release(&lock);
  return status;
}

bool rondo_nccl_detach(void) {
  if (!atomic_exchange(&attached_token, 0))
    return false;
  lock_take(&lock);
  bool is_in_use = current->references > 1;
  job_release(current);
  current = NULL;
  lock_release(&lock);
  return is_in_use;
}

/* ---- The launcher's ---- */

static rondo_status join(void) {
  rondo_options options = {.size = sizeof options};
  rondo_comm *job;
  TRY(rondo_options_from_environment(&options));
  if (options.connect_timeout == 0)
    options.connect_timeout = TIME_TO_JOIN;
  TRY(rondo_init(&options, &job));
  own = job;
  return rondo_set_timeout(job, TIME_TO_RECOVER);
}

static bool has_failed(rondo_comm *comm) {
  return rondo_iprobe(comm, RONDO_ANY_RANK, RONDO_ANY_TAG, NULL, &(int){0}) != RONDO_OK;
}

/* NCCL's programs go on from a failure by making new communicators. */
static ncclResult_t prepare_own(void) {
  if (!own && !rondo_is_launched())
    return FAIL(ncclInvalidUsage, "rondo stands in for NCCL, but this process is not a rank of a "
                                  "job; start it with rondo launch or rondo run");
  if (!own && join() != RONDO_OK)
    return FAIL(ncclSystemError, "all the launched ranks must make a first communicator: %s",
                rondo_last_error());
  if (has_failed(own) && rondo_recover(own, NULL) != RONDO_OK)
    return FAIL(ncclRemoteError, "after a failure, all survivors must make a new communicator: %s",
                rondo_last_error());
  return from_rondo(make_current(own, launchers_token()));
}

ncclResult_t job_take(struct nccl_job **job) {
  lock_take(&lock);
  bool is_ready = current && !(current->is_own && has_failed(current->everyone));
  ncclResult_t result = is_ready ? ncclSuccess : prepare_own();
  *job = result == ncclSuccess ? job_hold(current) : NULL;
  lock_release(&lock);
  return result;
}

void job_end_own(int status) {
  rondo_comm *job = own;
  if (!job)
    return;
  char reason[32];
  snprintf(reason, sizeof reason, "exit status %d", status);
  rondo_leave(job, status == EXIT_SUCCESS ? NULL : reason);
  if (!lock_try(&lock)) /* another thread is still using it to recover */
    return;
  own = NULL;
  rondo_finalize(job);
  lock_release(&lock);
}
