/* How the two ends of a TCP link inside one host come to share memory. */
#ifndef RONDO_JOIN_CONNECT_SHM_NEGOTIATION_H
#define RONDO_JOIN_CONNECT_SHM_NEGOTIATION_H

#include "join/connect/note.h"

/* Start it with the first three fields set, and the rest zero. */
struct shm_meeting {
  int turn;          /* 0 for the lower rank, and 1 for the higher */
  int sharing_wires; /* that this rank has */
  int listener;      /* -1 */
  struct link *shared;
  size_t heard;
  struct {
    int error; /* of either end, if they cannot */
    char name[36];
  } note;
};

enum meeting_state shm_meeting_advance(struct shm_meeting *m, struct link *tcp);

/* Gives the new link if the meeting went well, and else NULL. */
struct link *shm_meeting_end(struct shm_meeting *m);

#endif
