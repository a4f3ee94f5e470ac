/* The ranks of one machine in a census. The first to come speaks for the machine. The others tell
 * it of themselves over a local socket, and wait there for the records. */
#ifndef RONDO_JOIN_DISCOVER_SEATS_H
#define RONDO_JOIN_DISCOVER_SEATS_H

#include "base/pool.h"
#include "protocol/discovery/record.h"

#include <poll.h>

/* What a rank adds to its machine's record. */
struct seat {
  int32_t rank; /* or UNNUMBERED */
  int32_t local_rank;
  int32_t job_size;
  int32_t finding_count;
  struct finding findings[RECORD_MOST_FINDINGS];
};

/* How a census ended for one rank. */
struct tally {
  const struct record *records; /* the first is this machine's */
  int record_count;
  int seat; /* this rank's place in that record */
  bool is_decided;
};

struct guest_seat {
  int fd;
  size_t received;
  int place; /* in the record; or -1 */
  struct seat seat;
};

/* The speaker's side. The first of `all` is its own. */
struct seats {
  int listener;
  struct pool pool;
  VECTOR(struct guest_seat) all;
};

enum { SEATS_MOST_FDS = RECORD_MOST_RANKS + 1 };

/* Either makes this rank the speaker, whose `seats->listener` is then open, or waits for the
 * speaker's tally. `seats` needs closing either way. */
rondo_status seats_take(struct seats *seats, const char *name, const struct seat *own,
                        double deadline, struct pool *pool, struct tally *tally);

/* Fills in what to poll, and returns how many. */
int seats_watch(const struct seats *seats, struct pollfd *fds);

/* Takes in the ranks that have come, and drops those that have gone. */
rondo_status seats_serve(struct seats *seats, const struct pollfd *fds);

/* Puts the ranks and their findings into the record. */
rondo_status seats_describe(struct seats *seats, struct record *record);

/* Gives the others the tally, and the speaker's own its seat. */
rondo_status seats_hand_out(struct seats *seats, struct tally *tally);

void seats_close(struct seats *seats);

#endif
