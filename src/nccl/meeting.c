/* An id's maker may be no member, and may have no job yet, so an id cannot say where to meet.
 * Instead rank 0 sends an empty message to every rank of the job, with a tag drawn from the id.
 * Those that are members learn its place from that, answer with their ranks, and get the whole
 * list. The others never take the message, and so need no thread to serve a meeting. */
#include "meeting.h"

#include "base/pool.h"
#include "base/random.h"
#include "base/util.h"

#include <sodium.h>

#include <stdlib.h>
#include <string.h>

#define MAGIC "rondo 1"

static int tag_of(uint64_t random) { return (int)(random & INT32_MAX); }

/* ---- Ids ---- */

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  REQUIRE(id);
  struct nccl_id fresh = {MAGIC, job_token(), 0};
  randombytes_buf(&fresh.random, sizeof fresh.random);
  *id = (ncclUniqueId){0};
  memcpy(id, &fresh, sizeof fresh);
  return ncclSuccess;
}

ncclResult_t id_read(const ncclUniqueId *given, struct nccl_id *id) {
  memcpy(id, given, sizeof *id);
  if (memcmp(id->magic, MAGIC, sizeof id->magic) != 0)
    return FAIL(ncclInvalidArgument, "the id is not from rondo's ncclGetUniqueId; rondo must stand "
                                     "in for NCCL on all the ranks, or on none");
  return ncclSuccess;
}

/* ---- Meeting ---- */

struct nccl_answer {
  uint64_t random;
  int rank, size;
};

/* It does not wait, since a rank that is no member may hold too many such messages to take more. */
static rondo_status announce(rondo_comm *everyone, int to, int tag) {
  rondo_request *request;
  TRY(rondo_isend(everyone, NULL, 0, to, tag, &request));
  return rondo_poll(&request, &(int){0});
}

static ncclResult_t take_answer(struct nccl_membership *m, int from) {
  struct nccl_answer answer = {m->id.random, 0, m->size}; /* as another rank 0 leaves it */
  rondo_arrival arrival;
  CHECK_RONDO(rondo_receive(m->job->everyone, &answer, sizeof answer, from, tag_of(m->id.random),
                            &arrival));
  if (answer.random != m->id.random || answer.size != m->size)
    return FAIL(ncclInvalidUsage, "ranks 0 and %d of a new communicator differ in its %s",
                answer.rank, answer.size != m->size ? "size" : "id");
  if (m->members[answer.rank] >= 0)
    return FAIL(ncclInvalidUsage, "two processes want to be rank %d of a new communicator",
                answer.rank);
  m->members[answer.rank] = arrival.source;
  return ncclSuccess;
}

static ncclResult_t gather_members(struct nccl_membership *m) {
  rondo_comm *everyone = m->job->everyone;
  int tag = tag_of(m->id.random);
  memset(m->members, -1, m->size * sizeof *m->members);
  m->members[0] = rondo_rank(everyone);
  for (int to = 0; to < rondo_size(everyone); to++)
    if (to != m->members[0])
      CHECK_RONDO(announce(everyone, to, tag));
  /* If all ranks are members, a wait for each in turn also notices one that has ended. */
  bool has_all = m->size == rondo_size(everyone);
  for (int i = 1; i < m->size; i++)
    CHECK(take_answer(m, has_all ? (m->members[0] + i) % m->size : RONDO_ANY_RANK));
  for (int i = 1; i < m->size; i++)
    CHECK_RONDO(rondo_send(everyone, m->members, m->size * sizeof(int), m->members[i], tag));
  return ncclSuccess;
}

static rondo_status ask_for_members(struct nccl_membership *m) {
  rondo_comm *everyone = m->job->everyone;
  int tag = tag_of(m->id.random);
  rondo_arrival first;
  TRY(rondo_receive(everyone, NULL, 0, RONDO_ANY_RANK, tag, &first));
  struct nccl_answer answer = {m->id.random, m->rank, m->size};
  TRY(rondo_send(everyone, &answer, sizeof answer, first.source, tag));
  return rondo_receive(everyone, m->members, m->size * sizeof(int), first.source, tag, NULL);
}

