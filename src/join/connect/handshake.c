#include "join/connect/handshake.h"

#include "base/util.h"
#include "link/tcp.h"
#include "os/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ranks exchange structs as they are");

_Static_assert(sizeof(struct greeting) == 32 && sizeof(struct claim) == 112,
               "other builds could not read it");

enum { LONGEST_SUMMARY = 64 << 20 };

static const char magic[8] = "rondo\r\n\1";

static void greet(struct greeting *greeting) {
  memcpy(greeting->magic, magic, sizeof magic);
  randombytes_buf(greeting->challenge, sizeof greeting->challenge);
}

static void expect(struct handshake *h, int stage, void *place, size_t bytes) {
  h->stage = stage;
  h->in.next = place;
  h->in.left = bytes;
}

static void say(struct handshake *h, int turn, const void *what, size_t bytes) {
  h->out[turn].next = (char *)what;
  h->out[turn].left = bytes;
}

static struct claim *own_claim(struct handshake *h) {
  return h->dialled ? &h->transcript.dialler : &h->transcript.listener;
}

static void begin(struct handshake *h, int fd, bool dialled, const struct key *key,
                  const struct introduction *self) {
  *h = (struct handshake){.fd = fd, .dialled = dialled, .key = *key, .self = *self};
  struct claim *claim = own_claim(h);
  greet(&claim->greeting);
  claim->from = self->rank;
  claim->summary_length = (uint32_t)strlen(self->summary->text);
  memcpy(claim->digest, self->summary->digest, sizeof claim->digest);
}

void handshake_dial(struct handshake *h, int fd, const struct key *key,
                    const struct introduction *self, int to, int cable, int channel) {
  begin(h, fd, true, key, self);
  h->transcript.dialler.to = (uint16_t)to;
  h->transcript.dialler.channel = (uint16_t)channel;
  h->transcript.dialler.cable = cable;
  expect(h, AWAIT_GREETING, &h->transcript.greeting, sizeof h->transcript.greeting);
}

void handshake_answer(struct handshake *h, int fd, const struct key *key,
                      const struct introduction *self) {
  begin(h, fd, false, key, self);
  greet(&h->transcript.greeting);
  say(h, 0, &h->transcript.greeting, sizeof h->transcript.greeting);
  expect(h, AWAIT_CLAIM, &h->transcript.dialler, sizeof h->transcript.dialler);
}

static size_t bytes_before_proof(const struct handshake *h, const struct claim *claim) {
  return claim->proof - (const unsigned char *)&h->transcript;
}

static void send_claim(struct handshake *h) {
  struct claim *claim = own_claim(h);
  claim->greeting.waited_us = (uint64_t)(1e6 * (clock_now() - h->self.began_at));
  crypto_auth(claim->proof, (const void *)&h->transcript, bytes_before_proof(h, claim),
              h->key.bytes);
  say(h, 0, claim, sizeof *claim);
}

static enum handshake_result judge_claim(struct handshake *h) {
  const struct claim *theirs = handshake_peer(h);
  if (!h->dialled && memcmp(theirs->greeting.magic, magic, sizeof magic) != 0)
    return HANDSHAKE_FOREIGN;
  if (crypto_auth_verify(theirs->proof, (const void *)&h->transcript, bytes_before_proof(h, theirs),
                         h->key.bytes)) {
    struct claim denial = {0};
    if (!h->dialled)
      socket_send(h->fd, &(struct iovec){&denial, sizeof denial}, 1);
    return HANDSHAKE_DENIED;
  }
  if (!h->dialled)
    send_claim(h);
  expect(h, FINISHING, NULL, 0);
  if (!memcmp(theirs->digest, h->self.summary->digest, sizeof theirs->digest))
    return HANDSHAKE_PENDING;

  if (theirs->summary_length > LONGEST_SUMMARY)
    return HANDSHAKE_FOREIGN;
  h->their_summary = calloc(theirs->summary_length + 1, 1);
  if (!h->their_summary) {
    h->error = ENOMEM;
    return HANDSHAKE_BROKEN;
  }
  say(h, 1, h->self.summary->text, own_claim(h)->summary_length);
  expect(h, AWAIT_SUMMARY, h->their_summary, theirs->summary_length);
  return HANDSHAKE_PENDING;
}

