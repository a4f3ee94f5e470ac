/* Scenes of reliable delivery, deadlines and recovery. The first argument names one. Each rank
 * prints "ready", waits for the end of its input, plays its part, and prints "done". */
#include "support/rank.h"

#include <malloc.h>
#include <stdlib.h>

enum { LARGE = 5 << 20 };

static rondo_comm *comm;
static int rank, size;
static unsigned char sent[LARGE], got[LARGE];

static void *message(size_t bytes, unsigned key) {
  for (size_t i = 0; i < bytes; i++)
    sent[i] = (unsigned char)((i * 2654435761U >> 13) + key);
  return sent;
}

static void expect_message(int from, size_t bytes, unsigned key) {
  size_t length;
  EXPECT_OK(rondo_reliable_receive(comm, got, sizeof got, from, &length));
  EXPECT(length == bytes && !memcmp(got, message(bytes, key), bytes), "message %u is wrong", key);
}

static void broadcast(size_t bytes, unsigned key, int root) {
  EXPECT_OK(rondo_reliable_broadcast(comm, rank == root ? message(bytes, key) : got, bytes, root));
  EXPECT(rank == root || !memcmp(got, message(bytes, key), bytes), "broadcast %u is wrong", key);
}

/* No neighbour of rank 0, in the shapes that the tests use. */
static int far(void) { return size > 5 ? 5 : size - 1; }

/* Between rank 0 and the far one, with as many spare paths as the argument says. */
static void deliver(int spare_paths) {
  const size_t sizes[] = {0, 1, 16384, 100003, 1 << 20};
  for (unsigned i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    if (rank == 0) {
      EXPECT_OK(rondo_reliable_send(comm, message(sizes[i], i), sizes[i], far()));
      expect_message(far(), sizes[i], i + 100);
    } else if (rank == far()) {
      expect_message(0, sizes[i], i);
      EXPECT_OK(rondo_striped_send(comm, message(sizes[i], i + 100), sizes[i], 0, spare_paths));
    }
    broadcast(sizes[i], i, i % 2 ? 0 : far());
  }
}

/* Nothing may come twice, or from a rank that has gone on to other things. */
static void deliver_and_part(int spare_paths) {
  deliver(spare_paths);
  if (rank == far()) {
    EXPECT_ERROR(rondo_reliable_receive(comm, got, 1, 0, NULL), RONDO_PEER_FAILED, "rank 0");
    EXPECT_ERROR(rondo_reliable_broadcast(comm, got, 1, 0), RONDO_PEER_FAILED, "rank 0");
  }
}

/* Rank 1 is dead. Messages work before the recovery, across it, and after it. */
static void across_recovery(int spare_paths) {
  rondo_request *pending = NULL;
  rondo_ibarrier(comm, &pending);
  EXPECT_ERROR(rondo_reliable_receive(comm, got, 1, 1, NULL), RONDO_PEER_FAILED, "no path");
  EXPECT_ERROR(rondo_reliable_send(comm, got, 1, 1), RONDO_PEER_FAILED, "no path");
  if (rank == 0)
    EXPECT_OK(rondo_reliable_send(comm, message(9, 1), 9, far()));
  if (rank == 2)
    EXPECT_ERROR(rondo_reliable_receive(comm, got, 1, 0, NULL), RONDO_PEER_FAILED, "rondo_recover");
  EXPECT_OK(rondo_recover(comm, NULL));
  if (pending)
    EXPECT_ERROR(rondo_wait(&pending), RONDO_PEER_FAILED, "unfinished");
  rank = rondo_rank(comm);
  EXPECT(rondo_size(comm) == --size, "the size is wrong");
  if (rank == far())
    expect_message(0, 9, 1);
  deliver(spare_paths);
  EXPECT_OK(rondo_barrier(comm));
}

/* Counts the messages that rank 0 can hand over while rank 1 takes none. */
static void backlog(int as_broadcast) {
  int32_t count = 0;
  if (rank == 0) {
    EXPECT_OK(rondo_set_timeout(comm, 3));
    while ((as_broadcast ? rondo_reliable_broadcast(comm, message(LARGE, count), LARGE, 0)
                         : rondo_reliable_send(comm, message(LARGE, count), LARGE, 1)) == RONDO_OK)
      EXPECT(++count <= 8, "the backlog has no bound");
    EXPECT(strstr(rondo_last_error(), "deadline"), "%s", rondo_last_error());
    EXPECT_OK(rondo_set_timeout(comm, 0));
  }
  EXPECT_OK(rondo_broadcast(comm, &count, 1, RONDO_I32, 0));
  for (int32_t i = rank == 0 ? count : 0; i < count + 2; i++)
    if (as_broadcast)
      broadcast(LARGE, i, 0);
    else if (rank == 0)
      EXPECT_OK(rondo_striped_send(comm, message(LARGE, i), LARGE, 1, 0));
    else if (rank == 1)
      expect_message(0, LARGE, i);
}

