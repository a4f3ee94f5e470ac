/* Each end sends its endpoint, connects to the other's, and then says that it is ready, since a
 * packet for a queue pair that is not would only be lost. Either note may be a refusal instead. */
#include "join/connect/rdma_negotiation.h"

#include "link/tcp.h"

void rdma_meeting_begin(struct rdma_meeting *m, const struct rdma *rdma, const struct link *tcp,
                        bool is_for_engine, double timeout) {
  *m = (struct rdma_meeting){rdma, .ours.refusal = rdma->absence};
  struct device device = tcp_device(tcp->fd);
  struct rdma_request request = {tcp_local_address(tcp->fd), if_nametoindex(device.name),
                                 is_for_engine, timeout};
  if (tcp->is_encrypted)
    m->ours.refusal = (struct rdma_refusal){true, "RDMA cannot be encrypted; see RONDO_ENCRYPT"};
  else if (rdma->module)
    m->link = rdma->module->open_link(rdma->domain, &request, &m->ours.endpoint, &m->ours.refusal);
  m->ours.is_refused = !m->link;
}

static bool is_refused(const struct rdma_meeting *m) {
  return m->ours.is_refused || m->theirs.is_refused;
}

enum meeting_state rdma_meeting_advance(struct rdma_meeting *m, struct link *tcp) {
  while (m->stage != RDMA_MET) {
    if (m->stage != RDMA_BEGUN) {
      enum meeting_state state = note_hear(tcp, &m->theirs, sizeof m->theirs, &m->heard);
      if (state != MEETING_IS_OVER)
        return state;
      m->theirs.refusal.text[sizeof m->theirs.refusal.text - 1] = '\0';
    }
    if (m->stage == RDMA_AWAITS_READY || (m->stage == RDMA_AWAITS_CARD && is_refused(m))) {
      m->stage = RDMA_MET;
      break;
    }
    if (m->stage == RDMA_AWAITS_CARD)
      m->ours.is_refused =
          !m->rdma->module->connect(m->link, &m->theirs.endpoint, &m->ours.refusal);
    if (!note_send(tcp, &m->ours, sizeof m->ours))
      return MEETING_BROKE;
    m->stage++;
  }
  return MEETING_IS_OVER;
}

const struct rdma_refusal *rdma_meeting_refusal(const struct rdma_meeting *m, bool *is_ours) {
  bool is_their_fault = m->theirs.is_refused && !m->theirs.refusal.is_absence;
  *is_ours = m->ours.is_refused && !(m->ours.refusal.is_absence && is_their_fault);
  if (!is_refused(m))
    return NULL;
  return *is_ours ? &m->ours.refusal : &m->theirs.refusal;
}

struct link *rdma_meeting_end(struct rdma_meeting *m, struct link *tcp) {
  if (m->stage != RDMA_MET || is_refused(m))
    link_close(&m->link);
  if (m->link)
    m->rdma->module->adopt(m->link, tcp);
  return m->link;
}
