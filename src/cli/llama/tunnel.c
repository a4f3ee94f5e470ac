#include "tunnel.h"

#include "cli/cli.h"
#include "os/process.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A window of weights keeps the cables busy while the client loads this machine's own server. */
enum { WINDOW = 64 << 20, LEAST_CREDIT = WINDOW / 32 };

static struct tunnel_stream *find(struct tunnel *t, uint32_t id) {
  for (struct tunnel_stream *s = t->streams; s < t->streams + MOST_STREAMS; s++)
    if (s->id == id)
      return s;
  return NULL;
}

static struct tunnel_stream *add_stream(struct tunnel *t, uint32_t id, int peer, int fd) {
  struct tunnel_stream *s = find(t, 0);
  if (!s)
    cli_exit(EXIT_FAILED, "llama.cpp has opened over %d connections at once", MOST_STREAMS);
  fcntl(fd, F_SETFL, O_NONBLOCK);
  *s = (struct tunnel_stream){id, peer, .fd = fd};
  return s;
}

static void tell(struct tunnel *t, const struct tunnel_stream *s, enum tunnel_record_kind kind,
                 uint64_t number) {
  records_send(&t->exchange, s->peer, (struct tunnel_record){kind, s->id, .number = number}, NULL,
               0);
}

/* Its bytes are not cleared, which would be one more pass over the model. */
static struct tunnel_piece *new_piece(const struct tunnel_stream *s, size_t length) {
  struct tunnel_piece *piece = malloc(sizeof *piece + length);
  if (!piece)
    cli_exit(EXIT_FAILED, "out of memory");
  *piece = (struct tunnel_piece){.stream = s->id, .rank = s->peer, .length = length};
  return piece;
}

static void close_socket(struct tunnel *t, struct tunnel_stream *s) {
  if (s->fd >= 0)
    tell(t, s, TUNNEL_CLOSE, 0);
  descriptor_close(&s->fd);
  free(s->reading);
  s->reading = NULL;
}

/* ---- Into the tunnel ---- */

static ssize_t read_plain(struct tunnel *t, struct tunnel_stream *s) {
  char bytes[MOST_PAYLOAD];
  ssize_t length = recv(s->fd, bytes, sizeof bytes, s->client ? MSG_PEEK : 0);
  if (length > 0 && s->client)
    length = recv(s->fd, bytes, scanner_take_plain(&s->scanner, bytes, length), 0);
  if (length > 0) {
    records_send(&t->exchange, s->peer, (struct tunnel_record){TUNNEL_DATA, .stream = s->id}, bytes,
                 length);
    s->under_way += length;
  }
  return length;
}

static ssize_t read_block(struct tunnel *t, struct tunnel_stream *s) {
  struct tunnel_piece *block = s->reading;
  ssize_t length = recv(s->fd, block->bytes + block->moved, block->length - block->moved, 0);
  if (length > 0 && (block->moved += length) == block->length) {
    struct hash hash = weight_hash(&t->key, block->bytes, block->length);
    records_send(&t->exchange, s->peer,
                 (struct tunnel_record){TUNNEL_BLOCK, s->id, block->length, hash}, NULL, 0);
    QUEUE_PUSH(&s->offered, block);
    s->under_way += block->length;
    s->reading = NULL;
  }
  return length;
}

static void read_socket(struct tunnel *t, struct tunnel_stream *s) {
  size_t block_length = s->reading ? 0 : scanner_take_block(&s->scanner);
  if (block_length > 0)
    s->reading = new_piece(s, block_length);
  ssize_t length = s->reading ? read_block(t, s) : read_plain(t, s);
  if (length == 0 || (length < 0 && errno != EAGAIN))
    close_socket(t, s);
}

static void take_answer(struct tunnel *t, struct tunnel_stream *s, bool is_kept) {
  struct tunnel_piece *block = QUEUE_POP(&s->offered);
  assert(block);
  if (!is_kept) {
    QUEUE_PUSH(&t->batches.wanted, block);
    return;
  }
  t->load.done += block->length;
  t->load.kept += block->length;
  free(block);
}

/* ---- Out of the tunnel ---- */

static bool can_write(const struct tunnel_stream *s) {
  return s->unwritten.first && !s->unwritten.first->is_missing;
}

