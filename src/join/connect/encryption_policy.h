/* Which connections a rank wants encrypted. join/README.md gives the rule and its limits. */
#ifndef RONDO_JOIN_CONNECT_ENCRYPTION_POLICY_H
#define RONDO_JOIN_CONNECT_ENCRYPTION_POLICY_H

#include "base/error.h"

#include <rondo/topology.h>

#include <stdbool.h>

enum encryption_scope { ENCRYPT_SHARED, ENCRYPT_ALL, ENCRYPT_NONE };

struct encryption_policy {
  enum encryption_scope scope;
  const rondo_topology *topology;
  int rank;
  const char **earlier_reasons; /* by cable, each NULL until it is encrypted; or NULL */
  bool key_is_public;           /* the job has no secret, so nothing is authenticated */
};

/* Reads a value of RONDO_ENCRYPT, or NULL for the default. */
rondo_status encryption_scope_parse(const char *text, enum encryption_scope *scope);
const char *encryption_scope_name(enum encryption_scope scope);

/* Why this end wants a cable's connected socket encrypted; or NULL if it does not. */
const char *encryption_reason(const struct encryption_policy *policy, int cable, int fd);

/* The signs of a shared network may fade, so a cable that was encrypted once stays so. */
void encryption_note_use(const struct encryption_policy *policy, int cable, const char *reason);

/* The part of that which rests on the port alone, in a job of this many machines. */
struct port_facts;
const char *encryption_doubt_about_port(const struct port_facts *port, int machines);

#endif
