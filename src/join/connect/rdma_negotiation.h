/* How the two ends of a TCP link connect a queue pair. */
#ifndef RONDO_JOIN_CONNECT_RDMA_NEGOTIATION_H
#define RONDO_JOIN_CONNECT_RDMA_NEGOTIATION_H

#include "join/connect/note.h"
#include "link/rdma.h"

struct rdma_note {
  bool is_refused;
  struct rdma_refusal refusal;
  struct rdma_endpoint endpoint;
};

struct rdma_meeting {
  const struct rdma *rdma;
  struct link *link; /* NULL if this end has refused */
  enum { RDMA_BEGUN, RDMA_AWAITS_CARD, RDMA_AWAITS_READY, RDMA_MET } stage;
  struct rdma_note ours, theirs;
  size_t heard;
};

void rdma_meeting_begin(struct rdma_meeting *m, const struct rdma *rdma, const struct link *tcp,
                        bool is_for_engine, double timeout);
enum meeting_state rdma_meeting_advance(struct rdma_meeting *m, struct link *tcp);

/* Why the ends do not have a link, in words; or NULL. A fault goes before an absence. */
const struct rdma_refusal *rdma_meeting_refusal(const struct rdma_meeting *m, bool *is_ours);

/* Gives the new link, which has taken the old one over, if the meeting went well; else NULL. */
struct link *rdma_meeting_end(struct rdma_meeting *m, struct link *tcp);

#endif
