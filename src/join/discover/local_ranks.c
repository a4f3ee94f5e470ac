#include "join/discover/local_ranks.h"

#include "base/util.h"
#include "link/tcp.h"
#include "os/system.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define PAUSE 0.01
#define LEADERS_GRACE 1.0 /* its deadline is most likely before ours, but it may be held up */

/* In memory that the leader passes to a rank. */
struct shared_records {
  int32_t local_index, is_decided;
  struct record records[];
};

/* ---- The other ranks ---- */

static rondo_status read_shared_records(int memory, struct pool *pool, struct record_set *result) {
  size_t bytes;
  struct shared_records *shared = memory_map(memory, &bytes);
  if (!shared)
    return FAIL(RONDO_SYSTEM_ERROR, "cannot map what discovery found: %m");
  size_t count = (bytes - sizeof *shared) / sizeof(struct record);
  struct record *records = POOL_NEW(pool, struct record, count);
  if (records)
    memcpy(records, shared->records, count * sizeof *records);
  *result = (struct record_set){records, (int)count, shared->local_index, shared->is_decided};
  munmap(shared, bytes);
  return pool_status(pool);
}

/* Leaves the records empty if the leader goes away. */
static rondo_status await_leader(int fd, const struct rank_entry *own, double deadline,
                                 struct pool *pool, struct record_set *result) {
  if (socket_send(fd, &(struct iovec){(void *)own, sizeof *own}, 1) != sizeof *own)
    return RONDO_OK;
  struct pollfd answer = {fd, POLLIN, 0};
  while (!answer.revents && clock_now() < deadline)
    poll_for(&answer, 1, deadline - clock_now());
  int memory = descriptor_receive(fd);
  if (memory < 0)
    return errno == EMFILE ? FAIL(RONDO_SYSTEM_ERROR, "cannot get what discovery found: %m")
                           : RONDO_OK;
  rondo_status status = read_shared_records(memory, pool, result);
  descriptor_close(&memory);
  return status;
}

rondo_status local_ranks_join(struct local_ranks *locals, const char *name,
                              const struct rank_entry *own, double deadline, struct pool *pool,
                              struct record_set *result) {
  *locals = (struct local_ranks){.listener = -1};
  *result = (struct record_set){0};
  for (deadline += LEADERS_GRACE; clock_now() < deadline; poll_for(NULL, 0, PAUSE)) {
    locals->listener = named_listen(name);
    if (locals->listener >= 0) {
      VECTOR_PUSH(&locals->pool, &locals->all, (struct local_rank){-1, sizeof *own, -1, *own});
      return pool_status(&locals->pool);
    }
    if (errno != EADDRINUSE)
      return FAIL(RONDO_SYSTEM_ERROR, "cannot open a local socket: %m");
    int fd = named_connect(name);
    rondo_status status = fd < 0 ? RONDO_OK : await_leader(fd, own, deadline, pool, result);
    descriptor_close(&fd);
    if (status != RONDO_OK || result->records)
      return status;
  }
  return FAIL(RONDO_TIMEOUT, "a rank has not come, and another rank of this machine is still "
                             "looking for it; RONDO_CONNECT_TIMEOUT allows more time");
}

/* ---- The leader ---- */

int local_ranks_watch(const struct local_ranks *locals, struct pollfd *fds) {
  fds[0] = (struct pollfd){locals->listener, POLLIN, 0};
  for (size_t i = 1; i < locals->all.count; i++)
    fds[i] = (struct pollfd){locals->all.items[i].fd, POLLIN, 0};
  return (int)locals->all.count;
}

static bool has_sent_info(const struct local_rank *local) {
  return local->received == sizeof local->info;
}

/* A rank sends its rank_entry and no more, so anything after that is its going. */
static void hear(struct local_rank *local) {
  struct iovec rest = {(char *)&local->info + local->received,
                       sizeof local->info - local->received};
  ssize_t got = has_sent_info(local) ? -1 : socket_receive(local->fd, &rest, 1);
  if (got < 0)
    descriptor_close(&local->fd);
  else
    local->received += got;
}

