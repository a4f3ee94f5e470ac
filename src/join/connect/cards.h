/* How ranks on one machine learn each other's ports, and keys if the job has no secret. Each hands
 * out its card on a local socket, which only the same user can reach. */
#ifndef RONDO_JOIN_CONNECT_CARDS_H
#define RONDO_JOIN_CONNECT_CARDS_H

#include "join/connect/wiring.h"

/* Earlier builds read this too, on the way to being refused. */
struct card {
  int port;
  struct key key;
};

struct card_name {
  char text[64];
};

/* Where a rank of the plan's job hands out its card. */
struct card_name card_name_of_rank(const struct wiring_plan *plan, int rank);

/* Where it would if it were of the first release, which named launchers' jobs otherwise. */
struct card_name card_name_in_first_release(const struct wiring_plan *plan, int rank);

/* Where whoever listens on a fixed port does, for the next job that needs the port. */
struct card_name card_name_of_port(int port);

/* Both close the socket. Taking returns whether a card had come. */
void card_give(int fd, const struct card *card);
bool card_take(int *fd, struct card *card);

#endif
