/* Connects a running rank's lost cables again, without ever blocking. */
#ifndef RONDO_JOIN_CONNECT_REWIRING_H
#define RONDO_JOIN_CONNECT_REWIRING_H

#include "join/connect/wiring.h"
#include "link/link.h"
#include "protocol/control/admission.h"

/* All the connections of a cable, made in one go. */
struct bundle {
  uint64_t incarnation; /* the same at both ends, and no other bundle's */
  struct link *control, *data, *relay;
};

#define NO_BUNDLE ((struct bundle){0})

void bundle_close(struct bundle *bundle);

struct rewiring;

/* What the plan points to must outlast it. */
rondo_status rewiring_open(const struct wiring_plan *plan, struct rewiring **rewiring);
void rewiring_close(struct rewiring *rewiring); /* accepts NULL */

/* The longest between two attempts to dial. */
void rewiring_set_pause(struct rewiring *rewiring, double seconds);
void rewiring_set_errand(struct rewiring *rewiring, int wire, enum errand errand);

/* Starts what is due, fills in entries for poll, and returns how many. It may bring `due` forward.
 * The second function takes those entries afterwards. */
int rewiring_watch(struct rewiring *rewiring, struct pollfd *fds, double now, double *due);
void rewiring_serve(struct rewiring *rewiring, const struct pollfd *fds, double now);
size_t rewiring_most_fds(int wires);

/* Hands over a wire's bundle, if that is complete. */
bool rewiring_take(struct rewiring *rewiring, int wire, struct bundle *bundle);

/* Why the latest attempt to dial failed; or empty. If no later one can do better, the status is not
 * RONDO_OK. */
struct obstacle {
  rondo_status status;
  char text[ERROR_TEXT_SIZE];
};
const struct obstacle *rewiring_obstacle(const struct rewiring *rewiring);

#endif
