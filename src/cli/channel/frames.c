#include "frames.h"

#include "cli/cli.h"
#include "source_digest.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <string.h>

enum { LONGEST_FRAME = 32 << 20 };

struct agent_frame_header {
  uint32_t kind, slot, number, length;
};

/* The digest leaves out the command's sources, so a change to the frames needs a new number. */
const char *agent_build(void) { return RONDO_VERSION_TEXT ", build " SOURCE_DIGEST ", agent 3"; }

void channel_send(struct agent_channel *ch, struct agent_frame frame) {
  struct agent_frame_header header = {htonl(frame.kind), htonl(frame.slot), htonl(frame.number),
                                      htonl(frame.length)};
  queue_add(&ch->outgoing, &header, sizeof header);
  queue_add(&ch->outgoing, frame.bytes, frame.length);
  channel_flush(ch);
}

bool channel_take(struct agent_channel *ch, struct agent_frame *frame) {
  struct agent_frame_header header;
  if (queue_length(&ch->incoming) < sizeof header)
    return false;
  memcpy(&header, queue_front(&ch->incoming), sizeof header);
  size_t length = ntohl(header.length);
  if (ntohl(header.kind) > FRAME_ENDED || ntohl(header.slot) > INT32_MAX ||
      length > LONGEST_FRAME) {
    channel_close(ch);
    return false;
  }
  if (queue_length(&ch->incoming) < sizeof header + length)
    return false;
  *frame =
      (struct agent_frame){ntohl(header.kind), (int)ntohl(header.slot), (int)ntohl(header.number),
                           queue_front(&ch->incoming) + sizeof header, length};
  queue_drop(&ch->incoming, sizeof header + length);
  return true;
}
