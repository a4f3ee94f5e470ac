/* How a new login takes the place of one that was cut, for an agent that has ranks running.
 *
 * The login runs `rondo agent --resume NAME`. If the agent of that name still listens, the newcomer
 * says so before its greeting. The launcher may try several ways at once, and chooses one by
 * writing to it. Only then does the newcomer hand its standard streams to the agent. It stays,
 * since ssh would close them otherwise. */
#ifndef RONDO_CLI_CHANNEL_HANDOVER_H
#define RONDO_CLI_CHANNEL_HANDOVER_H

#include "frames.h"

#define AGENT_FOUND "rondo agent found"

/* ---- The newcomer ---- */

/* Returns false at once if there is no such agent, and else true when the connection is done with.
 */
bool handover_offer(const char *name);

/* ---- The agent ---- */

struct handover {
  int listener;
  int newcomer; /* the socket that keeps it waiting, or -1 */
  bool has_stopped;
};

/* For when the listener is readable. Moves the channel to the newcomer's connection. */
void handover_accept(struct handover *h, struct agent_channel *channel);

/* For an agent that is ending. It can still be found, so that no second copy of a rank is started.
 */
void handover_stop(struct handover *h);

#endif
