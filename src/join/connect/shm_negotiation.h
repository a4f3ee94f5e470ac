/* How the two ends of a TCP link inside one host come to share memory. */
#ifndef RONDO_JOIN_CONNECT_SHM_NEGOTIATION_H
#define RONDO_JOIN_CONNECT_SHM_NEGOTIATION_H

#include "join/connect/negotiation.h"

/* Start it with the first three fields set, and the rest zero. */
struct shm_negotiation {
  int turn;           /* 0 for the lower rank, and 1 for the higher */
  int sharing_cables; /* that this rank has */
  int listener;       /* -1 */
  struct link *shared;
  size_t received;
  struct {
    int error; /* of either end, if they cannot */
    char name[36];
  } message;
};

enum negotiation_state shm_negotiation_advance(struct shm_negotiation *n, struct link *tcp);

/* Gives the new link if all went well, and else NULL. */
struct link *shm_negotiation_end(struct shm_negotiation *n);

#endif
