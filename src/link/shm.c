/* Each direction is a queue of slots with one writer and one reader, and so needs no lock.
 *
 * A slot is one cache line, with a stamp that says when it is full. It holds a few bytes itself, so
 * a small message costs one move of one line between cores. Longer ones go on with a run of bytes
 * in a ring, which the reader empties while the writer fills the next.
 *
 * Invariant: a stamp is stored last, with release order, so a writer that dies at any point leaves
 * whole slots or none. A reader frees a slot only after it has read it, with the same order. */
#include "link/shm.h"

#include "base/copy.h"
#include "base/util.h"
#include "link/cursor.h"
#include "link/tcp.h"
#include "os/system.h"

#include <assert.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
  LINE = 64,
  APART = 128, /* processors fetch lines in pairs, or have longer ones */
  PAGE = 4096,
  SLOTS = 32,
  SLOTS_A_WAKE = 8,
  SLOT_BYTES = LINE - 8,
  LONGEST_RUN = 16 << 10,
  LEAST_RING = 64 << 10,
  MOST_RING = 512 << 10,
  RINGS_A_RANK = 2 << 20,
};

/* Between cores that share no cache, long messages move faster through memory than from cache to
 * cache. Such a core's line takes over DISTANT_SECONDS to come. */
#define DISTANT_SECONDS 80e-9
enum { LEAST_PAST_CACHE = 24 << 10, MOST_EVIDENCE = 2 };

struct shm_slot {
  char bytes[SLOT_BYTES];
  uint16_t own_bytes, run_bytes; /* here, and then in the ring */
  _Atomic uint32_t stamp;        /* the number of slots so far */
};

/* How far one side has come. Both counts wrap round. */
struct shm_position {
  uint32_t slots, ring;
};

struct shm_queue {
  _Alignas(APART) atomic_bool reader_sleeps;
  atomic_bool writer_sleeps;
  _Alignas(APART) _Atomic struct shm_position freed;
  _Alignas(APART) struct shm_slot slots[SLOTS];
};

/* The two rings follow it. */
struct shm_segment {
  struct shm_queue queues[2];
};

_Static_assert(sizeof(struct shm_slot) == LINE, "a slot is a cache line");
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "a lock would not be shared between processes");

/* One side of one direction. */
struct shm_side {
  struct shm_queue *queue;
  char *ring;
  struct shm_position at;
  bool is_warm;
};

struct shm_link {
  struct link link; /* its socket is the doorbell, and closes if the peer dies */
  struct shm_side out, in;
  uint32_t ring_bytes;       /* a power of 2 */
  struct shm_position freed; /* of `out`, when we last looked */
  int distance;     /* the evidence that the peer's core is distant, or if negative, near */
  size_t slot_read; /* bytes of the slot that `in` is at */
  bool closed;
  struct shm_segment *segment;
  size_t segment_bytes;
};

static struct shm_slot *slot_at(const struct shm_side *side) {
  return &side->queue->slots[side->at.slots % SLOTS];
}

static size_t ring_offset(const struct shm_link *l, const struct shm_side *side) {
  return side->at.ring & (l->ring_bytes - 1);
}

/* A ring that is really in use takes all its page faults at once, since they would slow every call
 * of its first lap. One that carries little, as many a group's does, takes little memory. */
static void step(const struct shm_link *l, struct shm_side *side, size_t run_bytes) {
  if (!side->is_warm && side->at.ring >= LEAST_RING) {
    for (size_t page = 0; page < l->ring_bytes; page += PAGE)
      (void)((volatile char *)side->ring)[page];
    side->is_warm = true;
  }
  side->at.slots++;
  side->at.ring += (uint32_t)(divide_up(run_bytes, LINE) * LINE);
}

/* A sleeper sets its flag and then looks at the queue; we changed the queue and now look at the
 * flag. With a fence between on both sides, one of the two sees the other. */
static void wake(const struct shm_link *l, atomic_bool *sleeps) {
  atomic_thread_fence(memory_order_seq_cst);
  if (atomic_load_explicit(sleeps, memory_order_relaxed) && atomic_exchange(sleeps, false))
    socket_send(l->link.fd, &(struct iovec){"", 1}, 1);
}

