/* The stream travels in records. Each is a header and a body, which libsodium's ChaCha20-Poly1305
 * (RFC 8439) seals one by one, so that a length is never trusted before it is authenticated:
 *
 *   | length, void mark | tag | the caller's bytes | tag |
 *
 * The nonce counts the seals of one direction, and the associated data is the record's place in the
 * stream. So a record opens only where its sender put it.
 *
 * The socket may take half a record, and nobody flushes a link. Its bytes are then not counted, and
 * the caller comes back with them. But after a failure the engine comes back with other bytes, and
 * the relay may put another packet first. The record is then made void: the rest of its body is
 * overwritten with the header's void mark, which is never the last byte of the true tag, and the
 * receiver skips it. To revive a void record, an attacker must guess all the bytes that were
 * overwritten. To make a record void only withholds it, since the next one is then out of place.
 *
 * Invariant: the bytes that `send` has counted are those of the records that have wholly gone to
 * the socket and are not void. The peer can receive just those, with no more help from this end. */
#include "link/encrypted.h"

#include "base/util.h"
#include "link/cursor.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct record_header {
  uint32_t length : 24, void_mark : 8;
};

enum {
  TAG_BYTES = crypto_aead_chacha20poly1305_ietf_ABYTES,
  HEADER_BYTES = sizeof(struct record_header) + TAG_BYTES,
  LONGEST_RECORD = HEADER_BYTES + ENCRYPTED_RECORD_BYTES + TAG_BYTES,
};

enum record_part { HEADER, BODY, RECORD_PARTS };

/* Of the record at hand, in one direction. */
struct stream_position {
  uint64_t record; /* counts void ones too */
  uint64_t offset; /* in the caller's stream */
};

struct record_writer {
  struct stream_position position;
  size_t size, written; /* of the record in `wire`; 0 if there is none */
  size_t length;        /* of its bytes in `plain`; 0 if it is void */
  uint8_t void_mark;
  uint8_t plain[ENCRYPTED_RECORD_BYTES], wire[LONGEST_RECORD];
};

struct record_reader {
  struct stream_position position;
  struct record_header header; /* its length is 0 until it has come */
  struct iovec plain;          /* authenticated, and not yet taken; it lies in `wire` */
  size_t start, end;           /* of what is still sealed in `wire` */
  uint8_t wire[2 * LONGEST_RECORD];
};

struct encrypted_link {
  struct link link, *inner;
  struct link_keys keys;
  struct record_writer out;
  struct record_reader in;
};

