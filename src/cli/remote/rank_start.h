/* How an agent's child becomes a rank: its folder, its variables and its program. */
#ifndef RONDO_CLI_REMOTE_RANK_START_H
#define RONDO_CLI_REMOTE_RANK_START_H

#include "cli/channel/frames.h"

/* For a FRAME_START. `cluster_file` may be NULL. */
__attribute__((noreturn)) void rank_execute(const struct agent_frame *frame,
                                            const char *cluster_file);

#endif
