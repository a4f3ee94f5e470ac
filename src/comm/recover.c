/* rondo_recover, rondo_grow, and a newcomer's side of that.
 *
 * All three end alike. After a view that takes cables back, the ranks meet in a barrier, so that
 * no newcomer sends to a rank that does not know of it yet. In a growth, the barrier also
 * tells whether more are waiting, as one is whose only neighbours have just been let in. Further
 * views follow until none is, and the program gets one report for them all. */
#include "base/float_mode.h"
#include "base/sized.h"
#include "comm/epoch.h"
#include "comm/request.h"
#include "join/settings/peer_loss.h"

/* ---- Reports ---- */

/* What has become of the ranks since the last report. */
struct recovery_log {
  rondo_recovery report; /* the last */
  uint64_t repeat;
  int old_size;
  int *old_ranks; /* by rank at start-up; or -1 */
  bool *is_new;   /* likewise */
  int *new_ranks, *lost, *joined;
};

static void restart_log(rondo_comm *comm) {
  struct recovery_log *c = comm->recovery_log;
  for (int first = 0; first < comm->job->topology->nodes; first++) {
    c->old_ranks[first] = comm->client.endpoint.contacts[first].rank;
    c->is_new[first] = false;
  }
  c->old_size = rondo_size(comm);
  c->repeat = 0;
}

static void write_report(rondo_comm *comm) {
  struct recovery_log *c = comm->recovery_log;
  rondo_recovery *r = &c->report;
  *r = (rondo_recovery){.epoch = node_epoch(comm->node),
                        .resume = comm->finished,
                        .repeat = c->repeat,
                        .lost = c->lost,
                        .new_ranks = c->new_ranks,
                        .joined = c->joined,
                        .old_size = c->old_size,
                        .old_rank = c->old_ranks[comm->job->rank]};
  for (int first = 0; first < comm->job->topology->nodes; first++) {
    int old = c->old_ranks[first], rank = comm->client.endpoint.contacts[first].rank;
    if (old >= 0)
      c->new_ranks[old] = c->is_new[first] ? -1 : rank;
    if (old >= 0 && c->new_ranks[old] < 0)
      c->lost[r->lost_count++] = old;
    if (rank >= 0 && c->is_new[first])
      c->joined[r->joined_count++] = rank;
  }
  restart_log(comm);
}

static rondo_status open_log(rondo_comm *comm) {
  if (comm->recovery_log)
    return RONDO_OK;
  size_t ranks = comm->job->topology->nodes;
  struct recovery_log *c = POOL_NEW(&comm->pool, struct recovery_log, 1);
  int *numbers = POOL_NEW(&comm->pool, int, 4 * ranks);
  bool *is_new = POOL_NEW(&comm->pool, bool, ranks);
  if (!c || !numbers || !is_new)
    return FAIL_NO_MEMORY();
  *c = (struct recovery_log){.old_ranks = numbers,
                             .is_new = is_new,
                             .new_ranks = numbers + ranks,
                             .lost = numbers + 2 * ranks,
                             .joined = numbers + 3 * ranks};
  comm->recovery_log = c;
  restart_log(comm);
  write_report(comm);
  return RONDO_OK;
}

/* To a newcomer, the old ranks are those that it found there. */
static void start_newcomers_log(rondo_comm *comm, const struct membership *m) {
  struct recovery_log *c = comm->recovery_log;
  c->old_size = 0;
  for (int first = 0; first < comm->job->topology->nodes; first++) {
    bool was_there = membership_includes(m, first) && !view_has_joined(&m->view, first);
    c->old_ranks[first] = was_there ? c->old_size++ : -1;
  }
}

static rondo_status hand_out(const rondo_comm *comm, rondo_recovery *report) {
  if (!report)
    return RONDO_OK;
  return sized_write(report, &comm->recovery_log->report, sizeof *report, "rondo_recovery");
}

/* ---- Views ---- */

static rondo_status enter(rondo_comm *comm, const struct membership *m) {
  uint64_t finished = MAX(comm->finished, m->view.resume);
  TRY(epoch_enter(comm, m));
  comm->recovery_log->repeat += finished - m->view.resume;
  for (size_t i = 0; i < m->view.joined.count; i++)
    comm->recovery_log->is_new[m->view.joined.items[i]] = true;
  return RONDO_OK;
}

/* A barrier that also finds out whether a cable or a rank is waiting anywhere. */
static rondo_status look_for_offers(rondo_comm *comm, bool *are_any) {
  uint8_t flag = monitor_has_offer(node_monitor(comm->node));
  TRY(request_run(comm, &(struct arguments){RONDO_BARRIER, .recv = &flag, .purpose = CALL_GROW}));
  *are_any = flag;
  return RONDO_OK;
}

/* A rank whose barrier fails returns as if all were well, since others may have done so already. */
static rondo_status settle_in(rondo_comm *comm, const struct membership *m) {
  do {
    TRY(enter(comm, m));
    bool are_more = false;
    if (m->view.taken.count > 0)
      look_for_offers(comm, &are_more);
    if (!are_more || !m->view.is_growth)
      break;
    TRY(epoch_agree(comm, TO_GROW_FURTHER, &m));
  } while (m->view.is_growth);
  node_set_failure_returned(comm->node, false); /* that is left to the next call */
  peer_loss_report(PEER_LOSS_NONE);
  write_report(comm);
  return RONDO_OK;
}

/* ---- The calls ---- */

static rondo_status check_call(rondo_comm *comm, const char *call, rondo_recovery *report) {
  NEED(comm);
  if (report)
    TRY(sized_write(report, &(rondo_recovery){0}, sizeof *report, "rondo_recovery"));
  TRY(comm_require_membership(comm, call));
  return open_log(comm);
}

rondo_status rondo_recover(rondo_comm *comm, rondo_recovery *report) {
  DEFAULT_FLOAT_MODE();
  TRY(check_call(comm, "rondo_recover", report));
  const struct membership *m;
  peer_loss_report(PEER_LOSS_RECOVERING);
  TRY(epoch_agree(comm, TO_RECOVER, &m));
  TRY(settle_in(comm, m));
  return hand_out(comm, report);
}

rondo_status rondo_grow(rondo_comm *comm, rondo_recovery *report) {
  DEFAULT_FLOAT_MODE();
  TRY(check_call(comm, "rondo_grow", report));
  bool are_any;
  TRY(look_for_offers(comm, &are_any));
  if (!are_any) {
    write_report(comm);
    return hand_out(comm, report);
  }
  const struct membership *m;
  TRY(epoch_agree(comm, TO_GROW, &m));
  if (!m->view.is_growth)
    return FAIL(RONDO_PEER_FAILED, "the job failed while it was growing; call rondo_recover");
  TRY(settle_in(comm, m));
  return hand_out(comm, report);
}

rondo_status rondo_last_recovery(rondo_comm *comm, rondo_recovery *report) {
  NEED(report);
  TRY(check_call(comm, "rondo_last_recovery", report));
  return hand_out(comm, report);
}

rondo_status comm_rejoin(rondo_comm *comm) {
  TRY(open_log(comm));
  const struct membership *m;
  comm->client.timeout = comm->job->connect_plan.timeout;
  TRY(node_await_admission(comm->node, &m));
  comm->client.timeout = 0;
  start_newcomers_log(comm, m);
  return settle_in(comm, m);
}
