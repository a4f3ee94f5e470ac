/* Between two calls the data streams are empty, so a ring algorithm can borrow them for frames.
 *
 * A run ends with a flood: each rank sends END on every cable when it first hears one, and leaves
 * when it has heard one on every cable. Nothing follows END, so the streams are empty again.
 *
 * Silence is detected as by Dijkstra and Scholten (1980). Every message is acknowledged on the
 * cable that it crossed, but one that wakes an idle rank only when all that the rank has sent since
 * is acknowledged. At first the ranks are busy on behalf of their parents in the embedding, so
 * rank 0 is the last to fall idle. */
#include "comm/ring_host.h"

enum { IDLE = -1, ROOT = -2 };

enum ring_frame_type { RING_MESSAGE, RING_ACKNOWLEDGE, RING_END };

/* The words of a message follow it. */
struct ring_frame {
  uint8_t type, kind, from, unused;
  uint32_t length, to, time;
  uint64_t result; /* in END */
};

struct mailbox {
  VECTOR(char) outgoing;
  size_t sent, received; /* bytes, of `outgoing` and of the frame below */
  bool ended;
  struct ring_frame frame;
  uint64_t *words;
};

struct ring_host {
  struct task task; /* first, so that it leads to the host */
  struct pool pool;
  struct engine *engine;
  const struct embedding *embedding;
  const struct hosted_node *hosted;
  size_t nodes;
  struct mailbox *mailboxes; /* by port */
  int creditor;              /* the port on whose behalf this rank is busy, or IDLE or ROOT */
  size_t unacknowledged;
  bool has_moved, ended;
  uint64_t result;
};

rondo_status embedding_make(struct pool *pool, const rondo_topology *topology,
                            struct embedding *embedding) {
  int nodes = topology->nodes;
  struct embedding e = {POOL_NEW(pool, int, nodes), POOL_NEW(pool, int, nodes),
                        POOL_NEW(pool, int, nodes)};
  TRY(pool_status(pool));
  e.parent[0] = NO_RANK;
  for (int at = 0, count = 1; count < nodes;) {
    int next = nodes; /* the lowest neighbour that is not on the ring yet */
    for (int port = 0; port < topology_degree(topology, at); port++) {
      int peer = port_peer(topology, at, port);
      if (peer != 0 && e.position[peer] == 0 && peer < next)
        next = peer;
    }
    if (next == nodes) {
      at = e.parent[at];
      continue;
    }
    e.parent[next] = at;
    e.position[next] = count;
    e.rank[count++] = at = next;
  }
  *embedding = e;
  return RONDO_OK;
}

/* Both ends of parallel cables choose the same one. Returns -1 if there is none. */
static int port_to(const struct engine *engine, int peer) {
  int best = -1;
  for (int port = 0; port < engine->port_count; port++)
    if (engine->ports[port].peer == peer &&
        (best < 0 || engine->ports[port].cable < engine->ports[best].cable))
      best = port;
  return best;
}

/* The route depends only on the target, so messages keep their order. */
static int port_towards(const struct ring_host *h, int target) {
  const int *parent = h->embedding->parent;
  int rank = h->engine->rank, direct = port_to(h->engine, target);
  if (direct >= 0)
    return direct;
  while (target != NO_RANK && parent[target] != rank)
    target = parent[target];
  return port_to(h->engine, target != NO_RANK ? target : parent[rank]);
}

static void append(struct ring_host *h, int port, const void *bytes, size_t count) {
  for (size_t i = 0; i < count; i++)
    VECTOR_PUSH(&h->pool, &h->mailboxes[port].outgoing, ((const char *)bytes)[i]);
}

static void acknowledge(struct ring_host *h, int port) {
  append(h, port, &(struct ring_frame){.type = RING_ACKNOWLEDGE}, sizeof(struct ring_frame));
}

static void end_run(struct ring_host *h, uint64_t result) {
  if (h->ended)
    return;
  h->ended = true;
  h->result = result;
  for (int port = 0; port < h->engine->port_count; port++)
    append(h, port, &(struct ring_frame){.type = RING_END, .result = result},
           sizeof(struct ring_frame));
}

/* Delivers a message, or passes it on. */
static void route(struct ring_host *h, struct envelope *envelope) {
  int target = h->embedding->rank[envelope->to];
  if (target == h->engine->rank) {
    h->hosted->deliver(h->hosted->node, envelope);
    return;
  }
  int port = port_towards(h, target);
  struct ring_frame frame = {RING_MESSAGE,     envelope->kind,     envelope->from,        0,
                             envelope->length, .to = envelope->to, .time = envelope->time};
  append(h, port, &frame, sizeof frame);
  append(h, port, envelope->words, envelope->length * sizeof(uint64_t));
  h->unacknowledged++;
  envelope_recycle(&h->hosted->node->host->store, envelope);
}

/* Sends what the node has sent, and sees whether that was the end. */
static rondo_status settle(struct ring_host *h) {
  const struct hosted_node *hosted = h->hosted;
  uint64_t result = 0;
  while (!hosted->is_over(hosted->node, &result) && hosted->sent->first)
    route(h, QUEUE_POP(hosted->sent));
  TRY(ring_node_status(hosted->node));
  bool is_quiet = hosted->ends_in_silence && h->unacknowledged == 0;
  if (hosted->is_over(hosted->node, &result) || (is_quiet && h->creditor == ROOT)) {
    end_run(h, result);
  } else if (is_quiet && h->creditor != IDLE) {
    acknowledge(h, h->creditor);
    h->creditor = IDLE;
  }
  return pool_status(&h->pool);
}

