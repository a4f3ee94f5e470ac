/* A sender writes messages into the receiver's ring, each with an immediate value that gives its
 * kind and length. The receiver learns of one only by its completion, and never by watching memory,
 * since verbs do not promise the order in which bytes land. It uses the bytes where they lie. Every
 * immediate value also says how many messages its sender has finished with, and those are the
 * credits.
 *
 * Registered memory is not copied. The receiver reads it, so no peer ever writes there:
 *
 *   sender                          receiver
 *     OFFER: where it is     --->
 *                            <===   an RDMA read, into registered memory or the bounce buffer
 *                            <---   TAKEN: how many bytes
 *     CONFIRM, or WITHDRAW   --->
 *
 * A sender whose call has failed gives its buffer back to the program, perhaps while the read is
 * under way. It then withdraws, and the receiver drops what it has read.
 *
 * Invariant: bytes count as sent only once all that the receiver needs for them has been posted. So
 * a recovery can drain a link without the sender's help. */
#include "rdma/stream.h"

#include "base/util.h"
#include "link/cursor.h"
#include "rdma/queue_pair.h"

#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  LINE = 64,
  ENGINES_RING = 512 << 10,
  RELAYS_RING = 128 << 10,
  MESSAGES_A_RING = 8, /* of the longest, so that one is copied while others travel */
  BOUNCE_BYTES = 256 << 10,
  LEAST_OFFER = 64 << 10,
  LONGEST_OFFER = 1 << 20,
  /* Each message in the ring brings about at most three that are not: a credit, a TAKEN and a
   * verdict. So the receives that are posted never run out. */
  SLOTS = QUEUE_DEPTH / 4,
  COMPLETIONS_AT_ONCE = 16,
};

/* The first two lie in the ring. */
enum message_kind { DATA, OFFER, CREDIT, TAKEN, CONFIRM, WITHDRAW };

enum { LENGTH_BITS = 21, FREED_BITS = 8 };
_Static_assert(LONGEST_OFFER < 1 << LENGTH_BITS && SLOTS < 1 << FREED_BITS, "they fit");

/* The ids of work requests. */
enum work_id { WORK_RECEIVE, WORK_IN_RING, WORK_SIGNAL, WORK_READ };

struct memory_offer {
  uint64_t address;
  uint32_t bytes, key;
};

struct rdma_message {
  uint32_t bytes;
  enum { IS_DATA, IS_OFFERED, IS_CONFIRMED, IS_WITHDRAWN } state;
};

struct rdma_sender {
  uint64_t posted, completed, freed; /* messages */
  uint64_t ends[SLOTS];              /* the position after each */
  uint64_t position;                 /* in bytes, from the start */
  bool is_offering;
  uint32_t taken; /* of that offer; 0 until the receiver says */
};

struct rdma_receiver {
  uint64_t arrived, finished, credited; /* messages */
  struct rdma_message messages[SLOTS];
  uint64_t position, credited_position;
  size_t used; /* of the first unfinished message */

  /* If that is an offer. */
  enum { UNREAD, READING, READ } progress;
  uint32_t read_bytes;
  bool is_in_place; /* and not in the bounce buffer */
};

struct stream_link {
  struct link link;
  struct queue_pair q; /* its private memory mirrors the far ring; the bounce buffer follows */
  struct link *tcp;
  bool is_for_engine;
  int outstanding; /* in the send queue */
  int error;
  struct rdma_sender out;
  struct rdma_receiver in;
};

static size_t padded(size_t bytes) { return divide_up(bytes, LINE) * LINE; }
static char *bounce_buffer(const struct stream_link *l) { return l->q.private + l->q.ring_bytes; }

static void fail(struct stream_link *l, int error, const char *fault) {
  if (l->error)
    return;
  l->error = error;
  l->link.fault = fault;
  queue_pair_break(&l->q);
}

/* ---- Work requests and completions ---- */

static void post(struct stream_link *l, struct ibv_send_wr *request) {
  assert(l->error || l->outstanding < QUEUE_DEPTH);
  struct ibv_send_wr *refused;
  int error = l->error ? l->error : ibv_post_send(l->q.qp, request, &refused);
  if (error)
    fail(l, error, "the RDMA device refused a work request");
  else
    l->outstanding++;
}

