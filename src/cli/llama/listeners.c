#include "listeners.h"

#include "base/util.h"
#include "os/system.h"

#include <string.h>

static struct server_listener *at_port(struct server_listeners *l, int port) {
  return &l->ports[port > PORTS_APART];
}

static void close_listener(struct server_listener *p) {
  if (p->is_open)
    descriptor_close(&p->fd);
  p->is_open = false;
}

/* The port at which the servers meet is closed after each meeting, which only a send finds out. */
static void send_waiting(struct server_listener *p) {
  while (p->is_open && p->count > 0) {
    if (descriptor_send(p->fd, p->waiting[0])) {
      descriptor_close(&p->waiting[0]);
      memmove(p->waiting, p->waiting + 1, --p->count * sizeof *p->waiting);
    } else {
      close_listener(p);
    }
  }
}

void listeners_open(struct server_listeners *l, int port, int fd) {
  struct server_listener *p = at_port(l, port);
  close_listener(p);
  p->is_open = true;
  p->fd = fd;
  send_waiting(p);
}

void listeners_hand_over(struct server_listeners *l, int port, int fd) {
  struct server_listener *p = at_port(l, port);
  if (p->count < COUNT_OF(p->waiting))
    p->waiting[p->count++] = fd;
  else
    descriptor_close(&fd);
  send_waiting(p);
}

void listeners_close(struct server_listeners *l) {
  for (size_t i = 0; i < COUNT_OF(l->ports); i++)
    close_listener(&l->ports[i]);
}