static enum handshake_result judge_jobs(struct handshake *h) {
  const struct transcript *t = &h->transcript;
  bool dialler_is_older = t->dialler.greeting.waited_us > t->listener.greeting.waited_us;
  struct job_name ours = summary_job_name(h->self.summary->text);
  struct job_name theirs = summary_job_name(h->their_summary);
  if (dialler_is_older == h->dialled)
    return FAIL(HANDSHAKE_NEWER_JOB,
                "rank %d of the job %s is turned away: a different job, %s, has since started on "
                "its ports. Ranks of one job need the same RONDO_JOB, and jobs that start together "
                "each their own RONDO_PORT",
                h->self.rank, ours.text, theirs.text);
  return FAIL(HANDSHAKE_OLDER_JOB,
              "It turned away rank %u of a different job, %s; this one is the job %s (RONDO_JOB)",
              handshake_peer(h)->from, theirs.text, ours.text);
}

static enum handshake_result judge_summary(struct handshake *h) {
  const struct claim *theirs = handshake_peer(h);
  /* The proof covers the digest, and the digest the text, which can send a rank away. */
  struct job_summary summary = summary_of(h->their_summary);
  if (memcmp(summary.digest, theirs->digest, sizeof summary.digest) != 0)
    return HANDSHAKE_FOREIGN;
  if (summaries_are_of_two_jobs(h->self.summary->text, summary.text))
    return judge_jobs(h);
  summaries_name_difference(h->self.rank, h->self.summary->text, (int)theirs->from, summary.text);
  return HANDSHAKE_DIFFERENT;
}

static bool has_output(const struct handshake *h) { return h->out[0].left + h->out[1].left > 0; }

static bool exchange(struct handshake *h) {
  ssize_t moved = 0;
  for (int turn = 0; turn < 2 && moved >= 0 && (turn == 0 || h->out[0].left == 0); turn++)
    if (h->out[turn].left > 0) {
      moved = socket_send(h->fd, &(struct iovec){h->out[turn].next, h->out[turn].left}, 1);
      say(h, turn, h->out[turn].next + MAX(moved, 0), h->out[turn].left - MAX(moved, 0));
    }
  if (moved >= 0 && h->in.left > 0) {
    moved = socket_receive(h->fd, &(struct iovec){h->in.next, h->in.left}, 1);
    expect(h, h->stage, h->in.next + MAX(moved, 0), h->in.left - MAX(moved, 0));
  }
  h->error = (int)-MIN(moved, 0);
  return moved >= 0;
}

enum handshake_result handshake_advance(struct handshake *h) {
  for (;;) {
    if (!exchange(h))
      return HANDSHAKE_BROKEN;
    if (h->in.left > 0 || has_output(h))
      return HANDSHAKE_PENDING;
    if (h->stage == FINISHING)
      return HANDSHAKE_AGREED;
    if (h->stage == AWAIT_SUMMARY)
      return judge_summary(h);
    if (h->stage == AWAIT_CLAIM) {
      enum handshake_result result = judge_claim(h);
      if (result != HANDSHAKE_PENDING)
        return result;
    } else if (memcmp(h->transcript.greeting.magic, magic, sizeof magic) != 0) {
      return HANDSHAKE_FOREIGN;
    } else {
      send_claim(h);
      expect(h, AWAIT_CLAIM, &h->transcript.listener, sizeof h->transcript.listener);
    }
  }
}

short handshake_events(const struct handshake *h) {
  return (short)((h->in.left > 0 ? POLLIN : 0) | (has_output(h) ? POLLOUT : 0));
}

rondo_status handshake_open_link(struct handshake *h, struct link **link) {
  TRY(tcp_link_open(h->fd, link));
  h->fd = -1;
  return RONDO_OK;
}

void handshake_close(struct handshake *h) {
  descriptor_close(&h->fd);
  free(h->their_summary);
  h->their_summary = NULL;
  sodium_memzero(&h->key, sizeof h->key);
}
