/* A seeded burst of messages among a communicator's ranks.
 *
 * All ranks draw the same burst. Each chooses for itself how to receive, and checks that what
 * arrives is the first message that matches, whole. A burst's tags are its own, so a receive that
 * names a tag or a source cannot meet a later burst's messages. */
#ifndef RONDO_TESTS_BURST_H
#define RONDO_TESTS_BURST_H

#include "../../src/base/random.h"
#include "support/rank.h"

#include <stdbool.h>
#include <stdlib.h>

enum { BURST_MOST_MESSAGES = 24, BURST_TAGS = 3 };

struct burst_message {
  int from, to, tag;
  size_t length;
  uint64_t seed;
  bool is_claimed; /* by a receive */
  uint8_t *sent, *received;
  rondo_arrival arrival;
};

struct burst {
  rondo_comm *comm;
  int count;
  bool is_fenced; /* a barrier follows, so a receive may name neither */
  struct burst_message messages[BURST_MOST_MESSAGES];
  rondo_request *requests[2 * BURST_MOST_MESSAGES]; /* the sends, and then the receives */
};

/* As likely to have one number of bits as another. */
static inline size_t draw_size(struct random *chance, size_t largest) {
  size_t bound = largest >> random_below(chance, 64 - __builtin_clzll(largest));
  return random_below(chance, bound + 1);
}

static inline void burst_draw(struct burst *b, rondo_comm *comm, struct random *chance,
                              int first_tag, size_t largest) {
  *b = (struct burst){comm, .count = 1 + (int)random_below(chance, BURST_MOST_MESSAGES)};
  b->is_fenced = random_below(chance, 3) == 0;
  /* One pair's many messages of one size are what uses up an allowance. */
  bool is_flood = random_below(chance, 4) == 0;
  for (struct burst_message *m = b->messages; m < b->messages + b->count; m++) {
    m->from = (int)random_below(chance, rondo_size(comm));
    m->to = (int)random_below(chance, rondo_size(comm));
    m->length = draw_size(chance, largest);
    if (is_flood && m > b->messages)
      *m = m[-1];
    m->tag = first_tag + (int)random_below(chance, BURST_TAGS);
    m->seed = random_next(chance);
  }
}

static inline uint8_t *message_buffer(const struct burst_message *m) {
  uint8_t *buffer = malloc(m->length + sizeof(uint64_t));
  EXPECT(buffer, "out of memory");
  return buffer;
}

static inline uint8_t *message_contents(const struct burst_message *m) {
  uint8_t *contents = message_buffer(m);
  struct random bits = {m->seed};
  for (size_t at = 0; at < m->length; at += sizeof(uint64_t))
    memcpy(contents + at, &(uint64_t){random_next(&bits)}, sizeof(uint64_t));
  return contents;
}

static inline void check_arrival(const struct burst_message *m, rondo_arrival arrival) {
  EXPECT(arrival.source == m->from && arrival.tag == m->tag && arrival.length == m->length,
         "rank %d got %zu bytes from %d with tag %d, and not %zu from %d with tag %d", m->to,
         arrival.length, arrival.source, arrival.tag, m->length, m->from, m->tag);
}

static inline void check_message(const struct burst_message *m) {
  check_arrival(m, m->arrival);
  uint8_t *expected = message_contents(m);
  EXPECT(!memcmp(expected, m->received, m->length), "a message of %zu bytes from %d to %d is wrong",
         m->length, m->from, m->to);
  free(expected);
}

static inline struct burst_message *first_unclaimed(struct burst *b, int from, int tag) {
  for (struct burst_message *m = b->messages; m < b->messages + b->count; m++)
    if (m->to == rondo_rank(b->comm) && !m->is_claimed && m->from == from &&
        (tag == RONDO_ANY_TAG || m->tag == tag))
      return m;
  return NULL;
}

static inline struct burst_message *any_unclaimed(struct burst *b, struct random *own) {
  int first = (int)random_below(own, b->count);
  for (int i = 0; i < b->count; i++) {
    struct burst_message *m = &b->messages[(first + i) % b->count];
    if (m->to == rondo_rank(b->comm) && !m->is_claimed)
      return m;
  }
  return NULL;
}

static inline struct burst_message *claim(struct burst *b, int from, int tag) {
  struct burst_message *m = first_unclaimed(b, from, tag);
  EXPECT(m, "rank %d got a message from %d that nobody sent", rondo_rank(b->comm), from);
  m->is_claimed = true;
  m->received = message_buffer(m);
  return m;
}

static inline rondo_status post_receive(struct burst *b, int from, int tag) {
  struct burst_message *m = claim(b, from, tag);
  rondo_request **request = &b->requests[b->count + (m - b->messages)];
  return rondo_ireceive(b->comm, m->received, m->length, from, tag, &m->arrival, request);
}

/* In microseconds, between polls. One poll may move only a socket's worth, so pauses that grew
 * without end would pass for a hang. */
static inline int longer_pause(int pause) { return pause < 1000000 ? pause + pause / 2 : pause; }

static inline rondo_status poll_for_message(rondo_comm *comm, int from, int tag,
                                            rondo_arrival *arrival) {
  for (int found = false, pause = 10;; pause = longer_pause(pause)) {
    PASS_ON(rondo_iprobe(comm, from, tag, arrival, &found));
    if (found)
      return RONDO_OK;
    usleep(pause);
  }
}

