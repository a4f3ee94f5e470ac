/* Usage: rank-conformance SEED LARGEST_COUNT */
#include "support/conformance.h"

int main(int argc, char **argv) {
  EXPECT(argc == 3, "usage: %s SEED LARGEST_COUNT", argv[0]);
  rondo_comm *comm;
  EXPECT_OK(rondo_init(NULL, &comm));
  check_conformance(comm, strtoull(argv[1], NULL, 10), strtoull(argv[2], NULL, 10));
  if (rondo_rank(comm) == 0)
    printf("%d ranks conform\n", rondo_size(comm));
  EXPECT_OK(rondo_finalize(comm));
  return 0;
}