static rondo_status admit(struct local_ranks *locals) {
  int fd = named_accept(locals->listener);
  if (fd < 0 && (errno == EMFILE || errno == ENFILE))
    return FAIL(RONDO_SYSTEM_ERROR, "cannot accept another rank of this machine: %m");
  if (fd < 0)
    return RONDO_OK;
  if (locals->all.count == RECORD_MOST_RANKS) {
    descriptor_close(&fd);
    return FAIL(RONDO_TOO_LARGE, "discovery's limit is %d ranks a machine", RECORD_MOST_RANKS);
  }
  VECTOR_PUSH(&locals->pool, &locals->all, (struct local_rank){.fd = fd, .place = -1});
  if (locals->pool.failed)
    descriptor_close(&fd);
  return pool_status(&locals->pool);
}

rondo_status local_ranks_serve(struct local_ranks *locals, const struct pollfd *fds) {
  size_t kept = 1;
  for (size_t i = 1; i < locals->all.count; i++) {
    if (fds[i].revents)
      hear(&locals->all.items[i]);
    if (locals->all.items[i].fd >= 0)
      locals->all.items[kept++] = locals->all.items[i];
  }
  locals->all.count = kept;
  return fds[0].revents ? admit(locals) : RONDO_OK;
}

/* By given rank, then by local rank, and then as they came. */
static bool comes_before(const struct local_rank *a, const struct local_rank *b) {
  if (a->info.rank != b->info.rank)
    return a->info.rank < b->info.rank;
  if (a->info.local_rank != b->info.local_rank)
    return a->info.local_rank < b->info.local_rank;
  return a < b;
}

rondo_status local_ranks_describe(struct local_ranks *locals, struct record *record) {
  struct local_rank *first = locals->all.items, *end = first + locals->all.count;
  record->job_size = first->info.job_size;
  record->rank_count = 0;
  record->finding_count = 0;
  for (struct local_rank *local = first; local < end; local++) {
    if (!has_sent_info(local))
      continue;
    if (local->info.job_size != first->info.job_size)
      return FAIL(RONDO_MISMATCH,
                  "one process of this machine expects %d ranks, and another %d; see RONDO_SIZE",
                  first->info.job_size, local->info.job_size);
    local->place = 0;
    for (const struct local_rank *other = first; other < end; other++)
      local->place += has_sent_info(other) && comes_before(other, local);
    record->ranks[local->place] = (int16_t)local->info.rank;
    record->rank_count++;
    for (int i = 0; i < local->info.finding_count && record->finding_count < RECORD_MOST_FINDINGS;
         i++)
      record->findings[record->finding_count++] = local->info.findings[i];
  }
  return RONDO_OK;
}

static rondo_status send_records_to(const struct local_rank *local,
                                    const struct record_set *result) {
  size_t records_size = result->record_count * sizeof *result->records, bytes;
  int memory = memory_create(sizeof(struct shared_records) + records_size);
  struct shared_records *shared = memory < 0 ? NULL : memory_map(memory, &bytes);
  if (shared) {
    shared->local_index = local->place;
    shared->is_decided = result->is_decided;
    memcpy(shared->records, result->records, records_size);
    munmap(shared, bytes);
    descriptor_send(local->fd, memory); /* if the rank has gone, its neighbours will say so */
  }
  descriptor_close(&memory);
  return shared ? RONDO_OK : FAIL(RONDO_SYSTEM_ERROR, "cannot pass on what discovery found: %m");
}

rondo_status local_ranks_send_records(struct local_ranks *locals, struct record_set *result) {
  result->local_index = locals->all.items[0].place;
  for (size_t i = 1; i < locals->all.count; i++)
    if (locals->all.items[i].place >= 0)
      TRY(send_records_to(&locals->all.items[i], result));
  return RONDO_OK;
}

void local_ranks_close(struct local_ranks *locals) {
  descriptor_close(&locals->listener);
  for (size_t i = 0; i < locals->all.count; i++)
    descriptor_close(&locals->all.items[i].fd);
  pool_free(&locals->pool);
}
