#include "join/discover/seats.h"

#include "base/util.h"
#include "link/tcp.h"
#include "os/system.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define PAUSE 0.01
#define SPEAKERS_GRACE 1.0 /* its deadline is most likely before ours, but it may be held up */

/* In memory that the speaker passes to a rank. */
struct handout {
  int32_t seat, is_decided;
  struct record records[];
};

/* ---- The other ranks ---- */

static rondo_status read_handout(int memory, struct pool *pool, struct tally *tally) {
  size_t bytes;
  struct handout *handout = memory_map(memory, &bytes);
  if (!handout)
    return FAIL(RONDO_SYSTEM_ERROR, "cannot map what discovery found: %m");
  size_t count = (bytes - sizeof *handout) / sizeof(struct record);
  struct record *records = POOL_NEW(pool, struct record, count);
  if (records)
    memcpy(records, handout->records, count * sizeof *records);
  *tally = (struct tally){records, (int)count, handout->seat, handout->is_decided};
  munmap(handout, bytes);
  return pool_status(pool);
}

/* Leaves the tally empty if the speaker goes away. */
static rondo_status await_speaker(int fd, const struct seat *own, double deadline,
                                  struct pool *pool, struct tally *tally) {
  if (socket_send(fd, &(struct iovec){(void *)own, sizeof *own}, 1) != sizeof *own)
    return RONDO_OK;
  struct pollfd answer = {fd, POLLIN, 0};
  while (!answer.revents && clock_now() < deadline)
    poll_for(&answer, 1, deadline - clock_now());
  int memory = descriptor_receive(fd);
  if (memory < 0)
    return errno == EMFILE ? FAIL(RONDO_SYSTEM_ERROR, "cannot get what discovery found: %m")
                           : RONDO_OK;
  rondo_status status = read_handout(memory, pool, tally);
  descriptor_close(&memory);
  return status;
}

rondo_status seats_take(struct seats *seats, const char *name, const struct seat *own,
                        double deadline, struct pool *pool, struct tally *tally) {
  *seats = (struct seats){.listener = -1};
  *tally = (struct tally){0};
  for (deadline += SPEAKERS_GRACE; clock_now() < deadline; poll_for(NULL, 0, PAUSE)) {
    seats->listener = named_listen(name);
    if (seats->listener >= 0) {
      VECTOR_PUSH(&seats->pool, &seats->all, (struct guest_seat){-1, sizeof *own, -1, *own});
      return pool_status(&seats->pool);
    }
    if (errno != EADDRINUSE)
      return FAIL(RONDO_SYSTEM_ERROR, "cannot open a local socket: %m");
    int fd = named_connect(name);
    rondo_status status = fd < 0 ? RONDO_OK : await_speaker(fd, own, deadline, pool, tally);
    descriptor_close(&fd);
    if (status != RONDO_OK || tally->records)
      return status;
  }
  return FAIL(RONDO_TIMEOUT, "a rank has not come, and another rank of this machine is still "
                             "looking for it; RONDO_CONNECT_TIMEOUT allows more time");
}

/* ---- The speaker ---- */

int seats_watch(const struct seats *seats, struct pollfd *fds) {
  fds[0] = (struct pollfd){seats->listener, POLLIN, 0};
  for (size_t i = 1; i < seats->all.count; i++)
    fds[i] = (struct pollfd){seats->all.items[i].fd, POLLIN, 0};
  return (int)seats->all.count;
}

static bool is_seated(const struct guest_seat *guest) {
  return guest->received == sizeof guest->seat;
}

/* A rank sends its seat and no more, so anything after that is its going. */
static void hear(struct guest_seat *guest) {
  struct iovec rest = {(char *)&guest->seat + guest->received,
                       sizeof guest->seat - guest->received};
  ssize_t got = is_seated(guest) ? -1 : socket_receive(guest->fd, &rest, 1);
  if (got < 0)
    descriptor_close(&guest->fd);
  else
    guest->received += got;
}