static ncclResult_t meet(struct nccl_membership *m) {
  CHECK(job_take(&m->job));
  rondo_comm *everyone = m->job->everyone;
  if (!job_knows_token(m->job, m->id.job))
    return FAIL(ncclInvalidUsage, "the id comes from another job, and rondo cannot join two jobs");
  if (m->size > rondo_size(everyone))
    return FAIL(ncclInvalidUsage,
                "a communicator of %d ranks does not fit the job, which has %d; each rank needs a "
                "process that was launched, or that is in PyTorch's default group",
                m->size, rondo_size(everyone));
  if (!(m->members = calloc(m->size, sizeof *m->members)))
    return OUT_OF_MEMORY();
  ncclResult_t result = m->rank == 0 ? gather_members(m) : from_rondo(ask_for_members(m));
  if (result != ncclSuccess) /* or the other members would wait for ever */
    rondo_abort(everyone, error_cause());
  return result;
}

/* A communicator of one needs no launcher, and must not wait for the other ranks. */
ncclResult_t membership_connect(struct nccl_membership *m, rondo_comm **group) {
  if (m->size == 1)
    return from_rondo(rondo_init(&(rondo_options){sizeof(rondo_options), .ranks = 1}, group));
  if (!m->members)
    CHECK(meet(m));
  return from_rondo(
      rondo_group(m->job->everyone, m->members, m->size, tag_of(m->id.random), group));
}

void membership_end(struct nccl_membership *m) {
  job_release(m->job);
  free(m->members);
}

/* ---- Splitting ---- */

struct nccl_wish {
  int color, key, rank;
};

static int compare_wishes(const void *first, const void *second) {
  const struct nccl_wish *a = first, *b = second;
  return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->rank, b->rank);
}

/* By messages, since the parent's proxy may be making collectives that were enqueued earlier. */
static rondo_status exchange_wishes(const struct nccl_membership *m, struct nccl_wish *wishes,
                                    int tag) {
  for (int distance = 1; distance < m->size; distance++) {
    int to = (m->rank + distance) % m->size, from = (m->rank + m->size - distance) % m->size;
    TRY(rondo_send_receive(m->job->everyone, &wishes[m->rank], sizeof *wishes, m->members[to], tag,
                           &wishes[from], sizeof *wishes, m->members[from], tag, NULL));
  }
  return RONDO_OK;
}

ncclResult_t membership_split(struct nccl_membership *parent, int color, int key,
                              struct nccl_membership *part) {
  SCOPED_POOL(pool);
  struct nccl_wish *wishes = POOL_NEW(&pool, struct nccl_wish, parent->size);
  if (!wishes)
    return OUT_OF_MEMORY();
  uint64_t random = fingerprint(parent->id.random, parent->splits++);
  wishes[parent->rank] = (struct nccl_wish){color, key, parent->rank};
  CHECK_RONDO(exchange_wishes(parent, wishes, tag_of(random)));
  *part = (struct nccl_membership){.id.random = fingerprint(random, color)};
  if (color == NCCL_SPLIT_NOCOLOR)
    return ncclSuccess;
  if (!(part->members = calloc(parent->size, sizeof *part->members)))
    return OUT_OF_MEMORY();
  qsort(wishes, parent->size, sizeof *wishes, compare_wishes);
  for (const struct nccl_wish *w = wishes; w < wishes + parent->size; w++) {
    if (w->rank == parent->rank)
      part->rank = part->size;
    if (w->color == color)
      part->members[part->size++] = parent->members ? parent->members[w->rank] : 0;
  }
  part->job = part->size > 1 ? job_hold(parent->job) : NULL;
  return ncclSuccess;
}
