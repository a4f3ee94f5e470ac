#include "link/lent.h"

#include "base/error.h"
#include "base/util.h"

#include <stdlib.h>

#define PROGRESS_SECONDS 0.5e-3

struct lent_link {
  struct link link;
  const struct lender *lender;
  void *handle;
};

double lender_progress(const struct lender *lender, double seconds) {
  if (!lender->transport.progress)
    return seconds;
  lender->transport.progress(lender->transport.context);
  return MIN(seconds, PROGRESS_SECONDS);
}

static ssize_t lent_send(struct link *link, const struct iovec *parts, int count) {
  struct lent_link *l = (struct lent_link *)link;
  return l->lender->transport.send(l->handle, parts, count);
}

static ssize_t lent_receive(struct link *link, const struct iovec *parts, int count) {
  struct lent_link *l = (struct lent_link *)link;
  return l->lender->transport.receive(l->handle, parts, count);
}

static short lent_ready(struct link *link, short events) {
  struct lent_link *l = (struct lent_link *)link;
  return (short)l->lender->transport.ready(l->handle, events);
}

static void lent_close(struct link *link) {
  struct lent_link *l = (struct lent_link *)link;
  l->lender->transport.close(l->handle, l->lender->failed);
  free(l);
}

rondo_status lent_link_open(const struct lender *lender, int peer, int ordinal,
                            struct link **link) {
  static const struct link_methods methods = {
      .send = lent_send, .receive = lent_receive, .ready = lent_ready, .close = lent_close};
  const rondo_transport *transport = &lender->transport;
  struct lent_link *l = malloc(sizeof *l);
  if (!l)
    return FAIL_NO_MEMORY();
  *l = (struct lent_link){{.methods = &methods, .fd = -1}, lender, NULL};
  snprintf(l->link.description, LINK_DESCRIPTION_SIZE, "%.32s",
           transport->name ? transport->name : "lent");
  rondo_status status = transport->open(transport->context, peer, ordinal, &l->handle);
  if (status == RONDO_OK)
    *link = &l->link;
  else
    free(l);
  return status;
}