/* ---- Writing ---- */

/* Ranks and virtual processors move between cores, so each line that comes is timed. */
static void look_at_reader(struct shm_link *l) {
  uint32_t known = l->freed.slots;
  double first = clock_now(), start = clock_now();
  l->freed = atomic_load_explicit(&l->out.queue->freed, memory_order_acquire);
  double seconds = clock_now() - start - (start - first);
  assert(l->out.at.slots - l->freed.slots <= SLOTS);
  if (l->freed.slots != known)
    l->distance = seconds > DISTANT_SECONDS ? MIN(l->distance + 1, MOST_EVIDENCE)
                                            : MAX(l->distance - 1, -MOST_EVIDENCE);
}

static bool had_room(const struct shm_link *l) {
  return l->out.at.slots - l->freed.slots < SLOTS &&
         l->out.at.ring - l->freed.ring + LONGEST_RUN <= l->ring_bytes;
}

static bool has_room(struct shm_link *l) {
  if (!had_room(l))
    look_at_reader(l);
  return had_room(l);
}

/* A run starts on a line and never wraps, so the reader can work on it where it lies. */
static size_t write_run(struct shm_link *l, struct cursor *c) {
  size_t start = ring_offset(l, &l->out), most = MIN(LONGEST_RUN, l->ring_bytes - start), run = 0;
  for (struct iovec part; part = cursor_next(c), part.iov_len > 0 && run < most;) {
    size_t bytes = MIN(part.iov_len, most - run);
    bool past_cache = l->distance > 0 && c->part->iov_len >= LEAST_PAST_CACHE;
    if (past_cache)
      copy_past_cache(l->out.ring + start + run, part.iov_base, bytes);
    else
      copy_bytes(l->out.ring + start + run, part.iov_base, bytes);
    run += cursor_pass(c, bytes);
  }
  return run;
}

/* The reader spins on the slot's line, so we touch that last, and all at once. */
static void write_slot(struct shm_link *l, struct cursor *c) {
  assert(had_room(l));
  char own[SLOT_BYTES] = {0};
  size_t own_bytes = 0;
  for (; c->part < c->end && c->offset == 0 && own_bytes + c->part->iov_len <= SLOT_BYTES;
       c->part++) {
    copy_bytes(own + own_bytes, c->part->iov_base, c->part->iov_len);
    own_bytes += c->part->iov_len;
  }
  c->moved += own_bytes;
  size_t run_bytes = c->part < c->end ? write_run(l, c) : 0;
  assert(own_bytes + run_bytes > 0 && ring_offset(l, &l->out) % LINE == 0);

  struct shm_slot *slot = slot_at(&l->out);
  step(l, &l->out, run_bytes);
  memcpy(slot->bytes, own, SLOT_BYTES);
  slot->own_bytes = (uint16_t)own_bytes;
  slot->run_bytes = (uint16_t)run_bytes;
  atomic_store_explicit(&slot->stamp, l->out.at.slots, memory_order_release);
  wake(l, &l->out.queue->reader_sleeps);
}

static ssize_t shm_send(struct link *link, const struct iovec *parts, int count) {
  struct shm_link *l = (struct shm_link *)link;
  struct cursor c = {parts, parts + count, 0, 0};
  if (l->closed)
    return -EPIPE;
  while (cursor_next(&c).iov_len > 0 && has_room(l))
    write_slot(l, &c);
  return (ssize_t)c.moved;
}

/* ---- Reading ---- */

/* Also asks for the line where a run would start, so that it comes with the slot and not after. */
static bool has_data(const struct shm_link *l) {
  __builtin_prefetch(l->in.ring + ring_offset(l, &l->in));
  return atomic_load_explicit(&slot_at(&l->in)->stamp, memory_order_acquire) == l->in.at.slots + 1;
}

/* The next stretch of a full slot. */
static struct iovec unread(const struct shm_link *l) {
  struct shm_slot *slot = slot_at(&l->in);
  if (l->slot_read < slot->own_bytes)
    return (struct iovec){slot->bytes + l->slot_read, slot->own_bytes - l->slot_read};
  size_t run_read = l->slot_read - slot->own_bytes;
  return (struct iovec){l->in.ring + ring_offset(l, &l->in) + run_read, slot->run_bytes - run_read};
}

