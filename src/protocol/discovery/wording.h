/* What discovery tells people. A text that is too long is cut short. */
#ifndef RONDO_PROTOCOL_DISCOVERY_WORDING_H
#define RONDO_PROTOCOL_DISCOVERY_WORDING_H

#include "protocol/discovery/links.h"

struct wording {
  char text[ERROR_TEXT_SIZE];
};

__attribute__((format(printf, 2, 3))) void wording_add(struct wording *w, const char *format, ...);

/* "node2's p0" */
struct wording wording_of_port(const struct roster *r, struct port_ref ref);

/* "node0, node1 (2 ranks) and node3" */
struct wording wording_of_machines(const struct roster *r);

/* Empty if the job uses only cables. */
struct wording wording_of_shared_links(const struct roster *r, const link_list *links);

/* `*finding` goes on from the port's name: "leads to node1's p0", or "has no carrier". */
rondo_port_use wording_of_use(const struct roster *r, struct port_ref ref, struct wording *finding);

/* Of a roster that is not full: who has not come, who was found, and which ports lead nowhere. */
struct wording wording_of_shortfall(const struct roster *r);

#endif
