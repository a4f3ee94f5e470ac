/* From an id, a size and a rank to a group of the job. */
#ifndef RONDO_NCCL_MEETING_H
#define RONDO_NCCL_MEETING_H

#include "job.h"

/* The start of an ncclUniqueId. */
struct nccl_id {
  char magic[8];
  uint64_t job; /* its token */
  uint64_t random;
};

struct nccl_membership {
  struct nccl_id id;
  int rank, size;

  /* NULL until the members have met, and if there is only one. */
  struct nccl_job *job;
  int *members; /* their ranks in the job */
  uint64_t splits;
};

ncclResult_t id_read(const ncclUniqueId *given, struct nccl_id *id);

/* All the members call it. */
ncclResult_t membership_connect(struct nccl_membership *m, rondo_comm **group);

/* All the parent's members call it. With NCCL_SPLIT_NOCOLOR, the part's size is 0. */
ncclResult_t membership_split(struct nccl_membership *parent, int color, int key,
                              struct nccl_membership *part);

void membership_end(struct nccl_membership *m);

#endif