/* A message of the ring's must be in the mirror already. */
static void post_message(struct stream_link *l, enum message_kind kind, size_t length) {
  bool is_in_ring = kind == DATA || kind == OFFER;
  size_t offset = l->out.position % l->q.ring_bytes;
  uint32_t freed = (uint32_t)(l->in.finished - l->in.credited);
  assert(freed < 1 << FREED_BITS && length < 1 << LENGTH_BITS);
  assert(!is_in_ring || (!l->out.is_offering && offset + length <= l->q.ring_bytes));
  struct ibv_sge bytes = {(uintptr_t)l->q.private + offset, (uint32_t)length,
                          l->q.private_registration->lkey};
  post(l, &(struct ibv_send_wr){
              .wr_id = is_in_ring ? WORK_IN_RING : WORK_SIGNAL,
              .sg_list = &bytes,
              .num_sge = is_in_ring,
              .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
              .send_flags = is_in_ring && length <= l->q.most_inline ? IBV_SEND_INLINE : 0,
              .imm_data = htonl((kind << FREED_BITS | freed) << LENGTH_BITS | (uint32_t)length),
              .wr.rdma = {l->q.far_ring + offset, l->q.far_key}});
  l->in.credited = l->in.finished;
  l->in.credited_position = l->in.position;
  if (!is_in_ring)
    return;
  l->out.position += padded(length);
  l->out.ends[l->out.posted++ % SLOTS] = l->out.position;
}

static void take_arrival(struct stream_link *l, uint32_t immediate) {
  enum message_kind kind = immediate >> (LENGTH_BITS + FREED_BITS);
  uint32_t length = immediate % (1 << LENGTH_BITS);
  struct rdma_receiver *in = &l->in;
  l->out.freed += (immediate >> LENGTH_BITS) % (1 << FREED_BITS);
  assert(l->out.freed <= l->out.posted && in->arrived - in->finished < SLOTS);
  assert((kind != CONFIRM && kind != WITHDRAW) ||
         in->messages[(in->arrived - 1) % SLOTS].state == IS_OFFERED);
  if (kind == DATA || kind == OFFER)
    in->messages[in->arrived++ % SLOTS] =
        (struct rdma_message){length, kind == DATA ? IS_DATA : IS_OFFERED};
  else if (kind == CONFIRM || kind == WITHDRAW)
    in->messages[(in->arrived - 1) % SLOTS].state = kind == CONFIRM ? IS_CONFIRMED : IS_WITHDRAWN;
  /* It is about the oldest message that is not freed, which may be an offer since withdrawn. */
  else if (kind == TAKEN && l->out.is_offering && l->out.freed + 1 == l->out.posted)
    l->out.taken = length;
}

static void take_completion(struct stream_link *l, const struct ibv_wc *c) {
  l->outstanding -= c->wr_id != WORK_RECEIVE;
  assert(l->outstanding >= 0);
  if (c->wr_id == WORK_READ)
    l->in.progress = READ;
  if (c->status == IBV_WC_RETRY_EXC_ERR)
    fail(l, ETIMEDOUT, "its RDMA packets go unanswered; see the port, its MTU and UDP port 4791");
  else if (c->status != IBV_WC_SUCCESS)
    fail(l, EIO, ibv_wc_status_str(c->status));
  else if (c->wr_id == WORK_RECEIVE)
    take_arrival(l, ntohl(c->imm_data));
  else if (c->wr_id == WORK_IN_RING)
    l->out.completed++;
}

/* Half of the send queue is kept for signals, which this waits for only if acknowledgements lag far
 * behind. That wait is on the device, and not on the peer's program. */
static void reap(struct stream_link *l) {
  bool was_reading = l->in.progress == READING;
  struct ibv_wc completions[COMPLETIONS_AT_ONCE];
  for (int count = COMPLETIONS_AT_ONCE;
       count == COMPLETIONS_AT_ONCE || (l->outstanding > QUEUE_DEPTH / 2 && !l->error);) {
    count = ibv_poll_cq(l->q.completions, COMPLETIONS_AT_ONCE, completions);
    int arrivals = 0;
    for (int i = 0; i < count; i++) {
      take_completion(l, &completions[i]);
      arrivals += completions[i].wr_id == WORK_RECEIVE;
    }
    if (count < 0 || (!l->error && queue_pair_expect(&l->q, arrivals)))
      fail(l, EIO, "the RDMA device has failed");
  }
  if (was_reading && l->in.progress == READ)
    post_message(l, TAKEN, l->in.read_bytes);
}

/* ---- Sending ---- */

/* For the next message, which never wraps round. Its place in the mirror must be free too. */
static size_t room(const struct stream_link *l) {
  const struct rdma_sender *out = &l->out;
  uint64_t done = MIN(out->freed, out->completed);
  if (out->posted - done >= SLOTS - 1) /* `ends` also keeps that of the last one done */
    return 0;
  size_t ring = l->q.ring_bytes;
  size_t in_use = out->position - (done ? out->ends[(done - 1) % SLOTS] : 0);
  assert(in_use <= ring);
  return MIN(MIN(ring - in_use, ring - out->position % ring), ring / MESSAGES_A_RING);
}

