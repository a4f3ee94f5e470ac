#include "node/reconnect.h"

#include <stdlib.h>

/* The longest pauses between attempts to dial. A cable may be out for weeks, but somebody is
 * waiting for a newcomer. */
#define NEWCOMERS_PAUSE 0.02
#define MEMBERS_PAUSE 1.0
#define ATTEMPTS_A_TIMEOUT 8

rondo_status reconnect_start(struct reconnect *reconnect, const struct job *job) {
  int ports = job->wiring.wire_count;
  *reconnect = (struct reconnect){.kept = calloc(ports + 1, sizeof *reconnect->kept)};
  if (!reconnect->kept)
    return FAIL_NO_MEMORY();
  for (; reconnect->ports < ports; reconnect->ports++)
    reconnect->kept[reconnect->ports] = NO_BUNDLE;
  TRY(cabling_server_open(&job->cabling_server, job->topology, &reconnect->cabling_server));
  return rewiring_open(&job->wiring, &reconnect->rewiring);
}

void reconnect_stop(struct reconnect *reconnect) {
  for (int port = 0; port < reconnect->ports; port++)
    reconnect_drop(reconnect, port);
  rewiring_close(reconnect->rewiring);
  cabling_server_close(reconnect->cabling_server);
  free(reconnect->kept);
  *reconnect = (struct reconnect){0};
}

static bool may_lack_a_rank(const struct control *control) {
  const struct membership *m = &control->membership;
  return control->admission.is_open && !m->excluded &&
         (m->newcomer || m->members.size < control->mesh.topology->nodes);
}

int reconnect_watch(struct reconnect *reconnect, const struct control *control, struct pollfd *fds,
                    double now, double *due) {
  if (!reconnect->rewiring)
    return 0;
  double members_pause = MIN(MEMBERS_PAUSE, control->liveness.timeout / ATTEMPTS_A_TIMEOUT);
  rewiring_set_pause(reconnect->rewiring,
                     control->membership.newcomer ? NEWCOMERS_PAUSE : members_pause);
  for (int port = 0; port < reconnect->ports; port++)
    rewiring_set_errand(reconnect->rewiring, port, admission_errand(&control->admission, port));
  reconnect->rewiring_fds = rewiring_watch(reconnect->rewiring, fds, now, due);
  if (reconnect->cabling_server)
    reconnect->cabling_server_fds =
        cabling_server_watch(reconnect->cabling_server, may_lack_a_rank(control),
                             fds + reconnect->rewiring_fds, now, due);
  return reconnect->rewiring_fds + reconnect->cabling_server_fds;
}

void reconnect_serve(struct reconnect *reconnect, const struct pollfd *fds, double now) {
  if (reconnect->rewiring_fds > 0)
    rewiring_serve(reconnect->rewiring, fds, now);
  if (reconnect->cabling_server_fds > 0)
    cabling_server_serve(reconnect->cabling_server, fds + reconnect->rewiring_fds);
}

struct bundle *reconnect_bring(struct reconnect *reconnect, struct control *control, int port,
                               double now) {
  if (reconnect->rewiring_fds == 0 || admission_errand(&control->admission, port) == ERRAND_NONE)
    return NULL;
  struct bundle *bundle = &reconnect->kept[port];
  if (!rewiring_take(reconnect->rewiring, port, bundle))
    return NULL;
  admission_connect(&control->admission, port, bundle->incarnation, now);
  return bundle;
}

void reconnect_drop(struct reconnect *reconnect, int port) {
  if (port < reconnect->ports)
    bundle_close(&reconnect->kept[port]);
}

struct bundle reconnect_hand_over(struct reconnect *reconnect, int port, uint64_t incarnation) {
  struct bundle bundle = reconnect->kept[port];
  if (bundle.incarnation != incarnation)
    return NO_BUNDLE;
  reconnect->kept[port] = NO_BUNDLE;
  return bundle;
}
