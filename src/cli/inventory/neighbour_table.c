/* IPv4 has no ping that every machine answers. But an empty datagram makes the kernel ask for its
 * address by ARP, which needs no root here and passes any IP firewall there. Owners number a
 * cable's ends close together, so the nearest addresses come first. Each that goes unanswered fills
 * a place in the table for 3 s, and the table has only 1,024. */
#include "neighbour_table.h"

#include "base/util.h"
#include "os/system.h"

enum { FIRST_REACH = 8, MOST_ASKED = 256, LONGEST_PREFIX = 31, DISCARD_PORT = 9 };

#define SECONDS_TO_ANSWER 0.08

/* A port's link-local address changes with its profile, and the old one lingers in the table. */
static bool is_superseded(const port_neighbour_list *all, const struct port_neighbour *old) {
  for (const struct port_neighbour *n = all->items; n < all->items + all->count; n++)
    if (n->port_index == old->port_index && n->hardware == old->hardware && n->age < old->age &&
        address_is_link_local(&n->address))
      return true;
  return false;
}

struct texts neighbour_table_read(const struct port_facts *port, enum ip_family family) {
  SCOPED_POOL(pool);
  port_neighbour_list all;
  struct texts found = {0};
  port_neighbours_list(&pool, &all);
  for (const struct port_neighbour *n = all.items; n < all.items + all.count; n++) {
    bool is_wanted = family == FAMILY_IPV6
                         ? address_is_link_local(&n->address) && !is_superseded(&all, n)
                         : address_is_in_subnet(&n->address, &port->ipv4, port->ipv4_prefix);
    if (is_wanted && n->port_index == port->index)
      texts_add_once(&found, text_format("%s", address_text(&n->address).text));
  }
  return found;
}

/* The addresses up to `reach` away on either side. The socket may not broadcast. */
static void ask_nearby(const struct port_facts *port, int reach) {
  int fd = socket_open_datagram(AF_INET);
  if (fd < 0)
    return;
  socket_bind_to_device(fd, &port->device);
  socket_set_option(fd, SOL_SOCKET, SO_DONTROUTE, 1);
  for (int offset = -reach; offset <= reach; offset++) {
    union address to = address_with_port(port->ipv4, DISCARD_PORT);
    to.v4.sin_addr.s_addr = htonl(ntohl(to.v4.sin_addr.s_addr) + offset);
    if (offset != 0 && address_is_in_subnet(&to, &port->ipv4, port->ipv4_prefix))
      sendto(fd, "", 0, 0, &to.any, address_length(&to));
  }
  descriptor_close(&fd);
}

static bool can_ask(const struct port_facts *port) {
  return port->ipv4.any.sa_family == AF_INET && port->ipv4_prefix <= LONGEST_PREFIX;
}

static void ask_on_all(const struct port_facts *const *ports, size_t count, int reach) {
  for (size_t i = 0; i < count; i++)
    ask_nearby(ports[i], reach);
  poll_for(NULL, 0, count > 0 ? SECONDS_TO_ANSWER : 0);
}

void neighbour_table_fill(const struct port_facts *const *ports, size_t count) {
  const struct port_facts **asked = lasting_alloc(count, sizeof(struct port_facts *));
  size_t able = 0, unanswered = 0;
  for (size_t i = 0; i < count; i++)
    if (can_ask(ports[i]))
      asked[able++] = ports[i];
  ask_on_all(asked, able, FIRST_REACH);
  for (size_t i = 0; i < able; i++)
    if (neighbour_table_read(asked[i], FAMILY_IPV4).count == 0)
      asked[unanswered++] = asked[i];
  ask_on_all(asked, unanswered, MOST_ASKED / 2 / (int)MAX(unanswered, 1));
}
