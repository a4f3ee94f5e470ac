#include "channel.h"

#include "cli/cli.h"

#include <endian.h>
#include <string.h>

/* Big-endian, so a packet's first byte is zero. */
struct stream_packet_header {
  uint64_t length, position, acknowledged;
};

enum {
  MOST_IN_PACKET = PIPE_BUF - sizeof(struct stream_packet_header),
  BYTES_AN_ACKNOWLEDGEMENT = 32 << 10,
};

void connection_close(struct agent_connection *c) {
  descriptor_close(&c->in);
  descriptor_close(&c->out);
  queue_free(&c->received);
  queue_free(&c->unsent);
}

void channel_close_output(struct agent_channel *ch) { descriptor_close(&ch->connection.out); }

void channel_close(struct agent_channel *ch) {
  connection_close(&ch->connection);
  queue_free(&ch->outgoing);
  queue_free(&ch->incoming);
  *ch = (struct agent_channel){.connection = ch->connection};
}

/* ---- Sending ---- */

static bool make_packet(struct agent_channel *ch) {
  size_t offset = ch->sent - ch->acknowledged;
  size_t length = MIN(queue_length(&ch->outgoing) - offset, MOST_IN_PACKET);
  if (length == 0 && ch->accepted - ch->reported < BYTES_AN_ACKNOWLEDGEMENT &&
      clock_now() < ch->next_heartbeat)
    return false;
  struct stream_packet_header header = {htobe64(length), htobe64(ch->sent), htobe64(ch->accepted)};
  queue_add(&ch->connection.unsent, &header, sizeof header);
  queue_add(&ch->connection.unsent, queue_front(&ch->outgoing) + offset, length);
  ch->sent += length;
  ch->reported = ch->accepted;
  ch->next_heartbeat = clock_now() + SECONDS_A_HEARTBEAT;
  return true;
}

void channel_flush(struct agent_channel *ch) {
  struct agent_connection *c = &ch->connection;
  while (c->out >= 0 && (queue_length(&c->unsent) > 0 || (ch->is_open && make_packet(ch)))) {
    if (!queue_write(&c->unsent, c->out, SIZE_MAX))
      descriptor_close(&c->out);
    if (queue_length(&c->unsent) > 0)
      return;
  }
}

void channel_acknowledge(struct agent_channel *ch) {
  ch->next_heartbeat = 0;
  channel_flush(ch);
}

/* ---- Receiving ---- */

static void take_acknowledgement(struct agent_channel *ch, uint64_t position) {
  if (position <= ch->acknowledged)
    return;
  queue_drop(&ch->outgoing, position - ch->acknowledged);
  ch->acknowledged = position;
  ch->sent = MAX(ch->sent, position); /* an earlier connection may have brought more */
}

static void take_bytes(struct agent_channel *ch, uint64_t position, const char *bytes,
                       size_t length) {
  size_t known = MIN(ch->arrived - position, length);
  queue_add(&ch->incoming, bytes + known, length - known);
  ch->arrived += length - known;
}

static bool take_packet(struct agent_channel *ch) {
  struct byte_queue *q = &ch->connection.received;
  struct stream_packet_header header;
  ch->has_ended |= *queue_front(q) != 0 && queue_length(q) > 0;
  if (ch->has_ended || queue_length(q) < sizeof header)
    return false;
  memcpy(&header, queue_front(q), sizeof header);
  uint64_t length = be64toh(header.length), position = be64toh(header.position),
           acknowledged = be64toh(header.acknowledged);
  ch->has_ended = length > MOST_IN_PACKET || position > ch->arrived ||
                  acknowledged > ch->acknowledged + queue_length(&ch->outgoing);
  if (ch->has_ended || queue_length(q) < sizeof header + length)
    return false;
  take_acknowledgement(ch, acknowledged);
  take_bytes(ch, position, queue_front(q) + sizeof header, length);
  queue_drop(q, sizeof header + length);
  return true;
}

static void take_packets(struct agent_channel *ch) {
  while (ch->is_open && take_packet(ch))
    ch->heard_at = clock_now();
}

/* ---- Connections ---- */

void channel_open(struct agent_channel *ch) {
  ch->is_open = true;
  ch->has_ended = false;
  ch->sent = ch->acknowledged;
  ch->heard_at = ch->next_heartbeat = clock_now();
  take_packets(ch);
  channel_flush(ch);
}

struct agent_connection channel_move(struct agent_channel *ch, struct agent_connection to) {
  struct agent_connection old = ch->connection;
  ch->connection = to;
  channel_open(ch);
  return old;
}

void channel_watch(struct agent_channel *ch, struct pollfd *fds) {
  const struct agent_connection *c = &ch->connection;
  fds[0] = (struct pollfd){c->in, POLLIN, 0};
  fds[1] = (struct pollfd){queue_length(&c->unsent) ? c->out : -1, POLLOUT, 0};
  double now = clock_now(), unwatched = now - ch->watched_at;
  if (ch->is_open && ch->watched_at && unwatched > 2 * SECONDS_A_HEARTBEAT)
    ch->heard_at = MIN(now, ch->heard_at + unwatched);
  ch->watched_at = now;
}

void channel_serve(struct agent_channel *ch, const struct pollfd *fds, bool has_room) {
  struct agent_connection *c = &ch->connection;
  if (fds[0].revents && !queue_read(&c->received, c->in))
    descriptor_close(&c->in);
  take_packets(ch);
  if (has_room)
    ch->accepted = ch->arrived;
  channel_flush(ch);
}

double channel_silence(const struct agent_channel *ch) {
  return MAX(0, ch->watched_at - ch->heard_at);
}