static bool can_offer(const struct stream_link *l, struct iovec part, struct memory_keys *keys) {
  return l->is_for_engine && part.iov_len >= LEAST_OFFER &&
         rdma_port_find_keys(&l->q.port, part, keys);
}

static void send_message(struct stream_link *l, struct cursor *c) {
  char *place = l->q.private + l->out.position % l->q.ring_bytes;
  size_t most = room(l), length = 0;
  struct iovec part = cursor_next(c);
  struct memory_keys keys;
  if (can_offer(l, part, &keys)) {
    struct memory_offer offer = {(uintptr_t)part.iov_base, MIN(part.iov_len, LONGEST_OFFER),
                                 keys.remote};
    memcpy(place, &offer, sizeof offer);
    post_message(l, OFFER, sizeof offer);
    l->out.is_offering = true;
    return;
  }
  do {
    size_t bytes = MIN(part.iov_len, most - length);
    memcpy(place + length, part.iov_base, bytes);
    length += cursor_pass(c, bytes);
    part = cursor_next(c);
  } while (part.iov_len > 0 && length < most && !can_offer(l, part, &keys));
  post_message(l, DATA, length);
}

static void end_offer(struct stream_link *l, enum message_kind verdict) {
  assert(l->out.is_offering);
  post_message(l, verdict, 0);
  l->out.is_offering = false;
  l->out.taken = 0;
}

static ssize_t stream_send(struct link *link, const struct iovec *parts, int count) {
  struct stream_link *l = (struct stream_link *)link;
  struct cursor c = {parts, parts + count, 0, 0};
  reap(l);
  if (l->out.taken > 0) {
    cursor_pass(&c, l->out.taken);
    end_offer(l, CONFIRM);
  }
  while (!l->error && !l->out.is_offering && cursor_next(&c).iov_len > 0 && room(l) > 0)
    send_message(l, &c);
  return l->error ? -l->error : (ssize_t)c.moved;
}

/* ---- Receiving ---- */

static void finish_message(struct stream_link *l) {
  struct rdma_receiver *in = &l->in;
  assert(in->finished < in->arrived && in->progress != READING);
  in->position += padded(in->messages[in->finished++ % SLOTS].bytes);
  in->used = 0;
  in->progress = UNREAD;
  if (in->finished - in->credited >= SLOTS / 4 ||
      in->position - in->credited_position >= l->q.ring_bytes / 4)
    post_message(l, CREDIT, 0);
}

/* The first message that is not finished with, or NULL. */
static const struct rdma_message *first_message(struct stream_link *l) {
  struct rdma_receiver *in = &l->in;
  while (in->finished < in->arrived) {
    const struct rdma_message *m = &in->messages[in->finished % SLOTS];
    if (m->state != IS_WITHDRAWN || in->progress == READING)
      return m;
    finish_message(l);
  }
  return NULL;
}

/* Bytes that have landed, and count. They have no address if they are in their place already. */
static struct iovec landed(struct stream_link *l) {
  const struct rdma_receiver *in = &l->in;
  const struct rdma_message *m = first_message(l);
  if (m && m->state == IS_DATA)
    return (struct iovec){l->q.ring + in->position % l->q.ring_bytes + in->used,
                          m->bytes - in->used};
  if (m && m->state == IS_CONFIRMED)
    return (struct iovec){in->is_in_place ? NULL : bounce_buffer(l) + in->used,
                          in->read_bytes - in->used};
  return (struct iovec){NULL, 0};
}

static bool has_unread_offer(struct stream_link *l) {
  const struct rdma_message *m = first_message(l);
  return m && m->state == IS_OFFERED && l->in.progress == UNREAD;
}

static void read_offer(struct stream_link *l, struct iovec part) {
  struct rdma_receiver *in = &l->in;
  struct memory_offer offer;
  struct memory_keys keys;
  /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): an open link has a ring */
  memcpy(&offer, l->q.ring + in->position % l->q.ring_bytes, sizeof offer);
  in->is_in_place = rdma_port_find_keys(&l->q.port, part, &keys);
  if (!in->is_in_place) {
    part = (struct iovec){bounce_buffer(l), BOUNCE_BYTES};
    keys.local = l->q.private_registration->lkey;
  }
  in->read_bytes = (uint32_t)MIN(offer.bytes, part.iov_len);
  struct ibv_sge target = {(uintptr_t)part.iov_base, in->read_bytes, keys.local};
  post(l, &(struct ibv_send_wr){.wr_id = WORK_READ,
                                .sg_list = &target,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_READ,
                                .wr.rdma = {offer.address, offer.key}});
  in->progress = l->error ? READ : READING;
}

static void stream_consume(struct link *link, size_t bytes) {
  struct stream_link *l = (struct stream_link *)link;
  size_t held = landed(l).iov_len;
  assert(bytes > 0 && bytes <= held);
  if (bytes == held)
    finish_message(l);
  else
    l->in.used += bytes;
}

