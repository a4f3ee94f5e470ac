#include "protocol/discovery/phrases.h"

#include "base/text_file.h"
#include "base/util.h"

#include <string.h>

enum { MOST_NAMED = 12 };

static const char *separator(int index, int count) {
  if (index == 0)
    return "";
  return index == count - 1 ? " and " : ", ";
}

struct phrase describe_port(const struct machine_map *map, struct port_ref ref) {
  struct phrase w = {""};
  APPEND(w.text, "%s's %s", map->machines[ref.machine]->host, machine_map_port(map, ref)->name);
  return w;
}

struct phrase describe_machines(const struct machine_map *map) {
  struct phrase w = {""};
  for (int i = 0; i < MIN(map->machine_count, MOST_NAMED); i++) {
    APPEND(w.text, "%s%s", separator(i, map->machine_count), map->machines[i]->host);
    if (map->machines[i]->rank_count > 1)
      APPEND(w.text, " (%d ranks)", map->machines[i]->rank_count);
  }
  if (map->machine_count > MOST_NAMED)
    APPEND(w.text, " and %d more", map->machine_count - MOST_NAMED);
  return w;
}

struct phrase describe_shared_links(const struct machine_map *map, const link_list *links) {
  int count = 0, index = 0;
  for (size_t i = 0; i < links->count; i++)
    count += links->items[i].is_shared;
  struct phrase w = {""};
  if (count == 0)
    return w;
  APPEND(w.text, "cables do not join all the machines, so data also crosses a shared network: ");
  for (const struct machine_link *l = links->items; l < links->items + links->count; l++)
    if (l->is_shared && index < MOST_NAMED / 2)
      APPEND(w.text, "%s%s to %s", separator(index++, count), describe_port(map, l->ends[0]).text,
             describe_port(map, l->ends[1]).text);
  if (index < count)
    APPEND(w.text, " and %d more links", count - index);
  return w;
}

static rondo_port_use describe_segment(const struct machine_map *map,
                                       const struct network_segment *s, struct port_ref ref,
                                       struct phrase *w) {
  if (s->is_shared && s->machine_count > 1) {
    APPEND(w->text, "is on a network that %d of the machines share", s->machine_count);
    return RONDO_PORT_SHARED;
  }
  const char *joint = "leads to ";
  for (const struct port_ref *p = s->ports; p < s->ports + s->port_count; p++)
    if (p->machine != ref.machine || (s->machine_count == 1 && p->port != ref.port)) {
      APPEND(w->text, "%s%s", joint, describe_port(map, *p).text);
      joint = " and ";
    }
  return s->machine_count == 1 ? RONDO_PORT_LOOPED : RONDO_PORT_CABLED;
}

static const char *describe_silence(const struct port_record *port) {
  if (port->segment != 0)
    return "hears a machine that does not answer it; see the firewalls at both ends";
  if (port->ignored & IGNORED_OTHER_JOB)
    return "hears only machines with another secret or RONDO_JOB";
  if (port->ignored & IGNORED_FINAL)
    return "hears machines that had all their ranks without this one";
  return "has a carrier, but nobody answers there";
}

rondo_port_use describe_use(const struct machine_map *map, struct port_ref ref,
                            struct phrase *finding) {
  static const struct {
    rondo_port_use use;
    const char *text;
  } states[] = {
      [PORT_OFF] = {RONDO_PORT_OFF, "is switched off"},
      [PORT_NO_CARRIER] = {RONDO_PORT_UNPLUGGED, "has no carrier"},
      [PORT_NO_IPV6] = {RONDO_PORT_NO_IPV6, "has IPv6 switched off"},
      [PORT_NO_ADDRESS] = {RONDO_PORT_NO_IPV6, "has no IPv6 link-local address"},
      [PORT_DUPLICATE] = {RONDO_PORT_NO_IPV6, "has the same link-local address as its other end"},
      [PORT_TENTATIVE] = {RONDO_PORT_NO_IPV6, "has a link-local address that is still tentative"},
  };
  const struct port_record *port = machine_map_port(map, ref);
  const struct network_segment *segment = machine_map_segment(map, ref);
  *finding = (struct phrase){""};
  if (segment)
    return describe_segment(map, segment, ref, finding);
  if (port->state == PORT_READY) {
    APPEND(finding->text, "%s", describe_silence(port));
    return RONDO_PORT_SILENT;
  }
  APPEND(finding->text, "%s", states[port->state].text);
  return states[port->state].use;
}

static bool has_rank(const struct machine_map *map, int rank) {
  for (int machine = 0; machine < map->machine_count; machine++)
    for (int local = 0; local < map->machines[machine]->rank_count; local++)
      if (map->machines[machine]->ranks[local] == rank)
        return true;
  return false;
}

/* Ranks that discovery is to number can only be counted. */
static void describe_absent_ranks(const struct machine_map *map, int size, struct phrase *w) {
  int count = size - map->rank_count;
  if (has_rank(map, UNNUMBERED)) {
    APPEND(w->text, "%d %s", count, count == 1 ? "rank" : "ranks");
  } else {
    APPEND(w->text, "%s ", count == 1 ? "rank" : "ranks");
    for (int rank = 0, named = 0; named < MIN(count, MOST_NAMED); rank++)
      if (!has_rank(map, rank))
        APPEND(w->text, "%s%d", separator(named++, count), rank);
    if (count > MOST_NAMED)
      APPEND(w->text, " and %d more", count - MOST_NAMED);
  }
  APPEND(w->text, "%s",
         count == 1 ? " has not come" : " have not come, or are behind one that has not");
}

/* A port with a carrier is the likelier way to a missing machine, so those come first. */
struct phrase describe_shortfall(const struct machine_map *map) {
  static const rondo_port_use unused[] = {RONDO_PORT_NO_IPV6, RONDO_PORT_SILENT, RONDO_PORT_OFF,
                                          RONDO_PORT_UNPLUGGED};
  struct phrase w = {""}, finding;
  int size = (int)map->machines[map->own]->job_size;
  describe_absent_ranks(map, size, &w);
  APPEND(w.text, ". Discovery found %d of %d ranks, on %s", map->rank_count, size,
         describe_machines(map).text);
  const char *joint = ". If all have started, see these ports: ";
  for (size_t i = 0; i < COUNT_OF(unused); i++)
    for (struct port_ref p = {0}; p.machine < map->machine_count; p.machine++)
      for (p.port = 0; p.port < map->machines[p.machine]->port_count; p.port++)
        if (describe_use(map, p, &finding) == unused[i]) {
          APPEND(w.text, "%s%s %s", joint, describe_port(map, p).text, finding.text);
          joint = "; ";
        }
  return w;
}
