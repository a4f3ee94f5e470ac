#include "join/settings/interfaces.h"

#include "os/ports.h"

rondo_status interfaces_list(struct interfaces *own) {
  SCOPED_POOL(pool);
  *own = (struct interfaces){.stack = network_stack_id()};
  if (!*own->stack.text && status_of_errno() != RONDO_INVALID) /* else a sandbox hides it */
    return FAIL(status_of_errno(), "cannot list the network interfaces: %m");
  own_address_list all;
  TRY(own_addresses_list(&pool, &all));
  for (const struct own_address *a = all.items; a < all.items + all.count; a++)
    if (own->count < MOST_INTERFACES && a->has_carrier && !address_leads_to_loopback(&a->address) &&
        !address_is_link_local(&a->address))
      own->items[own->count++] = (struct interface){a->address, a->prefix};
  return RONDO_OK;
}

static bool has(const struct interfaces *machine, const union address *address) {
  for (int i = 0; i < machine->count; i++)
    if (address_equals(&machine->items[i].address, address))
      return true;
  return false;
}

static int count_machines_in(const struct interfaces *all, int count,
                             const struct interface *subnet) {
  int found = 0;
  for (const struct interfaces *machine = all; machine < all + count; machine++) {
    bool is_in = false;
    for (int i = 0; i < machine->count; i++)
      is_in |= address_is_in_subnet(&machine->items[i].address, &subnet->address, subnet->prefix);
    found += is_in;
  }
  return found;
}

bool interfaces_are_same(const struct interfaces *a, const struct interfaces *b) {
  return *a->stack.text && !strcmp(a->stack.text, b->stack.text);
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
      if (a->address.any.sa_family != b->address.any.sa_family || has(far, &a->address) ||
          has(near, &b->address))
        continue;
      bool share_subnet = address_is_in_subnet(&b->address, &a->address, a->prefix);
      int machines = share_subnet ? count_machines_in(all, count, a) : count + 1;
      if (machines < fewest) {
        fewest = machines;
        pair[0] = address_text(&a->address);
        pair[1] = address_text(&b->address);
      }
    }
  return fewest < INT_MAX;
}
