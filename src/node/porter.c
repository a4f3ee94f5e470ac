#include "node/porter.h"

#include <stdlib.h>

/* The longest pauses between attempts to dial. A cable may be out for weeks, but somebody is
 * waiting for a newcomer. */
#define NEWCOMERS_PAUSE 0.02
#define MEMBERS_PAUSE 1.0
#define ATTEMPTS_A_TIMEOUT 8

rondo_status porter_start(struct porter *porter, const struct job *job) {
  int ports = job->wiring.wire_count;
  *porter = (struct porter){.kept = calloc(ports + 1, sizeof *porter->kept)};
  if (!porter->kept)
    return FAIL_NO_MEMORY();
  for (; porter->ports < ports; porter->ports++)
    porter->kept[porter->ports] = NO_BUNDLE;
  TRY(herald_open(&job->herald, job->topology, &porter->herald));
  return rewiring_open(&job->wiring, &porter->rewiring);
}

void porter_stop(struct porter *porter) {
  for (int port = 0; port < porter->ports; port++)
    porter_drop(porter, port);
  rewiring_close(porter->rewiring);
  herald_close(porter->herald);
  free(porter->kept);
  *porter = (struct porter){0};
}

static bool may_lack_a_rank(const struct control *control) {
  const struct membership *m = &control->membership;
  return control->admission.is_open && !m->excluded &&
         (m->newcomer || m->roll.size < control->mesh.topology->nodes);
}

int porter_watch(struct porter *porter, const struct control *control, struct pollfd *fds,
                 double now, double *due) {
  if (!porter->rewiring)
    return 0;
  double members_pause = MIN(MEMBERS_PAUSE, control->liveness.timeout / ATTEMPTS_A_TIMEOUT);
  rewiring_set_pause(porter->rewiring,
                     control->membership.newcomer ? NEWCOMERS_PAUSE : members_pause);
  for (int port = 0; port < porter->ports; port++)
    rewiring_set_errand(porter->rewiring, port, admission_errand(&control->admission, port));
  porter->rewiring_fds = rewiring_watch(porter->rewiring, fds, now, due);
  if (porter->herald)
    porter->herald_fds = herald_watch(porter->herald, may_lack_a_rank(control),
                                      fds + porter->rewiring_fds, now, due);
  return porter->rewiring_fds + porter->herald_fds;
}

void porter_serve(struct porter *porter, const struct pollfd *fds, double now) {
  if (porter->rewiring_fds > 0)
    rewiring_serve(porter->rewiring, fds, now);
  if (porter->herald_fds > 0)
    herald_serve(porter->herald, fds + porter->rewiring_fds);
}

struct bundle *porter_bring(struct porter *porter, struct control *control, int port, double now) {
  if (porter->rewiring_fds == 0 || admission_errand(&control->admission, port) == ERRAND_NONE)
    return NULL;
  struct bundle *bundle = &porter->kept[port];
  if (!rewiring_take(porter->rewiring, port, bundle))
    return NULL;
  admission_connect(&control->admission, port, bundle->incarnation, now);
  return bundle;
}

void porter_drop(struct porter *porter, int port) {
  if (port < porter->ports)
    bundle_close(&porter->kept[port]);
}

struct bundle porter_hand_over(struct porter *porter, int port, uint64_t incarnation) {
  struct bundle bundle = porter->kept[port];
  if (bundle.incarnation != incarnation)
    return NO_BUNDLE;
  porter->kept[port] = NO_BUNDLE;
  return bundle;
}
