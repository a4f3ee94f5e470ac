/* The ranks of one machine during discovery. The first to come is the leader, and runs the protocol
 * for the machine. The others tell it of themselves over a local socket, and wait there for the
 * records. */
#ifndef RONDO_JOIN_DISCOVER_LOCAL_RANKS_H
#define RONDO_JOIN_DISCOVER_LOCAL_RANKS_H

#include "base/pool.h"
#include "protocol/discovery/record.h"

#include <poll.h>

/* What a rank adds to its machine's record. */
struct rank_entry {
  int32_t rank; /* or UNNUMBERED */
  int32_t local_rank;
  int32_t job_size;
  int32_t finding_count;
  struct cable_finding findings[RECORD_MOST_FINDINGS];
};

/* How the flooding ended for one rank. */
struct record_set {
  const struct record *records; /* the first is this machine's */
  int record_count;
  int local_index; /* this rank's place in that record */
  bool is_decided;
};

struct local_rank {
  int fd;
  size_t received;
  int place; /* in the record; or -1 */
  struct rank_entry info;
};

/* The leader's side. The first of `all` is its own. */
struct local_ranks {
  int listener;
  struct pool pool;
  VECTOR(struct local_rank) all;
};

enum { LOCAL_RANKS_MOST_FDS = RECORD_MOST_RANKS + 1 };

/* Either makes this rank the leader, whose `locals->listener` is then open, or waits for the
 * leader's records. `locals` needs closing either way. */
rondo_status local_ranks_join(struct local_ranks *locals, const char *name,
                              const struct rank_entry *own, double deadline, struct pool *pool,
                              struct record_set *result);

/* Fills in what to poll, and returns how many. */
int local_ranks_watch(const struct local_ranks *locals, struct pollfd *fds);

/* Takes in the ranks that have come, and drops those that have gone. */
rondo_status local_ranks_serve(struct local_ranks *locals, const struct pollfd *fds);

/* Puts the ranks and their findings into the record. */
rondo_status local_ranks_describe(struct local_ranks *locals, struct record *record);

/* Sends the records to the other ranks, and sets the leader's own index in `result`. */
rondo_status local_ranks_send_records(struct local_ranks *locals, struct record_set *result);

void local_ranks_close(struct local_ranks *locals);

#endif
