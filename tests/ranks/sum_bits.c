/* Prints a hash of the bits of float sums of several lengths, whose terms round in any order. */
#include "support/rank.h"

#include <math.h>

enum { LONGEST = 1 << 16 };

int main(void) {
  static union {
    float value;
    uint32_t bits;
  } terms[LONGEST];
  rondo_comm *comm;
  EXPECT_OK(rondo_init(NULL, &comm));
  uint64_t hash = 0;
  for (size_t count = 16; count <= LONGEST; count *= 4) {
    for (size_t i = 0; i < count; i++)
      terms[i].value = sinf((float)(i * rondo_size(comm) + rondo_rank(comm)));
    EXPECT_OK(rondo_allreduce(comm, terms, terms, count, RONDO_F32, RONDO_SUM));
    for (size_t i = 0; i < count; i++)
      hash = 31 * hash + terms[i].bits;
  }
  printf("%016jx\n", (uintmax_t)hash);
  EXPECT_OK(rondo_finalize(comm));
  return 0;
}
