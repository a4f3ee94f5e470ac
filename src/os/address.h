/* IPv4 and IPv6 addresses. */
#ifndef RONDO_OS_ADDRESS_H
#define RONDO_OS_ADDRESS_H

#include "base/error.h"

#include <netinet/in.h>
#include <stdbool.h>

enum { MOST_ADDRESSES = 4 };

union address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
};

/* What one host name stands for. */
struct address_list {
  int count;
  union address items[MOST_ADDRESSES];
};

/* Both leave out a zone, as in "fe80::1%eth1": it may name another machine's device. Parsing looks
 * no name up. */
bool address_parse(const char *host, union address *address);
rondo_status address_resolve(const char *host, struct address_list *list);

/* Whether text is "localhost" or a loopback address. Looks no name up. */
bool address_is_loopback(const char *host);

bool address_leads_to_loopback(const union address *address);
bool address_is_link_local(const union address *address); /* in IPv6, where that needs a zone */

/* Ports and zones do not count. */
bool address_equals(const union address *a, const union address *b);
bool address_is_in_subnet(const union address *address, const union address *member, int prefix);

/* The address of ours that the kernel would send from, if it has a route. */
bool address_source_for(const union address *to, union address *source);

socklen_t address_length(const union address *address);
int address_port(const union address *address);
union address address_with_port(union address address, int port);

struct address_text {
  char text[64];
};
struct address_text address_text(const union address *address);

#endif
