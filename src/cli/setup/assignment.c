/* Invariant: no two machines get the same address or the same name, and neither is taken from a
 * machine that is only switched off. */
#include "assignment.h"

#include "entries.h"
#include "subnet.h"

#include <ctype.h>
#include <netinet/ether.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_MTU = 9000, LONGEST_LABEL = 56 };

static const json_t *stored(const struct setup_machine *m) {
  return json_object_get(m->facts, "stored");
}

/* ---- The range ---- */

/* Such as "node1 has a route to 10.0.0.0/8"; or NULL. */
static const char *find_clash(const struct cluster *c, struct subnet range) {
  for (const struct setup_machine *m = c->machines; m < c->end; m++) {
    size_t i;
    const json_t *route;
    struct subnet routed;
    json_array_foreach(json_object_get(m->facts, "routes"), i, route) {
      if (subnet_parse(json_string_value(route), &routed) && subnets_overlap(routed, range))
        return text_format("%s has a route to %s", m->name, subnet_text(routed));
    }
  }
  return NULL;
}

/* The private ranges, from places that routers, VPNs and Docker come to last; and then the one that
 * is set aside for tests of networks. */
static struct subnet find_free_range(struct cluster *c) {
  static const char *const spans[][2] = {{"10.199.0.0", "10.255.255.0"},
                                         {"172.31.199.0", "172.31.255.0"},
                                         {"192.168.199.0", "192.168.255.0"},
                                         {"198.19.0.0", "198.19.255.0"}};
  int prefix = MIN(24, 32 - log2_up(c->end - c->machines + 2));
  for (size_t i = 0; i < COUNT_OF(spans); i++) {
    struct subnet first, last;
    subnet_parse(spans[i][0], &first);
    subnet_parse(spans[i][1], &last);
    for (uint32_t base = first.base; base <= last.base; base += 256)
      if (!find_clash(c, subnet_around(base, prefix)))
        return subnet_around(base, prefix);
  }
  cluster_fail(
      c, "the machines' routes cover every range that rondo tries; give a range with --subnet\n");
}

static struct subnet choose_range(struct cluster *c, const char *option) {
  struct subnet range;
  if (option) {
    range = subnet_option(option);
    if (find_clash(c, range))
      cluster_fail(c, text_format("--subnet %s is not free: %s\n", option, find_clash(c, range)));
    return range;
  }
  for (const struct setup_machine *m = c->machines; m < c->end; m++) {
    if (!subnet_parse(inventory_text(stored(m), "subnet"), &range))
      continue;
    if (find_clash(c, range))
      printf("The machines keep their range, %s, although %s. --subnet moves it.\n\n",
             subnet_text(range), find_clash(c, range));
    return range;
  }
  return find_free_range(c);
}

/* ---- Addresses and names ---- */

static bool is_taken(const json_t *entries, const char *name, const char *address) {
  return entry_find(entries, "name", name) || entry_find(entries, "address", address);
}

/* Returns it, unless its address is outside the range, or it or its name is taken. */
static json_t *add_entry(json_t *entries, struct subnet range, const char *name,
                         const char *address) {
  struct subnet own;
  if (!subnet_parse(address, &own) || !subnet_contains(range, own) || !text_is_plain(name) ||
      is_taken(entries, name, address))
    return NULL;
  json_t *entry = json_pack("{s:s,s:s}", "name", name, "address", address);
  json_array_append_new(entries, entry);
  return entry;
}

/* The host's own name stays the LAN's. Machines out of the box are often namesakes. */
static const char *name_for(const struct setup_machine *m, const json_t *taken) {
  const char *kept = inventory_text(stored(m), "name");
  if (!strcmp(inventory_text(stored(m), "host"), login_name(m->login)) && text_is_plain(kept) &&
      !entry_find(taken, "name", kept))
    return kept;
  char *label = text_format("%.*s", LONGEST_LABEL, text_before(login_name(m->login), '.'));
  for (char *letter = label; *letter; letter++)
    *letter = isalnum((unsigned char)*letter) ? (char)tolower(*letter) : '-';
  const char *stem = isalnum(*label) ? label : "machine", *name = text_format("%s.rondo", stem);
  for (int n = 2; entry_find(taken, "name", name); n++)
    name = text_format("%s-%d.rondo", stem, n);
  return name;
}

/* Those that the machines' lists have, and that none of the machines here has claimed. */
static json_t *list_absent(const struct cluster *c, struct subnet range, const json_t *claimed) {
  json_t *absent = json_array();
  for (const struct setup_machine *m = c->machines; m < c->end; m++) {
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(stored(m), "machines"), i, entry) {
      const char *name = inventory_text(entry, "name"), *address = inventory_text(entry, "address");
      if (!is_taken(claimed, name, address))
        add_entry(absent, range, name, address);
    }
  }
  return absent;
}

