/* Flooding. A root's messages form one numbered stream of pieces, and every rank offers each
 * neighbour the pieces in order. So the stream arrives by the shortest way that still works,
 * without anyone having to know which that is, and a piece is new exactly if it is the next.
 *
 * A rank releases a message once it has taken it and offered it to all neighbours. A neighbour is
 * only sent messages that start within a backlog of what it has released, which bounds memory.
 * Releasing a message waits only on releases of earlier ones, so there is no deadlock.
 *
 * A stream ends when its root is out of reach. Its whole messages can still be taken.
 *
 * A new cable's neighbour may lack pieces that have been released, so each era starts the streams
 * afresh. Whole messages stay to be taken, and a growth waits until all are whole. In a recovery,
 * any others leave a gap, which their call reports. */
#include "protocol/control/broadcast.h"

#include <string.h>

/* Releases are announced in steps of this much, so a neighbour's credit may be a step behind. */
#define CREDIT_STEP ((struct volume){BACKLOG.messages / 4, BACKLOG.bytes / 4})

struct stream_cursor {
  uint64_t piece;                   /* the first that the neighbour may lack */
  struct reliable_message *message; /* which holds that piece; NULL if it has not begun to arrive */
  struct volume released;           /* by the neighbour */
};

struct broadcast_stream {
  struct broadcast_stream *next;
  int root;
  struct message_list kept;
  struct reliable_message *untaken;
  uint64_t received;        /* pieces */
  uint64_t taken, unwanted; /* messages, from the start of the stream */
  struct volume begun, released, announced;
  struct stream_cursor *cursors; /* by port */
};

static uint64_t end_of(const struct reliable_message *m) {
  return m->is_of_past_era ? 0 : m->first_piece + message_pieces(m);
}

static size_t offset_of(const struct reliable_message *m, uint64_t piece) {
  return (piece - m->first_piece) * PIECE_BYTES;
}

static size_t size_of(const struct reliable_message *m, uint64_t piece) {
  return MIN(PIECE_BYTES, m->bytes - offset_of(m, piece));
}

static struct broadcast_stream *find_stream(const struct broadcast *broadcast, int root) {
  struct broadcast_stream *stream = broadcast->streams;
  while (stream && stream->root != root)
    stream = stream->next;
  return stream;
}

static struct broadcast_stream *open_stream(struct broadcast *broadcast, int root) {
  struct mesh *mesh = broadcast->mesh;
  struct broadcast_stream *stream = find_stream(broadcast, root);
  if (stream)
    return stream;
  stream = POOL_NEW(&mesh->pool, struct broadcast_stream, 1);
  struct stream_cursor *cursors = POOL_NEW(&mesh->pool, struct stream_cursor, mesh->degree);
  if (!stream || !cursors)
    return NULL;
  *stream = (struct broadcast_stream){.next = broadcast->streams, .root = root, .cursors = cursors};
  return broadcast->streams = stream;
}

static void append(const struct mesh *mesh, struct broadcast_stream *stream,
                   struct reliable_message *message) {
  message->first_piece = stream->received;
  message->before = stream->begun;
  stream->begun = volume_plus(stream->begun, message_volume(message));
  QUEUE_PUSH(&stream->kept, message);
  if (!stream->untaken)
    stream->untaken = message;
  FOR_PORTS_IN_USE(port, mesh) {
    if (!stream->cursors[port].message)
      stream->cursors[port].message = message;
  }
}

static bool is_needed(const struct mesh *mesh, const struct broadcast_stream *stream,
                      const struct reliable_message *message) {
  FOR_PORTS_IN_USE(port, mesh) {
    if (stream->cursors[port].message == message)
      return true;
  }
  return message == stream->untaken;
}

static bool has_whole_message(const struct broadcast_stream *stream) {
  return stream->untaken && end_of(stream->untaken) <= stream->received;
}

/* Takes one message, or up to `most` of a gap. */
static void take(struct broadcast_stream *stream, uint64_t most) {
  struct reliable_message *message = stream->untaken;
  uint64_t of_gap = MIN(message->lost, most);
  message->lost -= of_gap;
  stream->taken += MAX(of_gap, 1);
  if (message->lost == 0)
    stream->untaken = message->next;
}

