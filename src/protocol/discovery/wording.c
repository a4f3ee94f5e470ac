#include "protocol/discovery/wording.h"

#include "base/util.h"

#include <stdarg.h>
#include <string.h>

enum { MOST_NAMED = 12 };

void wording_add(struct wording *w, const char *format, ...) {
  size_t length = strlen(w->text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(w->text + length, sizeof w->text - length, format, arguments);
  va_end(arguments);
}

static const char *separator(int index, int count) {
  if (index == 0)
    return "";
  return index == count - 1 ? " and " : ", ";
}

struct wording wording_of_port(const struct roster *r, struct port_ref ref) {
  struct wording w = {""};
  wording_add(&w, "%s's %s", r->machines[ref.machine]->host, roster_port(r, ref)->name);
  return w;
}

struct wording wording_of_machines(const struct roster *r) {
  struct wording w = {""};
  for (int i = 0; i < MIN(r->machine_count, MOST_NAMED); i++) {
    wording_add(&w, "%s%s", separator(i, r->machine_count), r->machines[i]->host);
    if (r->machines[i]->rank_count > 1)
      wording_add(&w, " (%d ranks)", r->machines[i]->rank_count);
  }
  if (r->machine_count > MOST_NAMED)
    wording_add(&w, " and %d more", r->machine_count - MOST_NAMED);
  return w;
}

struct wording wording_of_shared_links(const struct roster *r, const link_list *links) {
  int count = 0, index = 0;
  for (size_t i = 0; i < links->count; i++)
    count += links->items[i].is_shared;
  struct wording w = {""};
  if (count == 0)
    return w;
  wording_add(&w, "cables do not join all the machines, so data also crosses a shared network: ");
  for (const struct machine_link *l = links->items; l < links->items + links->count; l++)
    if (l->is_shared && index < MOST_NAMED / 2)
      wording_add(&w, "%s%s to %s", separator(index++, count), wording_of_port(r, l->ends[0]).text,
                  wording_of_port(r, l->ends[1]).text);
  if (index < count)
    wording_add(&w, " and %d more links", count - index);
  return w;
}

static rondo_port_use word_segment(const struct roster *r, const struct segment *s,
                                   struct port_ref ref, struct wording *w) {
  if (s->is_shared && s->machine_count > 1) {
    wording_add(w, "is on a network that %d of the machines share", s->machine_count);
    return RONDO_PORT_SHARED;
  }
  const char *joint = "leads to ";
  for (const struct port_ref *p = s->ports; p < s->ports + s->port_count; p++)
    if (p->machine != ref.machine || (s->machine_count == 1 && p->port != ref.port)) {
      wording_add(w, "%s%s", joint, wording_of_port(r, *p).text);
      joint = " and ";
    }
  return s->machine_count == 1 ? RONDO_PORT_LOOPED : RONDO_PORT_CABLED;
}

static const char *word_silence(const struct port_record *port) {
  if (port->segment != 0)
    return "hears a machine that does not answer it; see the firewalls at both ends";
  if (port->noise & NOISE_OF_STRANGERS)
    return "hears only machines with another secret or RONDO_JOB";
  if (port->noise & NOISE_OF_SETTLED)
    return "hears machines that had all their ranks without this one";
  return "has a carrier, but nobody answers there";
}

rondo_port_use wording_of_use(const struct roster *r, struct port_ref ref,
                              struct wording *finding) {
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
  const struct port_record *port = roster_port(r, ref);
  const struct segment *segment = roster_segment(r, ref);
  *finding = (struct wording){""};
  if (segment)
    return word_segment(r, segment, ref, finding);
  if (port->state == PORT_READY) {
    wording_add(finding, "%s", word_silence(port));
    return RONDO_PORT_SILENT;
  }
  wording_add(finding, "%s", states[port->state].text);
  return states[port->state].use;
}

static bool has_rank(const struct roster *r, int rank) {
  for (int machine = 0; machine < r->machine_count; machine++)
    for (int seat = 0; seat < r->machines[machine]->rank_count; seat++)
      if (r->machines[machine]->ranks[seat] == rank)
        return true;
  return false;
}

/* Ranks that discovery is to number can only be counted. */
static void word_absent_ranks(const struct roster *r, int size, struct wording *w) {
  int count = size - r->rank_count;
  if (has_rank(r, UNNUMBERED)) {
    wording_add(w, "%d %s", count, count == 1 ? "rank" : "ranks");
  } else {
    wording_add(w, "%s ", count == 1 ? "rank" : "ranks");
    for (int rank = 0, named = 0; named < MIN(count, MOST_NAMED); rank++)
      if (!has_rank(r, rank))
        wording_add(w, "%s%d", separator(named++, count), rank);
    if (count > MOST_NAMED)
      wording_add(w, " and %d more", count - MOST_NAMED);
  }
  wording_add(w, "%s",
              count == 1 ? " has not come" : " have not come, or are behind one that has not");
}

/* A port with a carrier is the likelier way to a missing machine, so those come first. */
struct wording wording_of_shortfall(const struct roster *r) {
  static const rondo_port_use dark[] = {RONDO_PORT_NO_IPV6, RONDO_PORT_SILENT, RONDO_PORT_OFF,
                                        RONDO_PORT_UNPLUGGED};
  struct wording w = {""}, finding;
  int size = (int)r->machines[r->own]->job_size;
  word_absent_ranks(r, size, &w);
  wording_add(&w, ". Discovery found %d of %d ranks, on %s", r->rank_count, size,
              wording_of_machines(r).text);
  const char *joint = ". If all have started, see these ports: ";
  for (size_t i = 0; i < COUNT_OF(dark); i++)
    for (struct port_ref p = {0}; p.machine < r->machine_count; p.machine++)
      for (p.port = 0; p.port < r->machines[p.machine]->port_count; p.port++)
        if (wording_of_use(r, p, &finding) == dark[i]) {
          wording_add(&w, "%s%s %s", joint, wording_of_port(r, p).text, finding.text);
          joint = "; ";
        }
  return w;
}
