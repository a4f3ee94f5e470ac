/* The simulated job. Time is counted in failure timeouts. */
#ifndef RONDO_STUDY_FAULTS_WORLD_H
#define RONDO_STUDY_FAULTS_WORLD_H

#include "base/heap.h"
#include "base/random.h"
#include "protocol/control/control.h"
#include "study/faults/faults.h"

enum { MOST_RANKS = 16, MOST_FAULTS = 6, MOST_EPOCHS = 64 };

/* One direction of a cable's connection. */
struct virtual_stream {
  struct frame_queue frames;
  int queued;
  bool scheduled;
  bool closed, close_seen; /* by its sender, behind the frames; and at the other end */
  double held_until;       /* INFINITY if it is cut */
  uint64_t opening;        /* the incarnation of a connection that has yet to reach the other end */
  bool was_given_up; /* closed for a fault, and not for an exclusion or the other end's close */
};

/* The program that a rank runs. It recovers from every failure, and between recoveries it finishes
 * collectives, exchanges reliable messages, and perhaps grows. */
struct application {
  enum { WORKING, PREPARING_GROWTH, RECOVERING, LEAVING, EXCLUDED, REJOINING } state;
  double next_step;
  uint64_t epoch, finished;
  int errands;       /* messages still to send */
  double takes_from; /* until then, it leaves its messages untaken */
  int sending_to;
  struct reliable_message *outgoing;
  uint64_t posted, sent[MOST_RANKS]; /* messages begun */
  uint64_t failed[MOST_RANKS];       /* a bit for each of those that found no path */
  uint64_t broadcasts[MOST_RANKS], taken[MOST_RANKS]; /* messages received, by source */
  uint64_t losable[MOST_RANKS]; /* the broadcasts that a recovery may have lost, by root */
};

struct host {
  struct control control;
  struct application program;
  bool gone;           /* crashed, or exited */
  bool disturbed;      /* a fault has touched it or one of its cables */
  double frozen_until; /* may be INFINITY */
  double alarm_clock;
  int life;          /* how often it has restarted */
  double restart_at; /* or INFINITY */
};

/* An epoch's view as the first rank to enter it saw it, and what ranks brought to its making. */
struct epoch_record {
  bool known;
  int leader;
  uint64_t resume, cuts_hash;
  uint32_t members; /* a bit for each rank */
  int lives[MOST_RANKS];
  uint32_t joined;
  bool must_grow; /* a rank has seen an offer in the epoch before */
  struct view_request candidacies[MOST_RANKS];
};

struct world {
  struct pool pool;
  struct fault_run run;
  struct fault_totals *totals;
  struct random random;
  rondo_topology *t;
  struct host *hosts;
  struct virtual_stream *wires; /* by arc */
  struct epoch_record *epochs;  /* by number */
  bool has_returns, grows;      /* cables and ranks come back; programs call rondo_grow */
  uint64_t connections;
  heap events; /* arcs, and then ranks */
  double now, latency;
  double calm_from; /* when the last fault ends, and the last message or recovery frame passed */

  int faults_left;
  double fault_time; /* the next one strikes then, or after this many more frames of a recovery */
  int fault_countdown;
};

__attribute__((format(printf, 3, 4))) void trace(const struct world *w, int rank,
                                                 const char *format, ...);

static inline double random_span(struct world *w, double most) {
  return most * random_unit(&w->random);
}

static inline bool is_frozen(const struct world *w, int rank) {
  return w->hosts[rank].frozen_until > w->now;
}

/* world.c: has a rank run at a time, or sooner. */
void world_wake(struct world *w, int rank, double time);
void world_schedule_wire(struct world *w, int arc);
void world_close_wires(struct world *w, int rank);
void world_let_exit(struct world *w, int rank); /* if it is leaving, and may */

/* returns.c */
void plan_restart(struct world *w, int rank);
rondo_status restart(struct world *w, int rank);
void dial_lost_cables(struct world *w, int rank);
void answer_dial(struct world *w, int arc);
bool cable_passes(const struct world *w, int arc);

/* mischief.c */
void plan_fault(struct world *w);
void strike(struct world *w);
void sabotage_host(struct world *w, int rank);
void sabotage_frame(struct world *w, struct frame *frame);

/* program.c */
/* The number of the next message from one rank that another can count on. */
uint64_t next_sure_message(const struct world *w, int from, int to);
rondo_status program_step(struct world *w, int rank);

/* referee.c */
rondo_status referee_new_epoch(struct world *w, int rank);
rondo_status referee_outcome(struct world *w);
rondo_status referee_departure(const struct world *w);

#endif