static void release(struct mesh *mesh, struct broadcast_stream *stream) {
  while (stream->taken < stream->unwanted && has_whole_message(stream))
    take(stream, stream->unwanted - stream->taken);
  while (stream->kept.first && !is_needed(mesh, stream, stream->kept.first)) {
    if (!stream->kept.first->is_of_past_era)
      stream->released = volume_plus(stream->released, message_volume(stream->kept.first));
    free(QUEUE_POP(&stream->kept));
  }
  if (volume_fills(stream->announced, stream->released, CREDIT_STEP)) {
    stream->announced = stream->released;
    mesh_flood(mesh, FROM_HERE,
               frame_of(FRAME_CREDIT,
                        NUMBERS(stream->root, stream->released.messages, stream->released.bytes)));
  }
}

/* Notes that the neighbour at a port has all pieces up to and including this one. */
static void pass(struct mesh *mesh, struct broadcast_stream *stream, int port, uint64_t piece) {
  struct stream_cursor *cursor = &stream->cursors[port];
  cursor->piece = MAX(cursor->piece, piece + 1);
  while (cursor->message && cursor->piece >= end_of(cursor->message))
    cursor->message = cursor->message->next;
  release(mesh, stream);
}

static void store_piece(struct mesh *mesh, struct broadcast_stream *stream, struct reader *reader) {
  size_t bytes = read_below(reader, MESSAGE_MAX_BYTES + 1);
  bool is_first = !stream->kept.first || end_of(stream->kept.last) == stream->received;
  reader->garbled |=
      reader_left(reader) !=
      (is_first ? MIN(bytes, PIECE_BYTES) : size_of(stream->kept.last, stream->received));
  if (reader->garbled)
    return;
  struct reliable_message *message = is_first ? message_new(bytes, bytes) : stream->kept.last;
  mesh->pool.failed |= !message;
  if (!message)
    return;
  if (is_first)
    append(mesh, stream, message);
  memcpy(message->data + offset_of(message, stream->received++), reader_rest(reader),
         reader_left(reader));
}

static void take_credit(struct stream_cursor *cursor, struct reader *reader) {
  cursor->released.messages = read_number(reader);
  cursor->released.bytes = read_number(reader);
}

void broadcast_receive(struct broadcast *broadcast, int port, enum frame_type type,
                       struct reader *reader) {
  struct mesh *mesh = broadcast->mesh;
  struct broadcast_stream *stream =
      open_stream(broadcast, (int)read_below(reader, mesh->topology->nodes));
  if (!stream || reader->garbled || !mesh_reaches(mesh, stream->root))
    return;
  if (type == FRAME_CREDIT) {
    take_credit(&stream->cursors[port], reader);
    return;
  }
  uint64_t piece = read_number(reader);
  if (reader->garbled)
    return;
  if (piece == stream->received)
    store_piece(mesh, stream, reader);
  if (piece < stream->received)
    pass(mesh, stream, port, piece);
  else
    reader->garbled = true;
}

struct frame *broadcast_next_frame(struct broadcast *broadcast, int port) {
  if (broadcast->mesh->ports[port].state != PORT_IN_USE)
    return NULL;
  for (struct broadcast_stream *stream = broadcast->streams; stream; stream = stream->next) {
    const struct stream_cursor *cursor = &stream->cursors[port];
    const struct reliable_message *message = cursor->message;
    uint64_t piece = cursor->piece;
    if (!message || piece == stream->received)
      continue;
    if (!broadcast->is_flushing &&
        volume_fills(cursor->released, message->before, volume_plus(BACKLOG, CREDIT_STEP)))
      continue;
    struct frame *frame = frame_new(FRAME_PIECE, 3, size_of(message, piece));
    frame_put_all(frame, NUMBERS(stream->root, piece, message->bytes));
    frame_put_bytes(frame, message->data + offset_of(message, piece), size_of(message, piece));
    broadcast->mesh->pool.failed |= !frame;
    pass(broadcast->mesh, stream, port, piece);
    return frame;
  }
  return NULL;
}

/* The neighbours will hear of the same cuts before any further piece, so none is offered. */
static void end_stream(const struct mesh *mesh, struct broadcast_stream *stream) {
  for (int port = 0; port < mesh->degree; port++)
    stream->cursors[port].message = NULL;
  if (!stream->kept.first || end_of(stream->kept.last) <= stream->received)
    return;
  if (stream->untaken == stream->kept.last)
    stream->untaken = NULL;
  message_list_drop_last(&stream->kept);
}