static rondo_status admit(struct seats *seats) {
  int fd = named_accept(seats->listener);
  if (fd < 0 && (errno == EMFILE || errno == ENFILE))
    return FAIL(RONDO_SYSTEM_ERROR, "cannot accept another rank of this machine: %m");
  if (fd < 0)
    return RONDO_OK;
  if (seats->all.count == RECORD_MOST_RANKS) {
    descriptor_close(&fd);
    return FAIL(RONDO_TOO_LARGE, "discovery's limit is %d ranks a machine", RECORD_MOST_RANKS);
  }
  VECTOR_PUSH(&seats->pool, &seats->all, (struct guest_seat){.fd = fd, .place = -1});
  if (seats->pool.failed)
    descriptor_close(&fd);
  return pool_status(&seats->pool);
}

rondo_status seats_serve(struct seats *seats, const struct pollfd *fds) {
  size_t kept = 1;
  for (size_t i = 1; i < seats->all.count; i++) {
    if (fds[i].revents)
      hear(&seats->all.items[i]);
    if (seats->all.items[i].fd >= 0)
      seats->all.items[kept++] = seats->all.items[i];
  }
  seats->all.count = kept;
  return fds[0].revents ? admit(seats) : RONDO_OK;
}

/* By given rank, then by local rank, and then as they came. */
static bool comes_before(const struct guest_seat *a, const struct guest_seat *b) {
  if (a->seat.rank != b->seat.rank)
    return a->seat.rank < b->seat.rank;
  if (a->seat.local_rank != b->seat.local_rank)
    return a->seat.local_rank < b->seat.local_rank;
  return a < b;
}

rondo_status seats_describe(struct seats *seats, struct record *record) {
  struct guest_seat *first = seats->all.items, *end = first + seats->all.count;
  record->job_size = first->seat.job_size;
  record->rank_count = 0;
  record->finding_count = 0;
  for (struct guest_seat *guest = first; guest < end; guest++) {
    if (!is_seated(guest))
      continue;
    if (guest->seat.job_size != first->seat.job_size)
      return FAIL(RONDO_MISMATCH,
                  "one process of this machine expects %d ranks, and another %d; see RONDO_SIZE",
                  first->seat.job_size, guest->seat.job_size);
    guest->place = 0;
    for (const struct guest_seat *other = first; other < end; other++)
      guest->place += is_seated(other) && comes_before(other, guest);
    record->ranks[guest->place] = (int16_t)guest->seat.rank;
    record->rank_count++;
    for (int i = 0; i < guest->seat.finding_count && record->finding_count < RECORD_MOST_FINDINGS;
         i++)
      record->findings[record->finding_count++] = guest->seat.findings[i];
  }
  return RONDO_OK;
}

static rondo_status hand_to(const struct guest_seat *guest, const struct tally *tally) {
  size_t records_size = tally->record_count * sizeof *tally->records, bytes;
  int memory = memory_create(sizeof(struct handout) + records_size);
  struct handout *handout = memory < 0 ? NULL : memory_map(memory, &bytes);
  if (handout) {
    handout->seat = guest->place;
    handout->is_decided = tally->is_decided;
    memcpy(handout->records, tally->records, records_size);
    munmap(handout, bytes);
    descriptor_send(guest->fd, memory); /* if the rank has gone, its neighbours will say so */
  }
  descriptor_close(&memory);
  return handout ? RONDO_OK : FAIL(RONDO_SYSTEM_ERROR, "cannot pass on what discovery found: %m");
}

rondo_status seats_hand_out(struct seats *seats, struct tally *tally) {
  tally->seat = seats->all.items[0].place;
  for (size_t i = 1; i < seats->all.count; i++)
    if (seats->all.items[i].place >= 0)
      TRY(hand_to(&seats->all.items[i], tally));
  return RONDO_OK;
}

void seats_close(struct seats *seats) {
  descriptor_close(&seats->listener);
  for (size_t i = 0; i < seats->all.count; i++)
    descriptor_close(&seats->all.items[i].fd);
  pool_free(&seats->pool);
}