/* Bytes that the socket's owner will never read count as written. */
static void write_socket(struct tunnel *t, struct tunnel_stream *s) {
  while (can_write(s)) {
    struct tunnel_piece *piece = s->unwritten.first;
    size_t rest = piece->length - piece->moved;
    ssize_t length = s->fd < 0 ? 0 : send(s->fd, piece->bytes + piece->moved, rest, MSG_NOSIGNAL);
    if (length < 0 && errno == EAGAIN)
      break;
    piece->moved += length > 0 ? (size_t)length : rest;
    if (piece->moved < piece->length)
      break;
    s->uncredited += piece->length;
    free(QUEUE_POP(&s->unwritten));
  }
  if (s->uncredited >= LEAST_CREDIT) {
    tell(t, s, TUNNEL_CREDIT, s->uncredited);
    s->uncredited = 0;
  }
}

static void take_data(struct tunnel_stream *s, const struct arrived_record *a) {
  struct tunnel_piece *piece = new_piece(s, a->length);
  memcpy(piece->bytes, a->payload, a->length);
  QUEUE_PUSH(&s->unwritten, piece);
}

static void take_offer(struct tunnel *t, struct tunnel_stream *s, const struct tunnel_record *r) {
  struct tunnel_piece *block = new_piece(s, r->number);
  block->hash = r->hash;
  block->is_missing = !weight_cache_read(&t->cache, &t->key, r->hash, block->bytes, block->length);
  tell(t, s, block->is_missing ? TUNNEL_WANTED : TUNNEL_KEPT, 0);
  QUEUE_PUSH(&s->unwritten, block);
}

static void take_block(struct tunnel *t, struct tunnel_stream *s, const char *bytes,
                       size_t length) {
  struct tunnel_piece *block = s ? s->unwritten.first : NULL;
  while (block && !block->is_missing)
    block = block->next;
  if (!block || block->length != length ||
      !hash_equal(block->hash, weight_hash(&t->key, bytes, length))) {
    t->exchange.failure = "some weights were damaged on their way; the memory or a port is faulty";
    return;
  }
  memcpy(block->bytes, bytes, length);
  block->is_missing = false;
  weight_cache_write(&t->cache, block->hash, bytes, length);
}

static void take_batch(struct tunnel *t, const struct weight_batch *batch) {
  const char *bytes = batch->bytes;
  for (const struct batch_entry *e = batch->entries; e < batch->entries + batch->count; e++) {
    if ((int)e->rank == rondo_rank(t->exchange.comm))
      take_block(t, find(t, e->stream), bytes, e->length);
    bytes += e->length;
  }
  t->load.done += batch->length;
}

/* ---- Streams from start to end ---- */

void tunnel_open(struct tunnel *t, rondo_comm *comm) {
  t->exchange.comm = comm;
  t->batches.exchange = &t->exchange;
  records_check(&t->exchange, rondo_completion_descriptor(comm, &t->completions));
}

void tunnel_connect(struct tunnel *t, int port, int fd) {
  int rank = rondo_rank(t->exchange.comm), peer = rank_at_port(port);
  if (peer == rank) {
    listeners_hand_over(&t->listeners, port, fd);
  } else if (peer < 0 || peer >= rondo_size(t->exchange.comm)) {
    descriptor_close(&fd);
  } else {
    struct tunnel_stream *s = add_stream(t, ++t->streams_opened * MOST_SERVERS + rank, peer, fd);
    s->client = rank == 0 && port == server_port(peer) ? socket_peer_process(fd) : 0;
    tell(t, s, TUNNEL_OPEN, port);
  }
}

bool tunnel_has_other_client(const struct tunnel *t, int process) {
  for (const struct tunnel_stream *s = t->streams; s < t->streams + MOST_STREAMS; s++)
    if (s->id && s->fd >= 0 && s->client && s->client != process && process_is_running(s->client))
      return true;
  return false;
}

static void take_opening(struct tunnel *t, const struct arrived_record *a) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
    cli_exit(EXIT_FAILED, "cannot make a socket: %m");
  add_stream(t, a->record.stream, a->source, ends[0]);
  listeners_hand_over(&t->listeners, (int)a->record.number, ends[1]);
}

