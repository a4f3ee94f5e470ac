#include "join/doctor/beacon.h"

#include "join/connect/cable_end.h"
#include "os/ports.h"
#include "os/system.h"

#define PAUSE 0.1

struct shout {
  char magic[8];
  int32_t rank, cable;
};

static const char magic[8] = "rondo?\1";

static void find_ports(struct beacon *b, struct cable_end *ends) {
  for (int wire = 0; wire < b->plan->wire_count; wire++) {
    /* The wiring will meet the same failures, and report them. */
    if (cable_end_resolve(&b->plan->wires[wire], &ends[wire]) == RONDO_OK)
      cable_end_locate(b->plan, ends, wire);
    unsigned index = if_nametoindex(ends[wire].device.name);
    b->plugs[wire] = (struct plug){ends[wire].device, index, -1, -1};
    int fd = index ? multicast_open(index, b->plan->base_port, false) : -1;
    b->fds[wire] = (struct pollfd){fd, POLLIN, 0};
  }
}

static void call_out(const struct beacon *b, int wire) {
  struct shout shout = {.rank = b->plan->rank, .cable = b->plan->wires[wire].cable};
  memcpy(shout.magic, magic, sizeof magic);
  multicast_send(b->fds[wire].fd, &shout, sizeof shout);
}

/* An interface may serve several cables, as behind a switch. Then the right caller counts. */
static void listen_once(struct beacon *b, int wire) {
  struct shout shout;
  struct plug *plug = &b->plugs[wire];
  if (multicast_receive(b->fds[wire].fd, &shout, sizeof shout) == sizeof shout &&
      !memcmp(shout.magic, magic, sizeof magic) &&
      plug->heard_cable != b->plan->wires[wire].cable) {
    plug->heard_rank = shout.rank;
    plug->heard_cable = shout.cable;
  }
}

static void *shine(void *data) {
  struct beacon *b = data;
  int wires = b->plan->wire_count;
  for (double next = 0; !b->fds[wires].revents; poll_for(b->fds, wires + 1, PAUSE)) {
    bool is_due = clock_now() >= next;
    next = is_due ? clock_now() + PAUSE : next;
    for (int wire = 0; wire < wires; wire++) {
      if (is_due)
        call_out(b, wire);
      if (b->fds[wire].revents)
        listen_once(b, wire);
    }
  }
  return NULL;
}

static void close_all(struct beacon *b) {
  for (int i = 0; i <= b->plan->wire_count; i++)
    descriptor_close(&b->fds[i].fd);
}

rondo_status beacon_start(struct beacon *b, struct pool *pool, const struct wiring_plan *plan) {
  int wires = plan->wire_count;
  *b = (struct beacon){plan, POOL_NEW(pool, struct plug, wires),
                       .fds = POOL_NEW(pool, struct pollfd, wires + 1)};
  struct cable_end *ends = POOL_NEW(pool, struct cable_end, wires);
  TRY(pool_status(pool));
  b->fds[wires].events = POLLIN;
  TRY(bell_open(&b->fds[wires].fd));
  find_ports(b, ends);
  rondo_status status = thread_start(&b->thread, "rondo-beacon", shine, b);
  if (status != RONDO_OK)
    close_all(b);
  return status;
}

void beacon_stop(struct beacon *b) {
  bell_ring(b->fds[b->plan->wire_count].fd);
  thread_join(b->thread);
  close_all(b);
}
