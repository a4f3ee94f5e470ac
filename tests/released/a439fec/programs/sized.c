/* Puts each struct that a job fills in just before a page that cannot be touched, so that a library
 * which assumes a later, longer struct crashes. */
#include "support/rank.h"

#include <sys/mman.h>

static void *before_a_fence(size_t size) {
  size_t page = sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0, "no fence");
  return memcpy(pages + page - size, &size, sizeof size);
}

int main(void) {
  rondo_options *options = before_a_fence(sizeof *options);
  rondo_explanation *explanation = before_a_fence(sizeof *explanation);
  rondo_recovery *report = before_a_fence(sizeof *report);
  rondo_comm *comm;
  EXPECT_OK(rondo_options_from_environment(options));
  EXPECT_OK(rondo_init(options, &comm));
  EXPECT_OK(rondo_explain(comm, RONDO_ALLREDUCE, 1000, RONDO_F32, 0, explanation));
  EXPECT_OK(rondo_recover(comm, report));
  EXPECT(explanation->steps > 0 && report->old_rank == options->rank, "a field has moved");
  if (options->rank == 0)
    printf("%d ranks in epoch %d\n", report->old_size, (int)report->epoch);
  EXPECT_OK(rondo_finalize(comm));
  return 0;
}