/* A machine that has been installed afresh gets its old address back, by its name. */
static const char *address_for(struct cluster *c, struct subnet range, const char *name,
                               const json_t *claimed, const json_t *absent) {
  if (entry_find(absent, "name", name))
    return inventory_text(entry_find(absent, "name", name), "address");
  for (int i = 0; i < subnet_room(range); i++) {
    const char *address = subnet_address(range, i);
    if (!entry_find(claimed, "address", address) && !entry_find(absent, "address", address))
      return address;
  }
  cluster_fail(c, text_format("%s has no room for all the machines; give a larger --subnet\n",
                              subnet_text(range)));
}

static int by_address(const void *a, const void *b) {
  return strverscmp(inventory_text(*(json_t *const *)a, "address"),
                    inventory_text(*(json_t *const *)b, "address"));
}

static json_t *sorted_by_address(const json_t *entries) {
  size_t count = json_array_size(entries);
  json_t **items = lasting_alloc(count, sizeof(json_t *)), *sorted = json_array();
  for (size_t i = 0; i < count; i++)
    items[i] = json_array_get(entries, i);
  qsort(items, count, sizeof(json_t *), by_address);
  for (size_t i = 0; i < count; i++)
    json_array_append(sorted, items[i]);
  return sorted;
}

/* Returns the list of all. */
static json_t *assign_addresses(struct cluster *c, struct subnet range) {
  json_auto_t *claimed = json_array();
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    json_object_update(m->assignment, add_entry(claimed, range, name_for(m, claimed),
                                                inventory_text(stored(m), "address")));
  json_auto_t *absent = list_absent(c, range, claimed);
  for (struct setup_machine *m = c->machines; m < c->end; m++) {
    const char *name = name_for(m, claimed);
    if (!json_object_get(m->assignment, "address"))
      json_object_update(m->assignment, add_entry(claimed, range, name,
                                                  address_for(c, range, name, claimed, absent)));
  }
  size_t i;
  const json_t *entry;
  json_array_foreach(absent, i, entry) {
    add_entry(claimed, range, inventory_text(entry, "name"), inventory_text(entry, "address"));
  }
  return sorted_by_address(claimed);
}

/* ---- Hardware addresses ---- */

/* The text goes into a file that root loads. */
static void add_hardware(struct texts *list, const char *address) {
  if (address && !address[strspn(address, "0123456789abcdef:")] && ether_aton(address))
    texts_add_once(list, address);
}

/* A machine that is switched off keeps those that the others have stored for it. */
static struct texts hardware_of(const struct cluster *c, const char *name) {
  struct texts present = {0}, remembered = {0};
  for (const struct setup_machine *m = c->machines; m < c->end; m++) {
    size_t i;
    const json_t *item, *entry = entry_find(json_object_get(stored(m), "machines"), "name", name);
    json_array_foreach(json_object_get(entry, "hardware"), i, item) {
      add_hardware(&remembered, json_string_value(item));
    }
    if (strcmp(inventory_text(m->assignment, "name"), name) != 0)
      continue;
    json_array_foreach(json_object_get(m->assignment, "ports"), i, item) {
      add_hardware(&present, inventory_text(item, "hardware"));
    }
    return present;
  }
  return remembered;
}

/* ---- The MTU ---- */

/* All cables get the same, so that any of them can move. It is never lower than all have now. */
static int choose_mtu(struct cluster *c, int option) {
  int kept = 0, least_now = INT_MAX, most = INT_MAX;
  for (const struct setup_machine *m = c->machines; m < c->end; m++) {
    kept = kept ? kept : entry_number(stored(m), "mtu");
    size_t i;
    const json_t *port;
    json_array_foreach(json_object_get(m->facts, "ports"), i, port) {
      const char *name = inventory_text(port, "name");
      int largest = entry_number(port, "largest_mtu");
      if (!entry_port(m->assignment, name))
        continue;
      if (largest > 0 && option > largest)
        cluster_fail(c, text_format("--mtu %d is too much for %s's %s, which takes %d\n", option,
                                    m->name, name, largest));
      least_now = MIN(least_now, entry_number(port, "mtu"));
      most = MIN(most, largest > 0 ? largest : entry_number(port, "mtu"));
    }
  }
  if (option)
    return option;
  return MIN(most, kept >= SHORTEST_MTU ? kept : MAX(USUAL_MTU, least_now));
}

void assignments_complete(struct cluster *c, const char *subnet, int mtu) {
  struct subnet range = choose_range(c, subnet);
  json_auto_t *machines = assign_addresses(c, range);
  size_t i;
  json_t *entry;
  json_array_foreach(machines, i, entry) {
    struct texts hardware = hardware_of(c, inventory_text(entry, "name"));
    json_object_set_new(entry, "hardware", texts_json(&hardware));
  }
  mtu = choose_mtu(c, mtu);
  for (struct setup_machine *m = c->machines; m < c->end; m++)
    json_object_update_new(m->assignment,
                           json_pack("{s:i,s:s,s:i,s:s,s:O}", "version", ASSIGNMENT_VERSION,
                                     "subnet", subnet_text(range), "mtu", mtu, "host",
                                     login_name(m->login), "machines", machines));
}
