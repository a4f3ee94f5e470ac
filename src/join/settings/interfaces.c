#include "join/settings/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* A sandbox may hide what we ask for, and that is no failure. */
static rondo_status shortage(void) {
  return status_of_errno() == RONDO_INVALID
             ? RONDO_OK
             : FAIL(status_of_errno(), "cannot list the network interfaces: %m");
}

static rondo_status name_stack(struct interfaces *own) {
  char boot[40];
  struct stat network;
  FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
  if (!file)
    return shortage();
  if (fgets(boot, sizeof boot, file) && stat("/proc/self/ns/net", &network) == 0)
    snprintf(own->stack, sizeof own->stack, "%s%ju", boot, (uintmax_t)network.st_ino);
  fclose(file);
  return RONDO_OK;
}

static void add(struct interfaces *own, const union address *address, const union address *mask) {
  bool ipv6 = address->any.sa_family == AF_INET6;
  if (address_is_loopback(address_text(address).text) ||
      (ipv6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr)))
    return;
  size_t length = ipv6 ? sizeof address->v6.sin6_addr : sizeof address->v4.sin_addr;
  const uint8_t *ones = ipv6 ? mask->v6.sin6_addr.s6_addr : (const uint8_t *)&mask->v4.sin_addr;
  struct interface *item = &own->items[own->count++];
  item->ipv6 = ipv6;
  memcpy(item->bytes, ipv6 ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr, length);
  for (size_t i = 0; i < length; i++)
    item->prefix += __builtin_popcount(ones[i]);
}

rondo_status interfaces_list(struct interfaces *own) {
  memset(own, 0, sizeof *own);
  TRY(name_stack(own));
  struct ifaddrs *list;
  if (getifaddrs(&list) != 0)
    return shortage();
  for (int ipv6 = 0; ipv6 < 2; ipv6++)
    for (const struct ifaddrs *i = list; i && own->count < MOST_INTERFACES; i = i->ifa_next)
      if (i->ifa_addr && i->ifa_netmask && (i->ifa_flags & IFF_RUNNING) &&
          i->ifa_addr->sa_family == (ipv6 ? AF_INET6 : AF_INET))
        add(own, (const union address *)i->ifa_addr, (const union address *)i->ifa_netmask);
  freeifaddrs(list);
  return RONDO_OK;
}

static bool agree(const struct interface *a, const struct interface *b, int bits) {
  int whole = bits / 8, rest = bits % 8;
  return a->ipv6 == b->ipv6 && !memcmp(a->bytes, b->bytes, whole) &&
         (rest == 0 || (a->bytes[whole] ^ b->bytes[whole]) >> (8 - rest) == 0);
}

static bool has(const struct interfaces *machine, const struct interface *address, int bits) {
  for (int i = 0; i < machine->count; i++)
    if (agree(&machine->items[i], address, bits))
      return true;
  return false;
}

static int sharers(const struct interfaces *all, int count, const struct interface *subnet) {
  int found = 0;
  for (int i = 0; i < count; i++)
    found += has(&all[i], subnet, subnet->prefix);
  return found;
}

static struct address_text text_of(const struct interface *address) {
  struct address_text text;
  inet_ntop(address->ipv6 ? AF_INET6 : AF_INET, address->bytes, text.text, sizeof text.text);
  return text;
}

bool interfaces_are_same(const struct interfaces *a, const struct interfaces *b) {
  return *a->stack && !strcmp(a->stack, b->stack);
}

bool interfaces_pair(const struct interfaces *all, int count, const int ends[2],
                     struct address_text pair[2]) {
  const struct interfaces *near = &all[ends[0]], *far = &all[ends[1]];
  if (interfaces_are_same(near, far)) {
    pair[0] = pair[1] = (struct address_text){"127.0.0.1"};
    return true;
  }
  int fewest = INT_MAX;
  for (const struct interface *a = near->items; a < near->items + near->count; a++)
    for (const struct interface *b = far->items; b < far->items + far->count; b++) {
      /* An address that both have, such as a container bridge's, leads to neither. */
      if (a->ipv6 != b->ipv6 || has(far, a, 8 * sizeof a->bytes) ||
          has(near, b, 8 * sizeof b->bytes))
        continue;
      int crowd = agree(a, b, a->prefix) ? sharers(all, count, a) : count + 1;
      if (crowd < fewest) {
        fewest = crowd;
        pair[0] = text_of(a);
        pair[1] = text_of(b);
      }
    }
  return fewest < INT_MAX;
}
