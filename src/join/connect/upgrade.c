/* The ends talk over the TCP link, on which they have proved who they are. */
#include "join/connect/upgrade.h"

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
    rdma_meeting_begin(&u->rdma, plan->rdma, tcp, channel != CHANNEL_RELAY, plan->failure_timeout);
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