static void close_all(struct tunnel *t, bool client_has_failed) {
  t->has_ended = true;
  t->client_has_failed = client_has_failed;
  listeners_close(&t->listeners);
  for (struct tunnel_stream *s = t->streams; s < t->streams + MOST_STREAMS; s++)
    if (s->id)
      descriptor_close(&s->fd);
}

void tunnel_end(struct tunnel *t, bool client_has_failed) {
  for (int rank = 1; rank < rondo_size(t->exchange.comm); rank++)
    records_send(&t->exchange, rank,
                 (struct tunnel_record){TUNNEL_END, .number = client_has_failed}, NULL, 0);
  close_all(t, client_has_failed);
}

static void take_record_of_stream(struct tunnel *t, struct tunnel_stream *s,
                                  const struct arrived_record *a) {
  switch (a->record.kind) {
  case TUNNEL_DATA: take_data(s, a); break;
  case TUNNEL_BLOCK: take_offer(t, s, &a->record); break;
  case TUNNEL_KEPT: take_answer(t, s, true); break;
  case TUNNEL_WANTED: take_answer(t, s, false); break;
  case TUNNEL_CREDIT: s->under_way -= a->record.number; break;
  case TUNNEL_CLOSE: s->peer_has_closed = true; break;
  default: assert(false);
  }
}

static void take_record(struct tunnel *t, const struct arrived_record *a) {
  struct tunnel_stream *s = find(t, a->record.stream);
  if (a->record.kind == TUNNEL_OPEN)
    take_opening(t, a);
  else if (a->record.kind == TUNNEL_BATCH)
    batches_join(&t->batches, a);
  else if (a->record.kind == TUNNEL_END)
    close_all(t, a->record.number);
  else if (s)
    take_record_of_stream(t, s, a);
  else
    assert(a->record.kind == TUNNEL_CREDIT); /* nothing else comes after a stream's end */
}

static void free_if_done(struct tunnel *t, struct tunnel_stream *s) {
  if (!s->peer_has_closed || s->unwritten.first)
    return;
  close_socket(t, s);
  if (!s->offered.first)
    s->id = 0;
}

static void follow_load(struct tunnel *t) {
  uint64_t expected = 0;
  bool has_weights = t->load.has_begun || t->load.done > 0 || t->batches.count > 0;
  bool is_busy = t->batches.wanted.first || t->batches.count > 0;
  for (struct tunnel_stream *s = t->streams; s < t->streams + MOST_STREAMS; s++) {
    if (!s->id)
      continue;
    expected += s->scanner.loading + s->scanner.allocated;
    has_weights |= s->offered.first != NULL;
    is_busy |= s->offered.first || (s->fd >= 0 && s->scanner.loading > 0);
  }
  if (!t->load.has_begun)
    t->load.expected = expected;
  t->load.has_begun = has_weights;
  t->load.is_over = !is_busy;
}

/* ---- The loop ---- */

size_t tunnel_watch(const struct tunnel *t, struct pollfd fds[TUNNEL_FDS]) {
  size_t count = 1;
  fds[0] = (struct pollfd){t->completions, POLLIN, 0};
  for (size_t i = 0; i < MOST_STREAMS; i++) {
    const struct tunnel_stream *s = &t->streams[i];
    short events = !s->id ? 0 : (s->under_way < WINDOW ? POLLIN : 0) | (can_write(s) ? POLLOUT : 0);
    fds[i + 1] = (struct pollfd){events ? s->fd : -1, events, 0};
    count = events ? i + 2 : count;
  }
  return count;
}

void tunnel_serve(struct tunnel *t, const struct pollfd *fds, size_t count) {
  for (size_t i = 1; i < count; i++)
    if (fds[i].revents & ~POLLOUT && fds[i].events & POLLIN)
      read_socket(t, &t->streams[i - 1]);
  if (fds[0].revents)
    bell_silence(t->completions);
  for (const struct arrived_record *a; !t->has_ended && (a = records_take(&t->exchange));)
    take_record(t, a);
  for (const struct weight_batch *batch; (batch = batches_take(&t->batches));)
    take_batch(t, batch);
  batches_send(&t->batches);
  for (struct tunnel_stream *s = t->streams; s < t->streams + MOST_STREAMS; s++) {
    if (s->id) {
      write_socket(t, s);
      free_if_done(t, s);
    }
  }
  follow_load(t);
}
