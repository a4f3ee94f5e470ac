/* What every scenario has: its place in the job, streams, and a way round the drop-in. */
#ifndef RONDO_TESTS_NCCL_HARNESS_H
#define RONDO_TESTS_NCCL_HARNESS_H

#include "nccl/nccl.h"
#include "stand_in.h"
#include "support/rank.h"

#include <stdbool.h>
#include <stdlib.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

#define CUDA(call)                                                       \
  do {                                                                   \
    CUresult result_of_cuda = (call);                                    \
    EXPECT(!result_of_cuda, "%s: error %d", #call, (int)result_of_cuda); \
  } while (0)

#define NCCL(call) EXPECT((call) == ncclSuccess, "%s: %s", #call, ncclGetLastError(NULL))

/* The call gives this result, and the last error contains `words`. */
#define REFUSED(call, result, words)                                                              \
  do {                                                                                            \
    ncclResult_t refusal = (call);                                                                \
    EXPECT(refusal == (result) && strstr(ncclGetLastError(NULL), words), "%s gave %d: %s", #call, \
           (int)refusal, ncclGetLastError(NULL));                                                 \
  } while (0)

enum { MOST_RANKS = 16, STREAMS = 3, KIB = 1024, MIB = KIB * KIB };

extern int job_rank, job_size;
extern CUcontext context;
extern CUstream streams[STREAMS]; /* which don't wait for the legacy stream */

/* The ranks meet in this file, which must be new. */
void harness_start(const char *path);

/* All ranks of the job call these. */
void barrier(void);
void share(void *data, size_t bytes, int from);
bool on_any_rank(bool condition);
ncclUniqueId id_from(int maker);

uint64_t mix(uint64_t a, uint64_t b);
uint64_t draw_alike(uint64_t limit); /* the same on ranks that have drawn as often */
uint64_t draw_own(uint64_t limit);

/* What is enqueued on `later` from now on follows what `earlier` has now. */
void order_streams(CUstream earlier, CUstream later);

/* A communicator, and counts of its calls from which its ranks derive the same inputs. */
struct team {
  ncclComm_t comm; /* NULL on a rank that is no member */
  int rank, size;
  uint64_t salt, collectives, sent[MOST_RANKS], received[MOST_RANKS];
};

struct team team_around(ncclComm_t comm); /* every rank calls it, member or not */
struct team team_of(const int *members, int size, int maker);
struct team team_of_all(void);
void team_end(struct team *team);

#endif