static struct iovec stream_peek(struct link *link) {
  struct iovec held = landed((struct stream_link *)link);
  return held.iov_base ? held : (struct iovec){NULL, 0};
}

static ssize_t stream_receive(struct link *link, const struct iovec *parts, int count) {
  struct stream_link *l = (struct stream_link *)link;
  struct cursor c = {parts, parts + count, 0, 0};
  reap(l);
  for (struct iovec part; part = cursor_next(&c), part.iov_len > 0;) {
    if (has_unread_offer(l))
      read_offer(l, part);
    struct iovec held = landed(l);
    size_t bytes = MIN(part.iov_len, held.iov_len);
    if (bytes == 0)
      break;
    if (held.iov_base)
      memcpy(part.iov_base, held.iov_base, bytes);
    stream_consume(link, cursor_pass(&c, bytes));
  }
  return c.moved == 0 && l->error ? -l->error : (ssize_t)c.moved;
}

/* ---- Waiting, giving up, opening and closing ---- */

static short stream_ready(struct link *link, short events) {
  struct stream_link *l = (struct stream_link *)link;
  reap(l);
  bool can_receive = landed(l).iov_len > 0 || has_unread_offer(l);
  bool can_send = l->out.is_offering ? l->out.taken > 0 : room(l) > 0;
  return (short)(l->error ? events
                          : events & ((can_receive ? POLLIN : 0) | (can_send ? POLLOUT : 0)));
}

static void stream_arm(struct link *link, __attribute__((unused)) short events) {
  queue_pair_arm(&((struct stream_link *)link)->q);
}

/* The peer's device serves a read whatever its program is doing. If that has ended, the read would
 * fail only after all its retries. */
static void stream_abandon(struct link *link) {
  struct stream_link *l = (struct stream_link *)link;
  if (l->out.is_offering)
    end_offer(l, WITHDRAW);
  while (l->in.progress == READING && l->in.is_in_place) {
    struct pollfd fds[] = {{l->link.fd, POLLIN, 0}, {l->error ? -1 : l->tcp->fd, POLLIN, 0}};
    queue_pair_arm(&l->q);
    reap(l);
    if (l->in.progress == READING && poll(fds, COUNT_OF(fds), -1) > 0 && fds[1].revents)
      fail(l, EPIPE, NULL);
  }
}

/* A peer that has closed its end needs nothing more. */
static bool stream_has_unsent(struct link *link) {
  struct stream_link *l = (struct stream_link *)link;
  reap(l);
  return l->outstanding > 0 && !l->error &&
         poll(&(struct pollfd){l->tcp->fd, POLLIN, 0}, 1, 0) == 0;
}

static void stream_close(struct link *link) {
  struct stream_link *l = (struct stream_link *)link;
  queue_pair_close(&l->q);
  if (l->tcp)
    l->tcp->methods->close(l->tcp);
  free(l);
}

struct link *stream_open(struct rdma_domain *domain, const struct rdma_request *request,
                         struct rdma_endpoint *ours, struct rdma_refusal *refusal) {
  static const struct link_methods methods = {stream_send,    stream_receive, stream_close,
                                              stream_ready,   stream_arm,     stream_peek,
                                              stream_consume, stream_abandon, stream_has_unsent};
  struct stream_link *l = calloc(1, sizeof *l);
  if (!l) {
    refuse(refusal, "out of memory");
    return NULL;
  }
  l->link.methods = &methods;
  l->is_for_engine = request->is_for_engine;
  l->q.timeout = request->timeout;
  l->q.ring_bytes = l->is_for_engine ? ENGINES_RING : RELAYS_RING;
  l->q.private_bytes = l->q.ring_bytes + (l->is_for_engine ? BOUNCE_BYTES : 0);
  if (!domain_find_port(domain, request, &l->q.port, refusal) ||
      !queue_pair_open(&l->q, ours, refusal)) {
    stream_close(&l->link);
    return NULL;
  }
  l->link.fd = l->q.channel->fd;
  return &l->link;
}

bool stream_connect(struct link *link, const struct rdma_endpoint *theirs,
                    struct rdma_refusal *refusal) {
  struct queue_pair *q = &((struct stream_link *)link)->q;
  if (!queue_pair_connect(q, theirs, refusal))
    return false;
  snprintf(link->description, sizeof link->description, "RDMA on %.32s port %d, GID %d, MTU %d",
           q->port.adapter->context->device->name, q->port.number, q->gid_index,
           128 << q->port.mtu);
  return true;
}

void stream_adopt(struct link *link, struct link *tcp) {
  assert(!tcp->is_encrypted);
  ((struct stream_link *)link)->tcp = tcp;
}
