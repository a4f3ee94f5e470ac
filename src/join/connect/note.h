/* Short notes that the two ends of a new TCP link trade, without blocking. Each fits into an empty
 * socket's buffer, and neither end sends two without hearing one. */
#ifndef RONDO_JOIN_CONNECT_NOTE_H
#define RONDO_JOIN_CONNECT_NOTE_H

#include "link/link.h"

enum meeting_state { MEETING_GOES_ON, MEETING_IS_OVER, MEETING_BROKE };

static inline bool note_send(struct link *tcp, void *note, size_t size) {
  return tcp->methods->send(tcp, &(struct iovec){note, size}, 1) == (ssize_t)size;
}

/* Gives MEETING_IS_OVER once the note is whole, and then sets `heard` to 0 again. */
static inline enum meeting_state note_hear(struct link *tcp, void *note, size_t size,
                                           size_t *heard) {
  ssize_t got =
      tcp->methods->receive(tcp, &(struct iovec){(char *)note + *heard, size - *heard}, 1);
  if (got < 0)
    return MEETING_BROKE;
  *heard = (*heard + got) % size;
  return got > 0 && *heard == 0 ? MEETING_IS_OVER : MEETING_GOES_ON;
}

#endif
