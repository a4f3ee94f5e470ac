/* Every rank contributes a vector, and every rank gets the sum.
 *
 *   rondo run -t torus:3x3 -- ./allreduce */
#include <rondo.h>

#include <stdio.h>

int main(void) {
  rondo_comm *comm;
  if (rondo_init(NULL, &comm) != RONDO_OK) {
    fprintf(stderr, "%s\n", rondo_last_error());
    return 1;
  }
  float values[2] = {1, (float)rondo_rank(comm)};
  rondo_status status = rondo_allreduce(comm, values, values, 2, RONDO_F32, RONDO_SUM);
  if (status != RONDO_OK)
    fprintf(stderr, "%s\n", rondo_last_error());
  else if (rondo_rank(comm) == 0)
    printf("%g ranks, whose numbers add up to %g\n", values[0], values[1]);
  return rondo_finalize(comm) != RONDO_OK || status != RONDO_OK;
}
