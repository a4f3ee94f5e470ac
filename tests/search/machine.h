/* One rank's real control protocols, as a table of states and steps that fills as it is used. */
#ifndef RONDO_TESTS_SEARCH_MACHINE_H
#define RONDO_TESTS_SEARCH_MACHINE_H

#include "protocol/control/control.h"

enum { MOST_RANKS = 4, MOST_PORTS = 3, MOST_SENT = 12 };

enum bug { NO_BUG, BUG_AMNESIA, BUG_SMALL_QUORUM, BUGS };

void machines_begin(const rondo_topology *t, enum bug bug);

struct input {
  enum { IN_BIRTH, IN_FRAME, IN_LOSS, IN_CONNECTION, IN_JOIN } kind;
  int port; /* or for a birth, the rank */
  uint32_t
      value; /* a life, which is 0 for the first; a frame; a cause; an incarnation; a purpose */
};

/* What the search needs to know of a state. */
struct look {
  bool is_newcomer, is_excluded, is_alarmed, has_offer, has_joined, is_growing;
  bool grew_in_vain; /* its view is a growth that took nothing */
  bool is_open[MOST_PORTS];
  enum reconnect_role roles[MOST_PORTS];
  uint64_t epoch, view; /* the second is a fingerprint */
  unsigned members, cut_cables;
  int newcomers[MOST_RANKS]; /* the lives that its view lets in, or 0 */
};

struct step {
  uint32_t state;
  uint32_t sent[MOST_PORTS][MOST_SENT + 1]; /* frames, and then 0 */
};

/* State 0 is that of no process, and takes only a birth. Results last until the next step. */
const struct step *machine_step(uint32_t state, struct input input);
const struct look *machine_look(uint32_t state);

enum frame_type frame_type_of(uint32_t frame);

#endif
