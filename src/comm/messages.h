/* Messages on a communicator, for rondo's own use. All of these need the relay's lock. */
#ifndef RONDO_COMM_MESSAGES_H
#define RONDO_COMM_MESSAGES_H

#include "comm/request.h"

rondo_status message_op_post_send(rondo_comm *comm, struct message_op *op);
rondo_status message_op_post_receive(rondo_comm *comm, struct message_op *op);

/* Waits for an operation, and returns its status. Afterwards the node has let go of it. */
rondo_status message_op_finish(rondo_comm *comm, struct message_op *op, rondo_arrival *arrival);

#endif
