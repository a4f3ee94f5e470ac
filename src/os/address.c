#include "os/address.h"

#include "base/ascii.h"
#include "os/system.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

struct bare_host {
  char text[NI_MAXHOST];
};

static struct bare_host without_zone(const char *host) {
  struct bare_host name;
  snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(host, "%"), host);
  return name;
}

bool address_parse(const char *host, union address *address) {
  struct bare_host name = without_zone(host);
  *address = (union address){.v4.sin_family = AF_INET};
  if (inet_pton(AF_INET, name.text, &address->v4.sin_addr) == 1)
    return true;
  *address = (union address){.v6.sin6_family = AF_INET6};
  return inet_pton(AF_INET6, name.text, &address->v6.sin6_addr) == 1;
}

rondo_status address_resolve(const char *host, struct address_list *list) {
  struct addrinfo *found;
  errno = 0;
  int error = getaddrinfo(without_zone(host).text, NULL,
                          &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
  if (error)
    return FAIL(status_of_errno(), "cannot find the host '%s': %s", host,
                error == EAI_SYSTEM ? strerror(errno) : gai_strerror(error));
  *list = (struct address_list){0};
  for (const struct addrinfo *a = found; a && list->count < MOST_ADDRESSES; a = a->ai_next)
    memcpy(&list->items[list->count++], a->ai_addr, a->ai_addrlen);
  freeaddrinfo(found);
  return RONDO_OK;
}

bool address_is_loopback(const char *host) {
  union address address;
  return same_word(host, "localhost") ||
         (address_parse(host, &address) && address_leads_to_loopback(&address));
}

bool address_leads_to_loopback(const union address *address) {
  if (address->any.sa_family == AF_INET)
    return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool address_is_link_local(const union address *address) {
  return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

bool address_equals(const union address *a, const union address *b) {
  if (a->any.sa_family != b->any.sa_family)
    return false;
  if (a->any.sa_family == AF_INET)
    return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
  return a->any.sa_family == AF_INET6 && IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

static const uint8_t *bytes_of(const union address *a) {
  return a->any.sa_family == AF_INET ? (const uint8_t *)&a->v4.sin_addr : a->v6.sin6_addr.s6_addr;
}

bool address_is_in_subnet(const union address *address, const union address *member, int prefix) {
  const uint8_t *a = bytes_of(address), *b = bytes_of(member);
  int whole = prefix / 8, rest = prefix % 8;
  return address->any.sa_family == member->any.sa_family && !memcmp(a, b, whole) &&
         (rest == 0 || (a[whole] ^ b[whole]) >> (8 - rest) == 0);
}

/* Connecting a datagram socket sends nothing. */
bool address_source_for(const union address *to, union address *source) {
  union address target = address_with_port(*to, 1), found = {0};
  int fd = socket(to->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  bool has_route = fd >= 0 && connect(fd, &target.any, address_length(&target)) == 0 &&
                   getsockname(fd, &found.any, &(socklen_t){sizeof found}) == 0;
  descriptor_close(&fd);
  if (has_route)
    *source = address_with_port(found, 0);
  return has_route;
}

socklen_t address_length(const union address *address) {
  return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

/* Both families keep the port in the same place. */
int address_port(const union address *address) { return ntohs(address->v4.sin_port); }

union address address_with_port(union address address, int port) {
  address.v4.sin_port = htons((uint16_t)port);
  return address;
}

struct address_text address_text(const union address *address) {
  struct address_text text = {"?"};
  if (address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
    inet_ntop(AF_INET, &address->v6.sin6_addr.s6_addr[12], text.text, sizeof text.text);
  else
    getnameinfo(&address->any, address_length(address), text.text, sizeof text.text, NULL, 0,
                NI_NUMERICHOST);
  return text;
}
