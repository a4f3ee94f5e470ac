/* One way to one machine's agent: a child process here, or ssh to somewhere else. */
#ifndef RONDO_CLI_LOGIN_LOGIN_H
#define RONDO_CLI_LOGIN_LOGIN_H

#include "cli/channel/frames.h"
#include "cli/inventory/inventory.h"
#include "cli/text.h"

struct login {
  /* The way there. */
  const char *address;     /* as `via` or this machine would write it; NULL for this machine */
  const struct login *via; /* the machine that passes the connection on; or NULL */
  const char *host;        /* what ssh is given, whose settings apply: the address, or a name */
  const char *known_as;    /* its entry in known_hosts, if not that of `host`; or NULL */
  const char *socket;      /* by which later logins go through this one */
  bool is_direct;          /* it takes no proxy or source address from the settings */
  bool borrows_socket;     /* of a connection that the user has made, and that is not ours to end */
  bool may_prompt, is_last_resort;
  bool is_spare;  /* another attempt counts for this way, so a failure is not reported */
  bool is_guess;  /* `host` may be another machine's name */
  bool tests_key; /* so may `known_as`, and then another key is no alarm */
  bool is_held;   /* it stops before the agent, if it leads to the set's destination */

  const char *resumes;  /* the name of an agent that may still run there; or NULL */
  bool has_found_agent; /* that one, and so starts no other */

  pid_t pid, relay; /* of the child, and of what passes it our bytes; each 0 once it has ended */
  struct agent_channel channel;
  int errors;             /* the child's standard error, or -1 */
  struct byte_queue said; /* the last of that */
  bool is_greeted;
  const char *stated_name; /* the machine's, which it gives even without rondo; or NULL */
  const char *other_build; /* from a greeting that is not ours; or NULL */
  json_t *inventory;       /* NULL until the agent has answered */
  const char *name;        /* from that, but lasting */
  bool has_answered;       /* since it was last asked for one */

  struct login *next;
};

void login_start(struct login *l);

/* Ends the connection with no goodbye, so that an agent behind it waits for another. */
void login_cut(struct login *l);

/* Makes `l` go on over the connection of a later login to the same machine, and with that one's
 * agent if it has started one. `later` is left with the old connection, which ends by itself. */
void login_take_over(struct login *l, struct login *later);

/* Lets a login that is over start again. */
void login_reset(struct login *l);

/* As for a channel. */
enum { LOGIN_FDS = CHANNEL_FDS + 1 };
void login_watch(struct login *l, struct pollfd *fds);
void login_serve(struct login *l, const struct pollfd *fds, bool has_room);

/* Takes a frame about a process. It keeps the greeting and the inventories for itself. */
bool login_take(struct login *l, struct agent_frame *frame);

/* Whether nothing more will come on this connection. */
static inline bool login_is_over(const struct login *l) {
  return l->channel.connection.in < 0 && l->errors < 0;
}

static inline const char *login_name(const struct login *l) { return l->name ? l->name : ""; }

/* By which a later login finds it. */
static inline const char *login_agent_name(const struct login *l) {
  return inventory_text(l->inventory, "agent");
}

/* Such as "node0 -> node3 -> fe80::1%p0", where `here` is the first name. */
const char *login_path(const struct login *l, const char *here);

#endif
