#include "link/rdma.h"

#include "os/system.h"
#include "source_digest.h"

#include <stdio.h>
#include <string.h>

rondo_status rdma_open(struct rdma *rdma) {
  *rdma = (struct rdma){.absence.is_absence = true};
  const char *cause = "it is of another build";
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

void rdma_close(struct rdma *rdma) {
  if (rdma->module)
    rdma->module->close_domain(rdma->domain);
  rdma->module = NULL;
}
