/* What becomes of a cable that is connected again, until a view takes it back. */
#ifndef RONDO_PROTOCOL_CONTROL_ADMISSION_H
#define RONDO_PROTOCOL_CONTROL_ADMISSION_H

#include "protocol/control/membership.h"

struct reconnection {
  /* Of the cable. */
  int flaps;
  double hold_off;  /* for how long its next connection must work before it counts */
  bool is_up;       /* as of the last tick */
  double came_back; /* or -INFINITY */

  /* Of its connection, while the port waits. */
  double connected_at;
  bool has_proved_itself;
  bool has_sent_hello, has_their_hello;
  uint64_t hello_epoch, their_epoch, their_job;
};

struct admission {
  struct mesh *mesh;
  struct liveness *liveness;
  struct membership *membership;
  struct reconnection *reconnections; /* by port */
  bool is_open;                       /* for new connections */
  uint64_t job; /* a number that no other run of the job has; 0 until it is known */
  uint64_t era_seen;

  /* A newcomer's. */
  bool is_ready;      /* to be let in by the cables that it has */
  bool job_has_ended; /* without letting it in */
};

void admission_init(struct admission *a, struct membership *membership);

/* What the driver should do about a port's cable. Whoever dials also listens. */
enum reconnect_role { RECONNECT_NONE, RECONNECT_LISTEN, RECONNECT_DIAL };
enum reconnect_role admission_role(const struct admission *a, int port);

/* Rank 0 draws the job's number, and it is flooded from there. */
void admission_learn_job(struct admission *a, uint64_t job, int from_port);

/* Gives a closed port a connection. Its incarnation is the same at both ends, and no other's. */
void admission_connect(struct admission *a, int port, uint64_t incarnation, double now);

/* For a HELLO, and for any frame but a heartbeat on a port that waits. */
void admission_receive(struct admission *a, int port, enum frame_type type, struct reader *reader);

/* Call this after anything that may have changed the view. */
void admission_settle(struct admission *a);

/* Returns when it is next due. */
double admission_tick(struct admission *a, double now);

/* Whether rondo_grow would find a cable or a rank to take at this rank's ports. */
bool admission_has_offer(const struct admission *a);

/* Whether a newcomer has a member for a neighbour. */
bool admission_is_near_job(const struct admission *a);

/* Hangs up on all who wait, for good. */
void admission_close(struct admission *a, bool job_has_ended);

#endif