/* The most messages of a size that can be sent while none is taken. */
static unsigned backlog_of(size_t bytes) {
  size_t to_fill = bytes ? ((16 << 20) + bytes - 1) / bytes : SIZE_MAX;
  return to_fill < 1024 ? (unsigned)to_fill : 1024;
}

static rondo_status send_either_way(size_t bytes, unsigned key, int to) {
  if (key % 2)
    return rondo_striped_send(comm, message(bytes, key), bytes, to, 0);
  return rondo_reliable_send(comm, message(bytes, key), bytes, to);
}

/* Two ranks each send a whole backlog before they receive. One message more has to wait. */
static void full_backlog(int bytes) {
  unsigned count = backlog_of(bytes);
  for (unsigned i = 0; i < count; i++)
    EXPECT_OK(send_either_way(bytes, i, 1 - rank));
  EXPECT_OK(rondo_set_timeout(comm, 0.05));
  EXPECT_ERROR(send_either_way(bytes, count, 1 - rank), RONDO_TIMEOUT, "deadline");
  EXPECT_OK(rondo_set_timeout(comm, 0));
  EXPECT_OK(rondo_barrier(comm));
  for (unsigned i = 0; i < count; i++)
    expect_message(1 - rank, bytes, i);
  if (rank == 0)
    EXPECT_OK(send_either_way(bytes, 7, 1));
  else
    expect_message(0, bytes, 7);
}

/* On a line of three, a whole backlog passes the middle rank while that takes none. What it has
 * taken before is too little for it to have told the root. */
static void full_broadcast_backlog(int bytes) {
  unsigned count = backlog_of(bytes);
  for (unsigned i = 0; i < count / 5; i++)
    broadcast(bytes, i, 0);
  for (unsigned i = 0; rank != 1 && i < count; i++)
    broadcast(bytes, i, 0);
  EXPECT_OK(rondo_barrier(comm));
  for (unsigned i = 0; rank == 1 && i < count; i++)
    broadcast(bytes, i, 0);
}

/* A send to a rank that is recovering fails only if that rank's backlog is still full. */
static void backlog_at_recovery(int is_emptied) {
  for (unsigned i = 0; rank == 0 && i < 1024; i++)
    EXPECT_OK(send_either_way(1, i, 1));
  EXPECT_OK(rondo_barrier(comm));
  broadcast(0, 0, 0); /* so that the recovery cannot fail rank 0's barrier */
  for (unsigned i = 0; rank == 1 && is_emptied && i < 1024; i++)
    expect_message(0, 1, i);
  if (rank == 0) {
    EXPECT_ERROR(rondo_reliable_receive(comm, got, 1, 1, NULL), RONDO_PEER_FAILED, "recover");
    if (is_emptied)
      EXPECT_OK(send_either_way(1, 0, 1));
    else
      EXPECT_ERROR(send_either_way(1, 0, 1), RONDO_PEER_FAILED, "recover");
  }
  EXPECT_OK(rondo_recover(comm, NULL));
}

/* Rank 1 expects another length. Every rank finds out, and a recovery voids the old broadcasts. */
static void other_length(int after_a_death) {
  if (after_a_death)
    EXPECT_ERROR(rondo_barrier(comm), RONDO_PEER_FAILED, "rank 3");
  if (rank != 0)
    broadcast(0, 0, 2); /* so that rank 2 is past its barrier */
  /* The root's second message is under way, or not even posted, when the first one fails. */
  if (rank == 0) {
    broadcast(9, 1, 0);
    rondo_reliable_broadcast(comm, sent, LARGE, 0);
  }
  if (rank == 1)
    EXPECT_ERROR(rondo_reliable_broadcast(comm, got, 8, 0), RONDO_MISMATCH, "9 bytes");
  else
    EXPECT_ERROR(rondo_reliable_receive(comm, got, 1, 1, NULL), RONDO_MISMATCH, "9 bytes");
  EXPECT_ERROR(rondo_reliable_broadcast(comm, got, 9, 0), RONDO_MISMATCH, "rank 1 expects 8");
  EXPECT_ERROR(rondo_reliable_send(comm, got, 1, !rank), RONDO_MISMATCH, "9 bytes");
  EXPECT_ERROR(rondo_barrier(comm), RONDO_MISMATCH, "9 bytes");
  EXPECT_OK(rondo_recover(comm, NULL));
  broadcast(9, 2, 0);
  EXPECT_OK(rondo_barrier(comm));
}

/* Bytes that malloc has mapped for large blocks. It gives 0 under a sanitizer's allocator. */
static size_t large_blocks(void) { return mallinfo2().hblkhd; }

/* Rank 2 dies and leaves rank 0 a small message, which it takes, and large ones, which it can't. */
static void orphans(int mib) {
  size_t bytes = (size_t)mib << 20;
  if (rank == 2) {
    void *large = calloc(1, bytes);
    EXPECT_OK(rondo_reliable_broadcast(comm, large, bytes, 2));
    EXPECT_OK(rondo_reliable_send(comm, message(9, 1), 9, 0));
    EXPECT_OK(rondo_reliable_send(comm, large, bytes, 0));
    puts("done");
    _exit(0);
  }
  EXPECT(rondo_barrier(comm) == RONDO_PEER_FAILED, "the death went unnoticed");
  if (rank == 0)
    expect_message(2, 9, 1);
  EXPECT_OK(rondo_recover(comm, NULL));
  EXPECT(large_blocks() < bytes, "%zu bytes are still held", large_blocks());
}