static struct iovec shm_peek(struct link *link) {
  const struct shm_link *l = (struct shm_link *)link;
  return has_data(l) ? unread(l) : (struct iovec){NULL, 0};
}

static void shm_consume(struct link *link, size_t bytes) {
  struct shm_link *l = (struct shm_link *)link;
  const struct shm_slot *slot = slot_at(&l->in);
  assert(has_data(l) && bytes <= unread(l).iov_len);
  l->slot_read += bytes;
  if (l->slot_read < (size_t)slot->own_bytes + slot->run_bytes)
    return;
  l->slot_read = 0;
  size_t run_bytes = slot->run_bytes;
  step(l, &l->in, run_bytes);
  atomic_store_explicit(&l->in.queue->freed, l->in.at, memory_order_release);
  /* A writer that sleeps for want of a slot has filled them all, so it can wait for a few. */
  if (run_bytes > 0 || l->in.at.slots % SLOTS_A_WAKE == 0)
    wake(l, &l->in.queue->writer_sleeps);
}

static ssize_t shm_receive(struct link *link, const struct iovec *parts, int count) {
  struct shm_link *l = (struct shm_link *)link;
  struct cursor c = {parts, parts + count, 0, 0};
  for (struct iovec part; part = cursor_next(&c), part.iov_len > 0 && has_data(l);) {
    struct iovec held = unread(l);
    size_t bytes = MIN(part.iov_len, held.iov_len);
    copy_bytes(part.iov_base, held.iov_base, bytes);
    shm_consume(link, cursor_pass(&c, bytes));
  }
  return c.moved == 0 && l->closed ? -EPIPE : (ssize_t)c.moved;
}

/* ---- Waiting, opening and closing ---- */

static short shm_ready(struct link *link, short events) {
  struct shm_link *l = (struct shm_link *)link;
  if (l->closed)
    return events;
  return (short)(((events & POLLIN) && has_data(l) ? POLLIN : 0) |
                 ((events & POLLOUT) && has_room(l) ? POLLOUT : 0));
}

static void shm_arm(struct link *link, short events) {
  struct shm_link *l = (struct shm_link *)link;
  char wake_ups[16];
  l->closed |= socket_receive(link->fd, &(struct iovec){wake_ups, sizeof wake_ups}, 1) < 0;
  atomic_store(&l->in.queue->reader_sleeps, events & POLLIN);
  atomic_store(&l->out.queue->writer_sleeps, events & POLLOUT);
  atomic_thread_fence(memory_order_seq_cst);
}

static void shm_close(struct link *link) {
  struct shm_link *l = (struct shm_link *)link;
  munmap(l->segment, l->segment_bytes);
  descriptor_close(&link->fd);
  free(l);
}

int shm_create(int links) {
  size_t ring = MOST_RING;
  while (ring > LEAST_RING && ring * links > RINGS_A_RANK)
    ring /= 2;
  return memory_create(sizeof(struct shm_segment) + 2 * ring);
}

struct link *shm_link_open(int memory, int socket, bool first) {
  static const struct link_methods methods = {shm_send, shm_receive, shm_close,   shm_ready,
                                              shm_arm,  shm_peek,    shm_consume, .abandon = NULL};
  size_t bytes;
  struct shm_link *l = malloc(sizeof *l);
  struct shm_segment *segment = l ? memory_map(memory, &bytes) : NULL;
  if (!segment) {
    free(l);
    return NULL;
  }
  size_t ring_bytes = (bytes - sizeof *segment) / 2;
  assert(is_power_of_two(ring_bytes) && ring_bytes >= LEAST_RING);
  char *rings = (char *)(segment + 1);
  *l = (struct shm_link){
      .link = {.methods = &methods, .fd = socket, .description = "shared memory"},
      .out = {.queue = &segment->queues[first], .ring = rings + first * ring_bytes},
      .in = {.queue = &segment->queues[!first], .ring = rings + !first * ring_bytes},
      .ring_bytes = (uint32_t)ring_bytes,
      .segment = segment,
      .segment_bytes = bytes};
  return &l->link;
}
