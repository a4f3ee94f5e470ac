/* A byte stream out of MPI messages, which arrive in order between two ranks with one tag.
 *
 * The two ends cut the stream at different places, so the bytes pass through a ring of slots at
 * each end. Every receiving slot that is empty has a receive posted. Bytes count as sent only when
 * MPI has finished with them, since it may not get another turn for a long time. An empty message
 * says that the sender has failed. */
#include "stream.h"

#include "link/cursor.h"

#include <assert.h>
#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#define DRAINING_SECONDS 5.0

/* Over TCP, Open MPI sends a message of this size without asking the receiver first. */
enum { SLOT_BYTES = 32 << 10, SLOTS = 8 };

struct stream_slot {
  MPI_Request request;
  int length;
  char bytes[SLOT_BYTES];
};

struct mpi_stream {
  struct mpi_channel *channel;
  struct mpi_stream *next; /* among the failed ones */
  MPI_Request notice;
  int peer, tag;
  int error; /* an errno, once the stream is broken */

  unsigned posted, sent; /* sending slots, counted from the start */
  size_t in_flight;      /* the bytes in those between */
  unsigned emptied;      /* receiving slots */
  int taken;             /* from the next one */
  struct stream_slot out[SLOTS], in[SLOTS];
};

static void check(struct mpi_stream *s, int code) {
  if (code != MPI_SUCCESS)
    s->error = EIO;
}

static void post_receive(struct mpi_stream *s, struct stream_slot *slot) {
  assert(slot->request == MPI_REQUEST_NULL);
  check(s, PMPI_Irecv(slot->bytes, SLOT_BYTES, MPI_BYTE, s->peer, s->tag, s->channel->comm,
                      &slot->request));
}

static bool has_arrived(struct mpi_stream *s, struct stream_slot *slot) {
  if (slot->request == MPI_REQUEST_NULL)
    return true;
  int done = 0;
  MPI_Status status;
  check(s, PMPI_Test(&slot->request, &done, &status));
  if (done)
    check(s, PMPI_Get_count(&status, MPI_BYTE, &slot->length));
  return done;
}

static bool oldest_has_left(struct mpi_stream *s) {
  assert(s->sent != s->posted && s->posted - s->sent <= SLOTS);
  int done = 0;
  check(s, PMPI_Test(&s->out[s->sent % SLOTS].request, &done, MPI_STATUS_IGNORE));
  return done;
}

/* The notice may lie behind bytes that we have no use for yet. */
static bool peer_has_failed(struct mpi_stream *s) {
  for (unsigned i = 0; i < SLOTS && has_arrived(s, &s->in[(s->emptied + i) % SLOTS]); i++)
    if (s->in[(s->emptied + i) % SLOTS].length == 0)
      return true;
  return false;
}

rondo_status stream_open(void *context, int peer, int ordinal, void **link) {
  struct mpi_stream *s = calloc(1, sizeof *s);
  if (!s)
    return rondo_set_error(RONDO_NO_MEMORY, "out of memory");
  s->channel = context;
  s->peer = peer;
  s->tag = ordinal;
  for (int i = 0; i < SLOTS; i++) {
    s->out[i].request = s->in[i].request = MPI_REQUEST_NULL;
    post_receive(s, &s->in[i]);
  }
  *link = s;
  return RONDO_OK;
}

ssize_t stream_send(void *link, const struct iovec *parts, int count) {
  struct mpi_stream *s = link;
  struct cursor cursor = {parts, .end = parts + count};
  cursor_skip(&cursor, s->in_flight); /* what does not yet count as sent is offered again */
  while (!s->error && s->posted - s->sent < SLOTS) {
    struct stream_slot *slot = &s->out[s->posted % SLOTS];
    slot->length = (int)cursor_gather(&cursor, slot->bytes, SLOT_BYTES);
    if (slot->length == 0)
      break;
    check(s, PMPI_Isend(slot->bytes, slot->length, MPI_BYTE, s->peer, s->tag, s->channel->comm,
                        &slot->request));
    s->in_flight += slot->length;
    s->posted++;
  }
  size_t sent = 0;
  while (!s->error && s->sent != s->posted && oldest_has_left(s))
    sent += s->out[s->sent++ % SLOTS].length;
  s->in_flight -= sent;
  assert(s->error || (s->in_flight == 0) == (s->sent == s->posted));
  return s->error ? -s->error : (ssize_t)sent;
}

ssize_t stream_receive(void *link, const struct iovec *parts, int count) {
  struct mpi_stream *s = link;
  struct cursor cursor = {parts, .end = parts + count};
  while (cursor_next(&cursor).iov_len > 0 && !s->error) {
    struct stream_slot *slot = &s->in[s->emptied % SLOTS];
    if (!has_arrived(s, slot))
      break;
    if (slot->length == 0)
      return cursor.moved ? (ssize_t)cursor.moved : -EPIPE;
    assert(s->taken < slot->length);
    s->taken += (int)cursor_scatter(&cursor, slot->bytes + s->taken, slot->length - s->taken);
    if (s->taken == slot->length) {
      s->taken = 0;
      s->emptied++;
      post_receive(s, slot);
    }
  }
  return s->error ? -s->error : (ssize_t)cursor.moved;
}

int stream_ready(void *link, int events) {
  struct mpi_stream *s = link;
  int ready = 0;
  if ((events & POLLIN) && has_arrived(s, &s->in[s->emptied % SLOTS]))
    ready |= POLLIN;
  if ((events & POLLOUT) && (s->sent == s->posted || oldest_has_left(s)))
    ready |= POLLOUT;
  else if ((events & POLLOUT) && peer_has_failed(s))
    s->error = EPIPE;
  return s->error ? events : ready;
}

/* For a stream on which nothing more can come. */
static void discard(struct mpi_stream *s) {
  assert(s->sent == s->posted); /* or MPI would go on reading the slots */
  for (int i = 0; i < SLOTS; i++) {
    if (s->in[i].request != MPI_REQUEST_NULL)
      PMPI_Cancel(&s->in[i].request);
    PMPI_Wait(&s->in[i].request, MPI_STATUS_IGNORE);
  }
  free(s);
}

void stream_close(void *link, int failed) {
  struct mpi_stream *s = link;
  if (!failed) {
    discard(s);
    return;
  }
  s->notice = MPI_REQUEST_NULL;
  check(s, PMPI_Isend(NULL, 0, MPI_BYTE, s->peer, s->tag, s->channel->comm, &s->notice));
  s->next = s->channel->failed;
  s->channel->failed = s;
}

/* Drops what has come. Returns whether both ends' notices, and so all before them, are through. */
static bool drain(struct mpi_stream *s) {
  struct stream_slot *slot = &s->in[s->emptied % SLOTS];
  for (; s->error != EIO && has_arrived(s, slot) && slot->length > 0;
       slot = &s->in[++s->emptied % SLOTS])
    post_receive(s, slot);
  while (s->sent != s->posted && oldest_has_left(s))
    s->sent++;
  int has_told = 0;
  PMPI_Test(&s->notice, &has_told, MPI_STATUS_IGNORE);
  return s->error != EIO && has_told && s->sent == s->posted && slot->request == MPI_REQUEST_NULL;
}

bool streams_drain(struct mpi_channel *channel) {
  for (double end = PMPI_Wtime() + DRAINING_SECONDS; channel->failed && PMPI_Wtime() < end;
       sched_yield())
    for (struct mpi_stream **place = &channel->failed, *s; (s = *place);)
      if (drain(s)) {
        *place = s->next;
        discard(s);
      } else {
        place = &s->next;
      }
  return !channel->failed;
}
