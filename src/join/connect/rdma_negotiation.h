/* How the two ends of a TCP link connect a queue pair. */
#ifndef RONDO_JOIN_CONNECT_RDMA_NEGOTIATION_H
#define RONDO_JOIN_CONNECT_RDMA_NEGOTIATION_H

#include "join/connect/negotiation.h"
#include "link/rdma.h"

struct rdma_offer {
  bool is_refused;
  struct rdma_refusal refusal;
  struct rdma_endpoint endpoint;
};

struct rdma_negotiation {
  const struct rdma *rdma;
  struct link *link; /* NULL if this end has refused */
  enum { RDMA_BEGUN, RDMA_AWAITS_ENDPOINT, RDMA_AWAITS_READY, RDMA_IS_OVER } stage;
  struct rdma_offer ours, theirs;
  size_t received;
};

void rdma_negotiation_begin(struct rdma_negotiation *n, const struct rdma *rdma,
                            const struct link *tcp, bool is_for_engine, double timeout);
enum negotiation_state rdma_negotiation_advance(struct rdma_negotiation *n, struct link *tcp);

/* Why the ends do not have a link, in words; or NULL. A fault goes before an absence. */
const struct rdma_refusal *rdma_negotiation_refusal(const struct rdma_negotiation *n,
                                                    bool *is_ours);

/* Gives the new link, which has taken the old one over, if all went well; else NULL. */
struct link *rdma_negotiation_end(struct rdma_negotiation *n, struct link *tcp);

#endif
