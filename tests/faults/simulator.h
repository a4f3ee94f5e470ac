/* The simulated job. Time is counted in failure timeouts. */
#ifndef RONDO_TESTS_FAULTS_SIMULATOR_H
#define RONDO_TESTS_FAULTS_SIMULATOR_H

#include "base/heap.h"
#include "base/random.h"
#include "faults/faults.h"
#include "protocol/control/control.h"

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
  int messages_left; /* to send */
  double takes_from; /* until then, it leaves its messages untaken */
  int sending_to;
  struct reliable_message *outgoing;
  uint64_t posted, sent[MOST_RANKS]; /* messages begun */
  uint64_t failed[MOST_RANKS];       /* a bit for each of those that found no path */
  uint64_t broadcasts[MOST_RANKS], taken[MOST_RANKS]; /* messages received, by source */
  uint64_t losable[MOST_RANKS]; /* the broadcasts that a recovery may have lost, by root */
};

struct simulated_rank {
  struct control control;
  struct application program;
  bool gone;           /* crashed, or exited */
  bool disturbed;      /* a fault has touched it or one of its cables */
  double frozen_until; /* may be INFINITY */
  double wake_at;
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
  struct view_request requests[MOST_RANKS];
};

struct simulator {
  struct pool pool;
  struct fault_run run;
  struct fault_totals *totals;
  struct random random;
  rondo_topology *t;
  struct simulated_rank *hosts;
  struct virtual_stream *wires; /* by arc */
  struct epoch_record *epochs;  /* by number */
  bool has_returns, grows;      /* cables and ranks come back; programs call rondo_grow */
  uint64_t connections;
  heap events; /* arcs, and then ranks */
  double now, latency;
  double calm_from; /* when the last fault ends, and the last message or recovery frame passed */

  int faults_left;
  double fault_time; /* the next one happens then, or after this many more frames of a recovery */
  int fault_countdown;
};

__attribute__((format(printf, 3, 4))) void trace(const struct simulator *sim, int rank,
                                                 const char *format, ...);

static inline double random_span(struct simulator *sim, double most) {
  return most * random_unit(&sim->random);
}

static inline bool is_frozen(const struct simulator *sim, int rank) {
  return sim->hosts[rank].frozen_until > sim->now;
}

/* simulator.c: has a rank run at a time, or sooner. */
void sim_wake(struct simulator *sim, int rank, double time);
void sim_schedule_wire(struct simulator *sim, int arc);
void sim_close_wires(struct simulator *sim, int rank);
void sim_let_exit(struct simulator *sim, int rank); /* if it is leaving, and may */

/* restarts.c */
void plan_restart(struct simulator *sim, int rank);
rondo_status restart(struct simulator *sim, int rank);
void dial_lost_cables(struct simulator *sim, int rank);
void answer_dial(struct simulator *sim, int arc);
bool cable_passes(const struct simulator *sim, int arc);

/* injection.c */
void plan_fault(struct simulator *sim);
void inject_fault(struct simulator *sim);
void plant_bug_in_rank(struct simulator *sim, int rank);
void plant_bug_in_frame(struct simulator *sim, struct frame *frame);

/* application.c */
/* The number of the next message from one rank that another can count on. */
uint64_t next_sure_message(const struct simulator *sim, int from, int to);
rondo_status program_step(struct simulator *sim, int rank);

/* checker.c */
rondo_status check_new_epoch(struct simulator *sim, int rank);
rondo_status check_outcome(struct simulator *sim);
rondo_status check_departure(const struct simulator *sim);

#endif