/* Finds out what comes next, and then takes that. */
static inline rondo_status probe_and_receive(struct burst *b, int from, int tag, bool blocks) {
  rondo_arrival seen;
  PASS_ON(blocks ? rondo_probe(b->comm, from, tag, &seen)
                 : poll_for_message(b->comm, from, tag, &seen));
  struct burst_message *m = claim(b, seen.source, tag);
  check_arrival(m, seen);
  PASS_ON(rondo_receive(b->comm, m->received, m->length, m->from, m->tag, &m->arrival));
  check_message(m);
  return RONDO_OK;
}

/* A message that does not fit is taken by a second receive. */
static inline rondo_status receive_into(struct burst *b, int from, int tag, size_t capacity) {
  uint8_t *buffer = message_buffer(&(struct burst_message){.length = capacity});
  rondo_arrival seen;
  rondo_status status = rondo_receive(b->comm, buffer, capacity, from, tag, &seen);
  if (status != RONDO_OK && status != RONDO_TOO_LARGE) {
    free(buffer);
    return status;
  }
  struct burst_message *m = claim(b, seen.source, tag);
  check_arrival(m, seen);
  EXPECT((status == RONDO_OK) == (m->length <= capacity), "%zu bytes in %zu", m->length, capacity);
  m->arrival = seen;
  if (status == RONDO_OK)
    memcpy(m->received, buffer, m->length);
  free(buffer);
  if (status == RONDO_TOO_LARGE)
    PASS_ON(rondo_receive(b->comm, m->received, m->length, m->from, m->tag, &m->arrival));
  check_message(m);
  return RONDO_OK;
}

static inline rondo_status receive_one(struct burst *b, const struct burst_message *like,
                                       struct random *own) {
  bool any_rank = random_below(own, 3) == 0;
  bool any_tag = random_below(own, 3) == 0 && (b->is_fenced || !any_rank);
  int from = any_rank ? RONDO_ANY_RANK : like->from;
  int tag = any_tag ? RONDO_ANY_TAG : like->tag;
  switch (random_below(own, 5)) {
  case 0: return probe_and_receive(b, from, tag, random_below(own, 2));
  case 1: return receive_into(b, from, tag, like->length / 2);
  case 2: return receive_into(b, from, tag, like->length);
  default: return post_receive(b, like->from, tag);
  }
}

static inline rondo_status start_sends(struct burst *b) {
  for (int i = 0; i < b->count; i++) {
    struct burst_message *m = &b->messages[i];
    if (m->from != rondo_rank(b->comm))
      continue;
    m->sent = message_contents(m);
    PASS_ON(rondo_isend(b->comm, m->sent, m->length, m->to, m->tag, &b->requests[i]));
  }
  return RONDO_OK;
}

static inline rondo_status start_all(struct burst *b, struct random *own) {
  const struct burst_message *m;
  while (random_below(own, 2) && (m = any_unclaimed(b, own)))
    PASS_ON(post_receive(b, m->from, m->tag));
  PASS_ON(start_sends(b));
  while ((m = any_unclaimed(b, own)))
    PASS_ON(receive_one(b, m, own));
  return RONDO_OK;
}

/* Each buffer is freed as soon as its request has ended, well or badly, for a sanitizer to see. */
static inline rondo_status end_all(struct burst *b, rondo_status status) {
  for (;;) {
    int index;
    rondo_status ended = rondo_wait_any(b->requests, 2 * b->count, &index);
    status = status == RONDO_OK ? ended : status;
    if (index < 0)
      return status;
    struct burst_message *m = &b->messages[index % b->count];
    if (index >= b->count && ended == RONDO_OK)
      check_message(m);
    uint8_t **buffer = index < b->count ? &m->sent : &m->received;
    free(*buffer);
    *buffer = NULL;
  }
}

/* `own` is this rank's own chance. */
static inline rondo_status burst_run(struct burst *b, struct random *own) {
  rondo_status status = end_all(b, start_all(b, own));
  for (int i = 0; i < b->count; i++) {
    free(b->messages[i].sent);
    free(b->messages[i].received);
  }
  return status == RONDO_OK && b->is_fenced ? rondo_barrier(b->comm) : status;
}

/* Every rank sends to the one `distance` further on, all at once. */
static inline rondo_status shift_run(rondo_comm *comm, struct random *chance, int tag,
                                     size_t largest) {
  int ranks = rondo_size(comm), rank = rondo_rank(comm);
  int distance = (int)random_below(chance, ranks), from = (rank + ranks - distance) % ranks;
  size_t length = draw_size(chance, largest);
  uint64_t seed = random_next(chance);
  struct burst_message out = {rank, (rank + distance) % ranks, tag, length, .seed = seed + rank};
  struct burst_message in = {from, rank, tag, length, .seed = seed + from};
  out.sent = message_contents(&out);
  in.received = message_buffer(&in);
  rondo_status status = rondo_send_receive(comm, out.sent, length, out.to, tag, in.received, length,
                                           from, tag, &in.arrival);
  if (status == RONDO_OK)
    check_message(&in);
  free(out.sent);
  free(in.received);
  return status;
}

#endif
