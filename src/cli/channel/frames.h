/* What `rondo launch` and its agent on each machine say to each other, over the agent's standard
 * input and output.
 *
 * The agent opens with a line of greeting, before which a login script may print anything. A
 * channel follows, which carries frames: a kind, a slot, a number and a length, as four big-endian
 * words, and then that many bytes. A slot is one of the agent's processes. A goodbye ends the
 * agent, and all that it has started. */
#ifndef RONDO_CLI_CHANNEL_FRAMES_H
#define RONDO_CLI_CHANNEL_FRAMES_H

#include "channel.h"

/* The greeting is this, agent_build() and a newline. Older agents state only a number. */
#define AGENT_GREETING "rondo agent, version "

/* Such as "0.1.0, build 0123456789abcdef, agent 2". Both ends must have the same. */
const char *agent_build(void);

/* After the first of these without a word, the launcher looks for another way to the agent. After
 * the second, either end gives the other up. */
enum { SECONDS_TO_SUSPECT = 4, SECONDS_OF_SILENCE = 30 };

enum agent_frame_kind {
  /* To the agent. */
  FRAME_REFRESH, /* asks for another FRAME_INVENTORY */
  FRAME_CLUSTER, /* a cluster file, for the processes that start from now on */
  FRAME_GRACE,   /* the seconds that its processes get to end, if it loses the launcher */
  FRAME_START,   /* see below */
  FRAME_SIGNAL,  /* for all its processes */
  FRAME_INPUT,   /* the next of a slot's standard input; none for its end */
  /* From the agent. */
  FRAME_INVENTORY,   /* JSON, as inventory.h describes. It comes first, unasked. */
  FRAME_OUTPUT,      /* the number is the descriptor, 1 or 2 */
  FRAME_WANTS_INPUT, /* asks for one FRAME_INPUT */
  FRAME_STOPPED,     /* the number is 1 if a signal has stopped it, and 0 if it goes on */
  FRAME_BYPASS,      /* the number is a set of those in bypass.h */
  FRAME_PEER_LOSS,   /* the number is an enum peer_loss */
  FRAME_ENDED,       /* the number is the status from waitpid */
};

/* A FRAME_START has strings, each with its final zero: a folder; variables, as NAME=VALUE to set
 * one and NAME to remove it; an empty string; and a command. Its number has these flags, and above
 * them the count of processes that share the machine's cores, or 0 to leave them unbound. */
enum {
  START_TAKES_INPUT = 1,
  START_NEEDS_TIME_TO_END = 2,
  START_IS_WATCHED = 4,
  START_IS_FOR_USER = 8,
  START_FLAG_BITS = 8
};

struct agent_frame {
  enum agent_frame_kind kind;
  int slot, number;
  const char *bytes;
  size_t length;
};

void channel_send(struct agent_channel *ch, struct agent_frame frame);

/* Takes a frame, if a whole one has come. Its bytes last until the next channel_serve. Something
 * that is no frame closes the channel. */
bool channel_take(struct agent_channel *ch, struct agent_frame *frame);

#endif