struct nonce {
  uint8_t bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

static struct nonce nonce_of(const struct stream_position *at, enum record_part part) {
  struct nonce nonce = {0};
  memcpy(nonce.bytes, &(uint64_t){at->record * RECORD_PARTS + part}, sizeof(uint64_t));
  return nonce;
}

/* ---- Sending ---- */

static void seal(const struct encrypted_link *l, enum record_part part, const void *plain,
                 size_t length, uint8_t *sealed) {
  const struct stream_position *at = &l->out.position;
  crypto_aead_chacha20poly1305_ietf_encrypt(sealed, NULL, plain, length, (const void *)&at->offset,
                                            sizeof at->offset, NULL, nonce_of(at, part).bytes,
                                            l->keys.send);
}

/* Returns false if nothing is offered. */
static bool begin_record(struct encrypted_link *l, struct cursor offered) {
  struct record_writer *w = &l->out;
  assert(w->size == 0 && w->written == 0);
  w->length = cursor_gather(&offered, w->plain, sizeof w->plain);
  if (w->length == 0)
    return false;
  w->size = HEADER_BYTES + w->length + TAG_BYTES;
  seal(l, BODY, w->plain, w->length, w->wire + HEADER_BYTES);
  w->void_mark = w->wire[w->size - 1] == 0;
  struct record_header header = {w->length, w->void_mark};
  seal(l, HEADER, &header, sizeof header, w->wire);
  return true;
}

static bool is_offered_again(const struct record_writer *w, struct cursor offered) {
  for (size_t at = 0; at < w->length;) {
    struct iovec part = cursor_next(&offered);
    size_t bytes = MIN(part.iov_len, w->length - at);
    if (bytes == 0 || memcmp(part.iov_base, w->plain + at, bytes) != 0)
      return false;
    at += cursor_pass(&offered, bytes);
  }
  return true;
}

static void make_void(struct record_writer *w) {
  assert(w->written < w->size);
  size_t kept = MAX(w->written, HEADER_BYTES);
  memset(w->wire + kept, w->void_mark, w->size - kept);
  w->length = 0;
}

static void end_record(struct record_writer *w, struct cursor *offered) {
  w->position.record++;
  w->position.offset += w->length;
  cursor_skip(offered, w->length);
  w->size = w->written = w->length = 0;
}

static ssize_t encrypted_send(struct link *link, const struct iovec *parts, int count) {
  struct encrypted_link *l = (struct encrypted_link *)link;
  struct record_writer *w = &l->out;
  struct cursor offered = {.part = parts, .end = parts + count};
  if (link->fault)
    return -EBADMSG;
  if (!is_offered_again(w, offered))
    make_void(w);
  while (w->size > 0 || begin_record(l, offered)) {
    struct iovec rest = {w->wire + w->written, w->size - w->written};
    ssize_t sent = link_send(l->inner, &rest, 1);
    if (sent < 0 && offered.moved == 0)
      return sent;
    w->written += MAX(sent, 0);
    if (w->written < w->size)
      break;
    end_record(w, &offered);
  }
  return (ssize_t)offered.moved;
}

/* ---- Receiving ---- */

/* In place. */
static bool unseal(struct encrypted_link *l, enum record_part part, uint8_t *bytes, size_t size) {
  const struct stream_position *at = &l->in.position;
  return crypto_aead_chacha20poly1305_ietf_decrypt(bytes, NULL, NULL, bytes, size,
                                                   (const void *)&at->offset, sizeof at->offset,
                                                   nonce_of(at, part).bytes, l->keys.receive) == 0;
}

static size_t next_part_size(const struct record_reader *r) {
  return r->header.length ? (size_t)r->header.length + TAG_BYTES : HEADER_BYTES;
}

static bool has_whole_part(const struct record_reader *r) {
  return r->end - r->start >= next_part_size(r);
}

/* Returns false if it is not what the peer sent. */
static bool open_part(struct encrypted_link *l) {
  struct record_reader *r = &l->in;
  assert(has_whole_part(r) && r->plain.iov_len == 0);
  uint8_t *bytes = r->wire + r->start;
  size_t size = next_part_size(r);
  r->start += size;
  if (r->header.length == 0) {
    if (!unseal(l, HEADER, bytes, size))
      return false;
    memcpy(&r->header, bytes, sizeof r->header);
    return r->header.length > 0 && r->header.length <= ENCRYPTED_RECORD_BYTES;
  }
  if (bytes[size - 1] != r->header.void_mark) {
    if (!unseal(l, BODY, bytes, size))
      return false;
    r->plain = (struct iovec){bytes, r->header.length};
  }
  r->position.record++;
  r->position.offset += r->plain.iov_len;
  r->header.length = 0;
  return true;
}

/* Returns a negated errno, or whether the socket may have more. */
static ssize_t read_ahead(struct encrypted_link *l) {
  struct record_reader *r = &l->in;
  assert(!has_whole_part(r) && r->plain.iov_len == 0);
  if (r->start == r->end || r->start + next_part_size(r) > sizeof r->wire) {
    memmove(r->wire, r->wire + r->start, r->end - r->start);
    r->end -= r->start;
    r->start = 0;
  }
  struct iovec room = {r->wire + r->end, sizeof r->wire - r->end};
  ssize_t got = link_receive(l->inner, &room, 1);
  r->end += MAX(got, 0);
  return got < 0 ? got : (size_t)got == room.iov_len;
}

static ssize_t encrypted_receive(struct link *link, const struct iovec *parts, int count) {
  struct encrypted_link *l = (struct encrypted_link *)link;
  struct record_reader *r = &l->in;
  struct cursor room = {.part = parts, .end = parts + count};
  ssize_t more = true;
  while (!link->fault && cursor_next(&room).iov_len > 0) {
    if (r->plain.iov_len > 0) {
      size_t taken = cursor_scatter(&room, r->plain.iov_base, r->plain.iov_len);
      r->plain = (struct iovec){(char *)r->plain.iov_base + taken, r->plain.iov_len - taken};
    } else if (has_whole_part(r)) {
      if (!open_part(l))
        link->fault = "its bytes failed authentication: they were changed on the way";
    } else if (more > 0) {
      more = read_ahead(l);
    } else {
      break;
    }
  }
  link->holds_input = link->fault || r->plain.iov_len > 0 || has_whole_part(r);
  if (room.moved > 0)
    return (ssize_t)room.moved;
  return link->fault ? -EBADMSG : MIN(more, 0);
}

/* ---- Opening and closing ---- */

static bool encrypted_has_unsent(struct link *link) {
  return link_has_unsent(((struct encrypted_link *)link)->inner);
}

static void encrypted_close(struct link *link) {
  struct encrypted_link *l = (struct encrypted_link *)link;
  link_close(&l->inner);
  sodium_memzero(&l->keys, sizeof l->keys);
  free(l);
}

rondo_status encrypted_link_wrap(struct link **link, const struct link_keys *keys) {
  static const struct link_methods methods = {.send = encrypted_send,
                                              .receive = encrypted_receive,
                                              .close = encrypted_close,
                                              .has_unsent = encrypted_has_unsent};
  assert(!(*link)->methods->ready && !(*link)->is_encrypted);
  struct encrypted_link *l = calloc(1, sizeof *l);
  if (!l)
    return FAIL_NO_MEMORY();
  l->inner = *link;
  l->keys = *keys;
  l->link = (struct link){.methods = &methods, .fd = l->inner->fd, .is_encrypted = true};
  memcpy(l->link.description, l->inner->description, sizeof l->link.description);
  *link = &l->link;
  return RONDO_OK;
}
