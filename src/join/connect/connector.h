/* Makes all of a rank's links, without ever blocking: it listens, answers, dials, and takes each
 * connection through its attempt. Its clients decide which links are wanted, and when to try again.
 * They are connect_all.c for start-up and the doctor, node/reconnect.c for lost cables, and
 * node/link_request.c for groups.
 *
 * It has no lock. Its driver may let other threads call it while the driver polls. */
#ifndef RONDO_JOIN_CONNECT_CONNECTOR_H
#define RONDO_JOIN_CONNECT_CONNECTOR_H

#include "base/pool.h"
#include "join/connect/attempt.h"

struct connector_client {
  void *context;
  /* Whether to reply to a dialler who has proved nothing yet. NULL for never. */
  bool (*expects)(void *context, const struct hello *hello);
  /* Whether it wants a connection on which a neighbour has agreed. It then owns the attempt. */
  bool (*take)(void *context, struct attempt *attempt);
  /* An attempt that it owns has ended, and is gone after this call. */
  void (*ended)(void *context, struct attempt *attempt);
  /* Likewise one that nobody owns. It may be NULL. */
  void (*notice)(void *context, const struct attempt *attempt);
};

struct listener {
  int fd; /* or -1 */
  int tcp_port;
  struct tcp_place place;
  const struct pollfd *polled; /* or NULL */
};

struct connector {
  struct connector_client cables, groups;
  unsigned upgraded_channels; /* a bit for each; the others stay TCP */
  struct cable_end *ends;     /* by port; the clients resolve and locate them */
  int accept_error;           /* the last that has made it stop listening, or 0 */

  struct pool pool;
  struct connect_plan plan;
  struct own_identity self;
  bool is_of_running_job;
  double yields_until;
  struct listener *listeners; /* see connector.c */
  struct listen_info info;
  struct attempt *attempts;
  int attempts_in_use; /* none beyond them is */
};

/* What the plan points to must outlast it. */
rondo_status connector_open(const struct connect_plan *plan, bool is_of_running_job,
                            struct connector **connector);
void connector_close(struct connector *connector); /* accepts NULL */

/* Makes sure that a located end has a listener: on the rank's own TCP port, or else on any. Returns
 * that port, or -1 and errno. */
int connector_listen(struct connector *connector, int port);
int connector_listen_anywhere(struct connector *connector, int port);

/* Sets the last error from the errno of connector_listen. `holder` is what came of asking for the
 * TCP port, or ATTEMPT_PENDING. Returns RONDO_TIMEOUT if it is worth trying again. */
rondo_status listen_error_explain(const struct connector *connector, int port,
                                  enum attempt_result holder);

/* If the job's ranks look each other up, lets them find this one. Returns false and errno if not.
 */
bool connector_publish(struct connector *connector);

/* The first undoes publishing. The second also undoes listening, and drops what nobody owns. */
void connector_withdraw(struct connector *connector);
void connector_stop_listening(struct connector *connector);

/* Dials from a located end. The client owns the attempt, which never ends before this returns. */
struct attempt *connector_dial(struct connector *connector, const struct dial *dial);

/* A port may have one dial for its cable under way, and a few for groups. */
bool connector_may_dial_for_group(const struct connector *connector, int port);

/* Fills in entries for poll, returns how many, and may shorten the sleep. The second function reads
 * those same entries afterwards, and calls the clients. */
int connector_watch(struct connector *connector, struct pollfd *fds, double *seconds);
void connector_serve(struct connector *connector);
size_t connector_most_fds(int ports);

/* ---- For attempts ---- */

static inline const struct connector_client *connector_client(const struct connector *connector,
                                                              enum channel channel) {
  return channel == CHANNEL_GROUP ? &connector->groups : &connector->cables;
}

bool connector_screen(struct connector *connector, const struct hello *hello);

#endif
