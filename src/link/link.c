#include "link/link.h"

#include "base/text_file.h"
#include "base/util.h"

#include <errno.h>
#include <stdlib.h>

#define NAP_SECONDS 100e-6

void link_describe(struct link *link, int cable, int peer) {
  APPEND(link->description, ", cable %d to rank %d", cable, peer);
}

void link_close(struct link **link) {
  if (*link)
    (*link)->methods->close(*link);
  *link = NULL;
}

void link_close_nothing(__attribute__((unused)) struct link *link) {}
void link_arm_nothing(__attribute__((unused)) struct link *link,
                      __attribute__((unused)) short events) {}

static ssize_t refuse(__attribute__((unused)) struct link *link,
                      __attribute__((unused)) const struct iovec *parts,
                      __attribute__((unused)) int count) {
  return -EPIPE;
}

static void discard(struct link *link) { free(link); }

struct link *link_open_dead(void) {
  static const struct link_methods methods = {refuse, refuse, .close = discard};
  struct link *link = malloc(sizeof *link);
  if (link)
    *link = (struct link){&methods, .fd = -1, .description = "lost", .broken = true};
  return link;
}

struct pollfd link_watch(struct link *link, short events, double *seconds) {
  const struct link_methods *methods = link->methods;
  assert(!(events & ~(POLLIN | POLLOUT)));
  if (!events || (methods->ready && *seconds <= 0))
    return (struct pollfd){-1, 0, 0};
  if (link->holds_input && (events & POLLIN))
    *seconds = 0;
  if (!methods->ready)
    return (struct pollfd){link->fd, events, 0};
  assert(!methods->arm || methods->arm == link_arm_nothing || link->fd >= 0);
  if (methods->arm)
    methods->arm(link, events);
  else
    *seconds = MIN(*seconds, NAP_SECONDS);
  if (methods->ready(link, events))
    *seconds = 0;
  return (struct pollfd){link->fd, POLLIN, 0};
}

short link_ready(struct link *link, short events, const struct pollfd *polled) {
  if (events && link->methods->ready)
    return link->methods->ready(link, events);
  bool broken = polled->revents & ~(POLLIN | POLLOUT);
  int ready = polled->revents | (link->holds_input ? POLLIN : 0);
  return (short)(broken ? events : events & ready);
}
