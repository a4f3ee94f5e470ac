#include "link/rdma.h"

#include "os/system.h"
#include "source_digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

rondo_status rdma_open(struct rdma *rdma) {
  *rdma = (struct rdma){.absence.is_absence = true};
  const char *cause = "it is from another build of rondo";
  const struct rdma_module *module = module_load(RDMA_MODULE_FILE, RDMA_MODULE_SYMBOL, &cause);
  if (!module || strcmp(module->build, SOURCE_DIGEST) != 0) {
    snprintf(rdma->absence.text, sizeof rdma->absence.text,
             "rondo's RDMA module, which needs rdma-core, cannot be loaded: %s", cause);
    return RONDO_OK;
  }
  rdma->domain = module->open_domain();
  if (!rdma->domain)
    return FAIL_NO_MEMORY();
  rdma->module = module;
  return RONDO_OK;
}

void rdma_print_counts(const struct rdma *rdma, int rank) {
  if (!rdma->module)
    return;
  struct rdma_counts c = rdma->module->counts(rdma->domain);
  fprintf(stderr,
          "rondo: rank %d: RDMA's bytes: %" PRIu64 " sent, %" PRIu64 " copied out, %" PRIu64
          " copied in; its work: %" PRIu64 " posts, %" PRIu64 " requests, %" PRIu64
          " inline, %" PRIu64 " completions, %" PRIu64 " arrivals\n",
          rank, c.sent, c.copied_out, c.copied_in, c.posts, c.requests, c.inline_requests,
          c.completions, c.arrivals);
}

void rdma_close(struct rdma *rdma) {
  if (rdma->module)
    rdma->module->close_domain(rdma->domain);
  rdma->module = NULL;
}