static rondo_status take_frame(struct ring_host *h, int port) {
  struct mailbox *box = &h->mailboxes[port];
  const struct ring_frame *frame = &box->frame;
  if (frame->type == RING_END) {
    box->ended = true;
    end_run(h, frame->result);
  }
  if (h->ended)
    return pool_status(&h->pool);
  if (frame->type == RING_ACKNOWLEDGE) {
    h->unacknowledged--;
    return settle(h);
  }
  if (h->creditor == IDLE)
    h->creditor = port;
  else if (h->hosted->ends_in_silence)
    acknowledge(h, port);
  rondo_message message = {frame->from, frame->kind, frame->length, box->words};
  struct envelope *envelope = envelope_make(&h->hosted->node->host->store, &message);
  if (!envelope)
    return FAIL_NO_MEMORY();
  envelope->to = frame->to;
  envelope->time = frame->time;
  route(h, envelope);
  return settle(h);
}

static bool is_sound(const struct ring_host *h, const struct ring_frame *frame) {
  return frame->type <= RING_END && frame->kind < h->hosted->node->kinds &&
         frame->from <= RONDO_RIGHT && frame->length <= RONDO_MOST_WORDS && frame->to < h->nodes;
}

/* Moves bytes one way, and adds them to `*done`. */
static rondo_status move(struct ring_host *h, int index, int way, struct iovec part, size_t *done) {
  struct port *port = &h->engine->ports[index];
  ssize_t bytes =
      way == OP_SEND ? link_send(port->link, &part, 1) : link_receive(port->link, &part, 1);
  if (bytes < 0)
    return engine_lost(h->engine, port, (int)-bytes);
  port->streams[way].stalled = (size_t)bytes < part.iov_len;
  *done += bytes;
  h->has_moved |= bytes > 0;
  return RONDO_OK;
}

/* Reads no further than one frame's end, since the next call's bytes may lie behind it. */
static rondo_status receive_frames(struct ring_host *h, int port) {
  struct mailbox *box = &h->mailboxes[port];
  const size_t head = sizeof box->frame;
  while (!box->ended && !h->engine->ports[port].streams[OP_RECEIVE].stalled) {
    size_t at = box->received, tail = box->frame.length * sizeof(uint64_t);
    struct iovec part = at < head
                            ? (struct iovec){(char *)&box->frame + at, head - at}
                            : (struct iovec){(char *)box->words + at - head, head + tail - at};
    TRY(move(h, port, OP_RECEIVE, part, &box->received));
    if (box->received < head)
      continue;
    if (!is_sound(h, &box->frame))
      return FAIL(RONDO_MISMATCH, "rank %d sent a message that does not belong to this election",
                  h->engine->ports[port].peer);
    if (box->received == head + box->frame.length * sizeof(uint64_t)) {
      box->received = 0;
      TRY(take_frame(h, port));
    }
  }
  return RONDO_OK;
}

static rondo_status send_frames(struct ring_host *h, int port) {
  struct mailbox *box = &h->mailboxes[port];
  size_t left = box->outgoing.count - box->sent;
  if (left > 0 && !h->engine->ports[port].streams[OP_SEND].stalled)
    TRY(move(h, port, OP_SEND, (struct iovec){box->outgoing.items + box->sent, left}, &box->sent));
  if (box->sent == box->outgoing.count)
    box->sent = box->outgoing.count = 0;
  return RONDO_OK;
}

static rondo_status begin(struct ring_host *h) {
  struct engine *engine = h->engine;
  const struct embedding *embedding = h->embedding;
  h->mailboxes = POOL_NEW(&h->pool, struct mailbox, engine->port_count);
  for (int port = 0; h->mailboxes && port < engine->port_count; port++) {
    h->mailboxes[port].words = POOL_NEW(&h->pool, uint64_t, RONDO_MOST_WORDS);
    engine->ports[port].streams[OP_SEND].stalled = false;
    engine->ports[port].streams[OP_RECEIVE].stalled = false;
  }
  TRY(pool_status(&h->pool));
  h->creditor = engine->rank == 0 ? ROOT : port_to(engine, embedding->parent[engine->rank]);
  for (size_t rank = 0; rank < h->nodes; rank++)
    h->unacknowledged += embedding->parent[rank] == engine->rank;
  h->hosted->start(h->hosted->node, embedding->position[engine->rank]);
  return settle(h);
}

static rondo_status advance(struct task *task, struct task_step *step) {
  struct ring_host *h = (struct ring_host *)task;
  h->has_moved = false;
  if (!h->mailboxes)
    TRY(begin(h));
  for (int port = 0; port < h->engine->port_count; port++)
    TRY(receive_frames(h, port));
  bool finished = h->ended;
  for (int port = 0; port < h->engine->port_count; port++) {
    TRY(send_frames(h, port));
    finished &= h->mailboxes[port].ended && h->mailboxes[port].outgoing.count == 0;
  }
  *step = (struct task_step){h->has_moved, finished};
  return RONDO_OK;
}

rondo_status ring_host_run(rondo_comm *comm, const struct embedding *embedding,
                           const struct hosted_node *hosted, uint64_t *result) {
  struct ring_host h = {.task.advance = advance,
                        .engine = &comm->client.engine,
                        .embedding = embedding,
                        .hosted = hosted,
                        .nodes = rondo_size(comm)};
  comm_lock(comm);
  rondo_status status = comm_check(comm);
  if (status == RONDO_OK) {
    client_add_task(&comm->client, &h.task);
    status = client_await_task(&comm->client, &h.task);
  }
  comm_unlock(comm, status);
  pool_free(&h.pool);
  *result = h.result;
  return status;
}