/* The last rank is late for a barrier, and the first has a deadline. Nobody is lost. */
static void deadline(int milliseconds) {
  rondo_recovery report = {.size = sizeof report};
  EXPECT_OK(rondo_elect_leader(comm, rank == 2));
  if (rank != 0)
    EXPECT_OK(rondo_reliable_send(comm, NULL, 0, 0));
  for (int other = 1; rank == 0 && other < size; other++)
    expect_message(other, 0, 0);
  if (rank == 0) {
    EXPECT_OK(rondo_set_timeout(comm, milliseconds * 1e-3));
    EXPECT_ERROR(rondo_barrier(comm), RONDO_TIMEOUT, "deadline");
    EXPECT_OK(rondo_set_timeout(comm, 0));
  } else {
    if (rank == size - 1)
      EXPECT_ERROR(rondo_reliable_receive(comm, got, 1, 0, NULL), RONDO_PEER_FAILED, "recover");
    EXPECT_ERROR(rondo_barrier(comm), RONDO_PEER_FAILED, "rank 0 passed its deadline");
  }
  EXPECT_OK(rondo_recover(comm, &report));
  EXPECT(report.epoch == 1 && !report.lost_count && report.resume == 1, "the report is wrong");
  EXPECT(rondo_leader(comm) == 2, "a leader that survived was replaced");
  EXPECT_OK(rondo_barrier(comm));
}

/* A recovery that runs out of time can be taken up again. */
static void late_recovery(int milliseconds) {
  if (rank == 0 && size > 1) {
    EXPECT_OK(rondo_set_timeout(comm, milliseconds * 1e-3));
    EXPECT_ERROR(rondo_recover(comm, NULL), RONDO_TIMEOUT, "deadline");
    EXPECT_OK(rondo_set_timeout(comm, 0));
    EXPECT_OK(rondo_reliable_send(comm, NULL, 0, 1));
  }
  for (size_t bytes = 1; rank == 1 && bytes > 0;)
    if (rondo_reliable_receive(comm, NULL, 0, 0, &bytes) != RONDO_OK)
      usleep(1000);
  EXPECT_OK(rondo_recover(comm, NULL));
  EXPECT_OK(rondo_barrier(comm));
}

static void bad_arguments(int other) {
  size_t bytes;
  EXPECT_ERROR(rondo_reliable_send(comm, got, 1, size), RONDO_INVALID, "no rank");
  EXPECT_ERROR(rondo_reliable_send(comm, got, 1, rank), RONDO_INVALID, "itself");
  EXPECT_ERROR(rondo_reliable_broadcast(comm, NULL, 1, 0), RONDO_INVALID, "NULL");
  EXPECT_ERROR(rondo_reliable_broadcast(comm, got, (size_t)-1, 0), RONDO_TOO_LARGE, "limit");
  EXPECT_ERROR(rondo_striped_send(comm, got, 1, 0, -1), RONDO_INVALID, "spare");
  EXPECT_ERROR(rondo_set_timeout(comm, -1), RONDO_INVALID, "1 ms");
  EXPECT_ERROR(rondo_recover(comm, &(rondo_recovery){0}), RONDO_INVALID, "size");
  if (rank == 0) {
    EXPECT_OK(rondo_reliable_send(comm, message(9, 0), 9, other));
  } else if (rank == other) {
    EXPECT_ERROR(rondo_reliable_receive(comm, got, 8, 0, &bytes), RONDO_TOO_LARGE, "9 bytes");
    expect_message(0, bytes, 0);
  }
  broadcast(9, 0, 0);
  EXPECT_OK(rondo_barrier(comm));
}

static const struct {
  const char *name;
  void (*play)(int argument);
} scenes[] = {{"deliver", deliver_and_part},
              {"across_recovery", across_recovery},
              {"backlog", backlog},
              {"full_backlog", full_backlog},
              {"full_broadcast_backlog", full_broadcast_backlog},
              {"backlog_at_recovery", backlog_at_recovery},
              {"other_length", other_length},
              {"orphans", orphans},
              {"deadline", deadline},
              {"late_recovery", late_recovery},
              {"bad_arguments", bad_arguments}};

int main(int argc, char **argv) {
  EXPECT(argc == 3, "name a scene and a number");
  EXPECT_OK(rondo_init(NULL, &comm));
  rank = rondo_rank(comm);
  size = rondo_size(comm);
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  while (getchar() != EOF)
    continue;
  for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
    if (!strcmp(scenes[i].name, argv[1])) {
      scenes[i].play((int)strtol(argv[2], NULL, 10));
      puts("done");
    }
  rondo_finalize(comm);
  return 0;
}
