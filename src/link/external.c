#include "link/external.h"

#include "base/error.h"
#include "base/util.h"

#include <stdlib.h>

#define PROGRESS_SECONDS 0.5e-3

struct external_link {
  struct link link;
  const struct external_transport *external;
  void *handle;
};

double external_transport_progress(struct external_transport *external, double seconds) {
  if (!external->transport.progress)
    return seconds;
  if (lock_try(&external->progress_lock)) {
    external->transport.progress(external->transport.context);
    lock_release(&external->progress_lock);
  }
  return MIN(seconds, PROGRESS_SECONDS);
}

static ssize_t external_send(struct link *link, const struct iovec *parts, int count) {
  struct external_link *l = (struct external_link *)link;
  return l->external->transport.send(l->handle, parts, count);
}

static ssize_t external_receive(struct link *link, const struct iovec *parts, int count) {
  struct external_link *l = (struct external_link *)link;
  return l->external->transport.receive(l->handle, parts, count);
}

static short external_ready(struct link *link, short events) {
  struct external_link *l = (struct external_link *)link;
  return (short)l->external->transport.ready(l->handle, events);
}

static void external_close(struct link *link) {
  struct external_link *l = (struct external_link *)link;
  l->external->transport.close(l->handle, l->external->failed);
  free(l);
}

rondo_status external_link_open(const struct external_transport *external, int peer, int ordinal,
                                struct link **link) {
  static const struct link_methods methods = {.send = external_send,
                                              .receive = external_receive,
                                              .ready = external_ready,
                                              .close = external_close};
  const rondo_transport *transport = &external->transport;
  struct external_link *l = malloc(sizeof *l);
  if (!l)
    return FAIL_NO_MEMORY();
  *l = (struct external_link){{.methods = &methods, .fd = -1}, external, NULL};
  snprintf(l->link.description, LINK_DESCRIPTION_SIZE, "%.32s",
           transport->name ? transport->name : "external");
  rondo_status status = transport->open(transport->context, peer, ordinal, &l->handle);
  if (status == RONDO_OK)
    *link = &l->link;
  else
    free(l);
  return status;
}
