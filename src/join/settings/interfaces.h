/* A machine's addresses, and the pair by which two machines most likely reach each other over
 * their own cable. */
#ifndef RONDO_JOIN_SETTINGS_INTERFACES_H
#define RONDO_JOIN_SETTINGS_INTERFACES_H

#include "os/address.h"
#include "os/system.h"

enum { MOST_INTERFACES = 32 };

struct interface {
  union address address;
  int prefix; /* the bits that name its subnet */
};

/* Ranks send this to each other as it is. */
struct interfaces {
  struct system_id stack; /* network_stack_id() */
  int count;
  struct interface items[MOST_INTERFACES]; /* IPv4 first; none is loopback or link-local IPv6 */
};

/* Finds none if the system will not say. */
rondo_status interfaces_list(struct interfaces *own);

bool interfaces_are_same(const struct interfaces *a, const struct interfaces *b);

/* Chooses an address of each of two among `count` machines, in the subnet that the fewest others
 * share; failing that, any two. Returns whether there are any. */
bool interfaces_pair(const struct interfaces *all, int count, const int ends[2],
                     struct address_text pair[2]);

#endif
