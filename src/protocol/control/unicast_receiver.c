#include "protocol/control/unicast_frames.h"

#include <string.h>

enum { NO_SHARE = 0xff };

static int compare_attempts(struct share_id a, struct share_id b) {
  return a.message != b.message ? COMPARE(a.message, b.message) : COMPARE(a.plan, b.plan);
}

static void begin_assembly(struct assembly *assembly, struct share_id id, size_t bytes,
                           int pieces) {
  free(assembly->message);
  struct stripe_shape shape = shape_for(bytes, pieces);
  uint64_t stripes = count_stripes(bytes, shape);
  size_t places = stripes * pieces, room = places * shape.piece_bytes;
  *assembly = (struct assembly){message_new(bytes, room + places), id, shape, stripes, 0, NULL};
  if (assembly->message)
    assembly->shares = memset(assembly->message->data + room, NO_SHARE, places);
}

static bool is_whole(const struct assembly *assembly, uint64_t stripe) {
  int pieces = assembly->shape.pieces;
  return !memchr(assembly->shares + stripe * pieces, NO_SHARE, pieces);
}

static void store(struct unicast *unicast, struct assembly *assembly, uint64_t stripe, int share,
                  const uint8_t *payload) {
  struct stripe_shape shape = assembly->shape;
  uint8_t *shares = assembly->shares + stripe * shape.pieces;
  uint8_t *data = assembly->message->data + stripe * shape.pieces * shape.piece_bytes;
  uint8_t *place = memchr(shares, NO_SHARE, shape.pieces),
          *scratch = unicast_scratch(unicast, shape);
  if (!place || !scratch || memchr(shares, share, shape.pieces))
    return;
  if (share < shape.pieces && shares[share] == NO_SHARE)
    place = shares + share;
  *place = (uint8_t)share;
  memcpy(data + (place - shares) * shape.piece_bytes, payload, shape.piece_bytes);
  if (is_whole(assembly, stripe))
    erasure_decode(shape, data, shares, scratch);
  while (assembly->stripes_done < assembly->stripes && is_whole(assembly, assembly->stripes_done))
    assembly->stripes_done++;
}

static void assemble(struct unicast *unicast, struct unicast_peer *source, struct share_id id,
                     struct reader *reader) {
  struct assembly *assembly = &source->in.assembly;
  size_t bytes = read_below(reader, MESSAGE_MAX_BYTES + 1);
  int pieces = (int)read_below(reader, ERASURE_MAX_SHARES + 1);
  uint64_t stripe = read_number(reader);
  int age = compare_attempts(id, assembly->id);
  if (reader->garbled || !pieces || age < 0 || id.message <= source->in.last_delivered)
    return;
  if (age > 0)
    begin_assembly(assembly, id, bytes, pieces);
  unicast->mesh->pool.failed |= !assembly->message;
  reader->garbled =
      stripe >= assembly->stripes || reader_left(reader) != assembly->shape.piece_bytes;
  if (!assembly->message || reader->garbled)
    return;
  store(unicast, assembly, stripe, id.path, reader_rest(reader));
  if (assembly->stripes_done == assembly->stripes) {
    source->in.last_delivered = id.message;
    source->in.delivered = volume_plus(source->in.delivered, message_volume(assembly->message));
    QUEUE_PUSH(&source->in.untaken, assembly->message);
    assembly->message = NULL;
  }
}

struct share_receipt receiver_take_share(struct unicast *unicast, int from, struct share_id id,
                                         struct reader *reader) {
  struct unicast_peer *source = unicast_open_peer(unicast, from);
  if (!source || !mesh_reaches(unicast->mesh, from))
    return (struct share_receipt){0};
  assemble(unicast, source, id, reader);
  bool is_current = compare_attempts(id, source->in.assembly.id) == 0;
  return (struct share_receipt){.delivered = id.message == source->in.last_delivered,
                                .backlog_full =
                                    volume_fills(source->in.taken, source->in.delivered, BACKLOG),
                                .stripes_done = is_current ? source->in.assembly.stripes_done : 0};
}

const struct reliable_message *unicast_peek(const struct unicast *unicast, int from) {
  const struct unicast_peer *source = unicast_find_peer(unicast, from);
  return source ? source->in.untaken.first : NULL;
}

void unicast_take(struct unicast *unicast, int from) {
  struct unicast_peer *source = unicast_find_peer(unicast, from);
  source->in.taken = volume_plus(source->in.taken, message_volume(source->in.untaken.first));
  free(QUEUE_POP(&source->in.untaken));
}

void receiver_note_cuts(struct unicast *unicast) {
  for (struct unicast_peer *source = unicast->peers; source; source = source->next)
    if (!mesh_reaches(unicast->mesh, source->rank)) {
      free(source->in.assembly.message);
      source->in.assembly.message = NULL;
    }
}

void unicast_forget(struct unicast *unicast, int from) {
  struct unicast_peer *peer = unicast_find_peer(unicast, from);
  if (!peer)
    return;
  free(peer->in.assembly.message);
  while (peer->in.untaken.first)
    free(QUEUE_POP(&peer->in.untaken));
  peer->in = (struct inbox){0};
}
