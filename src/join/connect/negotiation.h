/* Short messages that the two ends of a new TCP link trade, without blocking. Each fits into an
 * empty socket's buffer, and neither end sends two without receiving one. */
#ifndef RONDO_JOIN_CONNECT_NEGOTIATION_H
#define RONDO_JOIN_CONNECT_NEGOTIATION_H

#include "link/link.h"

enum negotiation_state { NEGOTIATION_GOES_ON, NEGOTIATION_IS_OVER, NEGOTIATION_BROKE };

static inline bool negotiation_send(struct link *tcp, void *message, size_t size) {
  return tcp->methods->send(tcp, &(struct iovec){message, size}, 1) == (ssize_t)size;
}

/* Gives NEGOTIATION_IS_OVER once the message is whole, and then sets `received` to 0 again. */
static inline enum negotiation_state negotiation_receive(struct link *tcp, void *message,
                                                         size_t size, size_t *received) {
  ssize_t got =
      tcp->methods->receive(tcp, &(struct iovec){(char *)message + *received, size - *received}, 1);
  if (got < 0)
    return NEGOTIATION_BROKE;
  *received = (*received + got) % size;
  return got > 0 && *received == 0 ? NEGOTIATION_IS_OVER : NEGOTIATION_GOES_ON;
}

#endif
