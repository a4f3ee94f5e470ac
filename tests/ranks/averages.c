/* Usage: rank-averages SEED LARGEST_COUNT [groups]
 *
 * Averages of every type, against the true mean. */
#include "support/averages.h"

int main(int argc, char **argv) {
  EXPECT(argc >= 3, "usage: %s SEED LARGEST_COUNT [groups]", argv[0]);
  uint64_t seed = strtoull(argv[1], NULL, 10);
  size_t largest = strtoull(argv[2], NULL, 10);
  rondo_comm *job, *group = NULL;
  EXPECT_OK(rondo_init(NULL, &job));
  if (argc > 3 && !strcmp(argv[3], "groups"))
    EXPECT_OK(rondo_split(job, rondo_rank(job) % 2, -rondo_rank(job), &group));
  check_averages(group ? group : job, seed, largest);
  if (group)
    EXPECT_OK(rondo_finalize(group));
  if (rondo_rank(job) == 0)
    printf("%d ranks have the mean\n", rondo_size(job));
  EXPECT_OK(rondo_finalize(job));
  return 0;
}
