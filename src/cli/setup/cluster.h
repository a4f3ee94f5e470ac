/* The machines that `rondo setup` has logged in to, and its requests to them. A request is a JSON
 * object for `rondo setup-agent`, and so is its answer. An answer with a "problem" is a refusal. */
#ifndef RONDO_CLI_SETUP_CLUSTER_H
#define RONDO_CLI_SETUP_CLUSTER_H

#include "cli/login/login_set.h"

struct setup_machine {
  struct login *login;
  const char *name;     /* for messages; unlike its host name, no other machine has it */
  const char *password; /* for sudo; or NULL */
  json_t *facts;        /* see facts.h */
  json_t *assignment;   /* see assignment.h */
  struct texts live_ports, doubtful_ports, other_ports; /* see cable_ports.h */
  bool changes;

  /* Its latest request. */
  int slot;
  bool is_asked;
  struct byte_queue output;
  json_t *answer; /* or NULL, until it comes */
};

struct cluster {
  struct login_set logins;
  struct setup_machine *machines, *end; /* in the order of their host names */
  struct setup_machine *here;
  const char *aftermath; /* what to say if the command ends now; or NULL */
  void (*on_signal)(struct cluster *c, const char *lines); /* if not cluster_fail; it exits too */
  int patience; /* the seconds after which a machine takes a change back by itself */
};

/* Logs in, or exits. `c` starts zeroed, and `hosts` is the value of --hosts. */
void cluster_open(struct cluster *c, int machines, const char *hosts);

/* Sends a request, and frees it. Any earlier one is forgotten. */
void cluster_ask(struct setup_machine *m, json_t *request);
void cluster_forget(struct setup_machine *m);

/* Waits a little for answers. Returns whether any is still to come. */
bool cluster_listen(struct cluster *c);

/* Waits for all. A machine that takes longer gets a "problem" that says so, and "is_silent". */
void cluster_await(struct cluster *c, double seconds);

/* Of its answer; or NULL. */
const char *cluster_problem(const struct setup_machine *m);

/* A line for each machine whose answer has one; or "". */
const char *cluster_problems(const struct cluster *c);

/* Prints whole lines after "rondo setup: ", and exits. */
__attribute__((noreturn)) void cluster_fail(struct cluster *c, const char *lines);

#endif
