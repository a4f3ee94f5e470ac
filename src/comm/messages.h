/* Letters on a communicator, for rondo's own use. All of these need the node's lock. */
#ifndef RONDO_COMM_MESSAGES_H
#define RONDO_COMM_MESSAGES_H

#include "comm/request.h"

rondo_status letter_post_send(rondo_comm *comm, struct letter *letter);
rondo_status letter_post_receive(rondo_comm *comm, struct letter *letter);

/* Waits for a letter, and returns its status. Afterwards the node has let go of it. */
rondo_status letter_finish(rondo_comm *comm, struct letter *letter, rondo_arrival *arrival);

#endif
