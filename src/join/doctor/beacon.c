#include "join/doctor/beacon.h"

#include "join/connect/cable_end.h"
#include "os/system.h"

#include <arpa/inet.h>
#include <string.h>

#define PAUSE 0.1

struct shout {
  char magic[8];
  int32_t rank, cable;
};

static const char magic[8] = "rondo?\1";

static rondo_status find_plugs(struct beacon *b, struct pool *pool) {
  struct cable_end *ends = POOL_NEW(pool, struct cable_end, b->plan->wire_count);
  TRY(pool_status(pool));
  for (int wire = 0; wire < b->plan->wire_count; wire++) {
    /* The wiring will meet the same failures, and report them. */
    if (cable_end_resolve(&b->plan->wires[wire], &ends[wire]) == RONDO_OK)
      cable_end_locate(b->plan, ends, wire);
    struct device device = ends[wire].device;
    b->plugs[wire] = (struct plug){device, if_nametoindex(device.name), -1, -1};
  }
  return RONDO_OK;
}

static void call_out(const struct beacon *b) {
  struct sockaddr_in6 to = {.sin6_family = AF_INET6, .sin6_port = htons(b->plan->base_port)};
  inet_pton(AF_INET6, "ff02::1", &to.sin6_addr);
  for (int wire = 0; wire < b->plan->wire_count; wire++) {
    struct shout shout = {.rank = b->plan->rank, .cable = b->plan->wires[wire].cable};
    memcpy(shout.magic, magic, sizeof magic);
    to.sin6_scope_id = b->plugs[wire].index;
    if (to.sin6_scope_id)
      sendto(b->socket, &shout, sizeof shout, MSG_DONTWAIT, (struct sockaddr *)&to, sizeof to);
  }
}

/* An interface may serve several cables, as behind a switch. Then the right caller counts. */
static void listen_once(struct beacon *b) {
  struct shout shout;
  struct sockaddr_in6 from = {0};
  if (recvfrom(b->socket, &shout, sizeof shout, MSG_DONTWAIT, (struct sockaddr *)&from,
               &(socklen_t){sizeof from}) != sizeof shout ||
      memcmp(shout.magic, magic, sizeof magic) != 0)
    return;
  for (int wire = 0; wire < b->plan->wire_count; wire++) {
    struct plug *plug = &b->plugs[wire];
    if (plug->index && plug->index == from.sin6_scope_id &&
        plug->heard_cable != b->plan->wires[wire].cable) {
      plug->heard_rank = shout.rank;
      plug->heard_cable = shout.cable;
    }
  }
}

static void *shine(void *data) {
  struct beacon *b = data;
  struct pollfd fds[] = {{b->socket, POLLIN, 0}, {b->stop_bell, POLLIN, 0}};
  for (double next = 0; !fds[1].revents;) {
    if (clock_now() >= next) {
      call_out(b);
      next = clock_now() + PAUSE;
    }
    if (poll_for(fds, 2, PAUSE) && fds[0].revents)
      listen_once(b);
  }
  return NULL;
}

static int open_socket(int port) {
  int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
  if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
                  setsockopt(fd, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, &(int){0}, sizeof(int)) ||
                  bind(fd, (struct sockaddr *)&any, sizeof any)))
    descriptor_close(&fd);
  return fd;
}

rondo_status beacon_start(struct beacon *beacon, struct pool *pool,
                          const struct wiring_plan *plan) {
  *beacon = (struct beacon){plan, POOL_NEW(pool, struct plug, plan->wire_count), .socket = -1};
  TRY(pool_status(pool));
  TRY(find_plugs(beacon, pool));
  bool any = false;
  for (int wire = 0; wire < plan->wire_count; wire++)
    any |= beacon->plugs[wire].index != 0;

  TRY(bell_open(&beacon->stop_bell));
  beacon->socket = any ? open_socket(plan->base_port) : -1;
  rondo_status status = thread_start(&beacon->thread, "rondo-beacon", shine, beacon);
  if (status != RONDO_OK) {
    descriptor_close(&beacon->socket);
    descriptor_close(&beacon->stop_bell);
  }
  return status;
}

void beacon_stop(struct beacon *beacon) {
  bell_ring(beacon->stop_bell);
  pthread_join(beacon->thread, NULL);
  descriptor_close(&beacon->socket);
  descriptor_close(&beacon->stop_bell);
}
