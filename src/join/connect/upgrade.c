/* The ends talk over the TCP link, on which they have proved who they are. A rank serves all its
 * wires at once, so no cycle of ranks can stall. */
#include "join/connect/upgrade.h"

#include "base/pool.h"
#include "os/system.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static int count_sharing_wires(const struct wiring_plan *plan) {
  int count = 0;
  for (int i = 0; i < plan->wire_count; i++)
    count += plan->wires[i].shares_memory;
  return count;
}

static void go_on_without_rdma(struct upgrade *u) {
  u->stage = u->wire->shares_memory ? TRIES_MEMORY : UPGRADE_IS_OVER;
}

void upgrade_begin(struct upgrade *u, const struct wiring_plan *plan, int wire,
                   enum channel channel, struct link *tcp) {
  *u = (struct upgrade){plan, &plan->wires[wire], tcp, .stage = TRIES_RDMA};
  u->memory =
      (struct shm_meeting){plan->rank > u->wire->peer, count_sharing_wires(plan), .listener = -1};
  if (plan->rdma)
    rdma_meeting_begin(&u->rdma, plan->rdma, tcp, channel == CHANNEL_DATA, plan->failure_timeout);
  else
    go_on_without_rdma(u);
}

bool upgrade_advance(struct upgrade *u) {
  if (u->stage == TRIES_RDMA) {
    enum meeting_state state = rdma_meeting_advance(&u->rdma, u->tcp);
    if (state != MEETING_IS_OVER)
      return state == MEETING_GOES_ON;
    u->stage = UPGRADE_IS_OVER;
    if (rdma_meeting_refusal(&u->rdma, &(bool){false}))
      go_on_without_rdma(u);
  }
  if (u->stage == TRIES_MEMORY) {
    enum meeting_state state = shm_meeting_advance(&u->memory, u->tcp);
    if (state != MEETING_IS_OVER)
      return state == MEETING_GOES_ON;
    u->stage = UPGRADE_IS_OVER;
  }
  return true;
}

rondo_status upgrade_check(const struct upgrade *u) {
  const struct wiring_plan *plan = u->plan;
  bool is_ours;
  const struct rdma_refusal *refusal = rdma_meeting_refusal(&u->rdma, &is_ours);
  if (refusal && !refusal->is_absence)
    return FAIL(RONDO_SYSTEM_ERROR, "cable %d cannot use RDMA: on rank %d, %s", u->wire->cable,
                is_ours ? plan->rank : u->wire->peer, refusal->text);
  if (plan->demands_memory && u->memory.note.error)
    return FAIL(RONDO_SYSTEM_ERROR,
                "RONDO_TRANSPORT is shm, but ranks %d and %d cannot share memory (%s); they must "
                "be one user's processes, in one network namespace",
                plan->rank, u->wire->peer, strerror(u->memory.note.error));
  return RONDO_OK;
}

static void note_lack_of_rdma(const struct upgrade *u, struct link *link) {
  bool is_ours;
  const struct rdma_refusal *refusal = rdma_meeting_refusal(&u->rdma, &is_ours);
  size_t length = strlen(link->description);
  if (refusal)
    snprintf(link->description + length, sizeof link->description - length,
             " (no RDMA at rank %d: %.180s)", is_ours ? u->plan->rank : u->wire->peer,
             refusal->text);
}

struct link *upgrade_end(struct upgrade *u) {
  struct link *link = rdma_meeting_end(&u->rdma, u->tcp);
  if (link) {
    link->is_rdma = true;
    return link;
  }
  link = shm_meeting_end(&u->memory);
  if (link)
    link_close(&u->tcp);
  else
    link = u->tcp;
  note_lack_of_rdma(u, link);
  return link;
}

/* ---- All of a rank's wires ---- */

static rondo_status lose_peer(const struct upgrade *u, const char *how) {
  return FAIL(RONDO_PEER_FAILED, "rank %d is lost: %s, as rank %d saw on cable %d", u->wire->peer,
              how, u->plan->rank, u->wire->cable);
}

static rondo_status meet(struct upgrade *all, int count, struct pollfd *fds,
                         const struct wiring_client *client) {
  for (;;) {
    const struct upgrade *awaited = NULL;
    for (struct upgrade *u = all; u < all + count; u++) {
      if (!upgrade_advance(u))
        return lose_peer(u, "it went away");
      bool is_over = u->stage == UPGRADE_IS_OVER;
      fds[u - all] = (struct pollfd){is_over ? -1 : u->tcp->fd, POLLIN, 0};
      awaited = is_over ? awaited : u;
    }
    if (!awaited)
      return RONDO_OK;
    fds[count] = (struct pollfd){client->failure_bell, POLLIN, 0};
    if (poll_for(fds, count + 1, wiring_before_sleep(client, INFINITY)) == 1 && fds[count].revents)
      return lose_peer(awaited, "the job has failed");
  }
}

rondo_status upgrade_all(const struct wiring_plan *plan, enum channel channel, struct link **links,
                         const struct wiring_client *client) {
  SCOPED_POOL(pool);
  int count = plan->wire_count;
  struct upgrade *all = POOL_NEW(&pool, struct upgrade, count);
  struct pollfd *fds = POOL_NEW(&pool, struct pollfd, count + 1);
  TRY(pool_status(&pool));
  for (int i = 0; i < count; i++)
    upgrade_begin(&all[i], plan, i, channel, links[i]);
  rondo_status status = meet(all, count, fds, client);
  for (int i = 0; i < count; i++) {
    if (status == RONDO_OK)
      status = upgrade_check(&all[i]);
    links[i] = upgrade_end(&all[i]);
  }
  return status;
}
