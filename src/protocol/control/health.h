/* Judges a cable between two hosts: is it out for a while, or does it pass only heartbeats? */
#ifndef RONDO_PROTOCOL_CONTROL_HEALTH_H
#define RONDO_PROTOCOL_CONTROL_HEALTH_H

#include <stdbool.h>
#include <stdint.h>

enum { PINGS_PER_TIMEOUT = 20 };

/* A heartbeat that travels as a datagram. */
enum ping {
  PING_WELL,
  PING_STALLED, /* its sender hears the other end, but has data that goes unanswered */
  PING_DEAF,    /* its sender hears nothing */
  PING_KINDS
};

struct health {
  double timeout;
  double heard;       /* the last sign of life */
  double ping_came;   /* the last ping of either kind */
  double round_began; /* the last round of judging */
  int gap_rounds;     /* how many rounds, the last one included, still count as in a gap */
  bool has_stall;     /* in the last round, a connection had stood still for as long as a gap */
};

/* What one of the cable's connections has sent, as its kernel sees it. */
struct send_sample {
  uint64_t acknowledged;
  bool awaits_answer;
  double retry_pause; /* the next try is no further off than this */
};

/* What is remembered of those samples. It starts as zeros. */
struct send_progress {
  uint64_t acknowledged;
  bool is_stalled;
  double stalled_since, deadline;
};

struct health health_start(double timeout, double now);

/* Bytes arrived at this time, on any of the cable's connections. */
void health_hear(struct health *health, double when);

/* Returns whether to answer with a ping at once. */
bool health_take_ping(struct health *health, enum ping ping, double now);
enum ping health_next_ping(const struct health *health, double now);

/* With each ping that is due, begin a round, and then judge each connection. */
void health_begin_round(struct health *health, double now);
bool health_is_stuck(struct health *health, struct send_progress *flow, struct send_sample sample);

#endif
