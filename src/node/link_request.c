#include "node/link_request.h"

rondo_status monitor_expect_link(struct monitor *monitor, int port, struct link_ticket *ticket,
                                 struct link_request **request) {
  (void)monitor, (void)port, (void)ticket, (void)request;
  return FAIL(RONDO_SYSTEM_ERROR, "a cable has no further links");
}

rondo_status monitor_dial_link(struct monitor *monitor, int port, const struct link_ticket *ticket,
                               struct link_request **request) {
  (void)monitor, (void)port, (void)ticket, (void)request;
  return FAIL(RONDO_SYSTEM_ERROR, "a cable has no further links");
}

bool link_request_has_ended(const struct link_request *request) { return request; }

struct link *monitor_end_link_request(struct monitor *monitor, struct link_request *request) {
  (void)monitor, (void)request;
  return NULL;
}