void broadcast_note_cuts(struct broadcast *broadcast) {
  for (struct broadcast_stream *stream = broadcast->streams; stream; stream = stream->next) {
    if (!mesh_reaches(broadcast->mesh, stream->root))
      end_stream(broadcast->mesh, stream);
    release(broadcast->mesh, stream);
  }
}

void broadcast_begin_era(struct broadcast *broadcast) {
  struct mesh *mesh = broadcast->mesh;
  for (struct broadcast_stream *stream = broadcast->streams; stream; stream = stream->next) {
    end_stream(mesh, stream);
    for (struct reliable_message *message = stream->kept.first; message; message = message->next)
      message->is_of_past_era = true;
    memset(stream->cursors, 0, mesh->degree * sizeof *stream->cursors);
    stream->received = 0;
    stream->begun = stream->released = stream->announced = (struct volume){0};
    release(mesh, stream);
  }
}

static uint64_t count_arrived(const struct broadcast_stream *stream) {
  uint64_t count = stream->taken;
  for (const struct reliable_message *m = stream->untaken; m && end_of(m) <= stream->received;
       m = m->next)
    count += MAX(m->lost, 1);
  return count;
}

void broadcast_expect(struct broadcast *broadcast, int root, uint64_t posted) {
  struct broadcast_stream *stream = open_stream(broadcast, root);
  if (!stream)
    return;
  uint64_t known = count_arrived(stream);
  if (known >= posted)
    return;
  struct reliable_message *gap = message_new(0, 0);
  broadcast->mesh->pool.failed |= !gap;
  if (!gap)
    return;
  gap->is_of_past_era = true;
  gap->lost = posted - known;
  QUEUE_PUSH(&stream->kept, gap);
  if (!stream->untaken)
    stream->untaken = gap;
  release(broadcast->mesh, stream);
}

static void forget_stream(const struct broadcast *broadcast, struct broadcast_stream *stream) {
  while (stream->kept.first)
    free(QUEUE_POP(&stream->kept));
  memset(stream->cursors, 0, broadcast->mesh->degree * sizeof *stream->cursors);
  *stream = (struct broadcast_stream){
      .next = stream->next, .root = stream->root, .cursors = stream->cursors};
}

void broadcast_forget(struct broadcast *broadcast, int root) {
  struct broadcast_stream *stream = find_stream(broadcast, root);
  if (stream)
    forget_stream(broadcast, stream);
}

bool broadcast_has_room(const struct broadcast *broadcast) {
  const struct broadcast_stream *stream = find_stream(broadcast, broadcast->mesh->rank);
  return !stream || !volume_fills(stream->released, stream->begun, BACKLOG);
}

void broadcast_post(struct broadcast *broadcast, struct reliable_message *message) {
  struct broadcast_stream *stream = open_stream(broadcast, broadcast->mesh->rank);
  if (!stream) {
    free(message);
    return;
  }
  append(broadcast->mesh, stream, message);
  stream->received = end_of(message);
  broadcast_take(broadcast, stream->root);
}

const struct reliable_message *broadcast_peek(const struct broadcast *broadcast, int root) {
  const struct broadcast_stream *stream = find_stream(broadcast, root);
  return stream && has_whole_message(stream) ? stream->untaken : NULL;
}

void broadcast_take(struct broadcast *broadcast, int root) {
  struct broadcast_stream *stream = find_stream(broadcast, root);
  take(stream, 1);
  release(broadcast->mesh, stream);
}

void broadcast_discard(struct broadcast *broadcast, int root, uint64_t count) {
  struct broadcast_stream *stream = open_stream(broadcast, root);
  if (!stream)
    return;
  stream->unwanted = count;
  release(broadcast->mesh, stream);
}

uint64_t broadcast_count(const struct broadcast *broadcast, int root) {
  const struct broadcast_stream *stream = find_stream(broadcast, root);
  return stream ? MAX(stream->taken, stream->unwanted) : 0;
}

uint64_t broadcast_count_arrived(const struct broadcast *broadcast, int root) {
  const struct broadcast_stream *stream = find_stream(broadcast, root);
  return stream ? count_arrived(stream) : 0;
}

void broadcast_clear(struct broadcast *broadcast) {
  for (struct broadcast_stream *stream = broadcast->streams; stream; stream = stream->next)
    forget_stream(broadcast, stream);
}
