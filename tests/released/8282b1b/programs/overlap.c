/* Computes the next vector while the last one is still being summed.
 *
 *   rondo run -t ring:4 -- ./overlap */
#include <rondo.h>

#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1 << 16, ROUNDS = 8, BETWEEN_TESTS = 4096 };

static void check(rondo_status status) {
  if (status != RONDO_OK) {
    fprintf(stderr, "%s\n", rondo_last_error());
    exit(1);
  }
}

int main(void) {
  static double vectors[2][COUNT];
  rondo_comm *comm;
  rondo_request *request = NULL;
  check(rondo_init(NULL, &comm));

  for (int round = 0; round < ROUNDS; round++) {
    double *next = vectors[round % 2];
    for (int i = 0, done; i < COUNT; i++) {
      next[i] = round + 1;
      if (i % BETWEEN_TESTS == 0)
        check(rondo_test(&request, &done));
    }
    check(rondo_wait(&request));
    check(rondo_iallreduce(comm, next, next, COUNT, RONDO_F64, RONDO_SUM, &request));
  }
  check(rondo_wait(&request));

  if (rondo_rank(comm) == 0)
    printf("the last sum is %g\n", vectors[(ROUNDS - 1) % 2][COUNT - 1]);
  check(rondo_finalize(comm));
  return 0;
}
