/* threads [named]: each of several threads joins a job of its own, with or without a name for it.
 * Prints each thread's error. */
#include "support/rank.h"

#include <pthread.h>

enum { THREADS = 3 };

static rondo_options environment = {.size = sizeof environment};
static int has_names;

static void *join(void *data) {
  int thread = *(const int *)data;
  char name[256];
  snprintf(name, sizeof name, "thread %d of %s", thread, environment.job);
  rondo_options options = environment;
  if (has_names)
    options.job = name;
  rondo_comm *comm;
  if (rondo_init(&options, &comm) != RONDO_OK) {
    puts(rondo_last_error());
    return NULL;
  }
  int sum = thread;
  EXPECT_OK(rondo_allreduce(comm, &sum, &sum, 1, RONDO_I32, RONDO_SUM));
  EXPECT(sum == thread * rondo_size(comm), "thread %d met another", thread);
  EXPECT_OK(rondo_finalize(comm));
  return NULL;
}

int main(int argc, char **argv) {
  has_names = argc > 1 && !strcmp(argv[1], "named");
  EXPECT_OK(rondo_options_from_environment(&environment));
  pthread_t threads[THREADS];
  int numbers[THREADS];
  for (int i = 0; i < THREADS; i++) {
    numbers[i] = i;
    EXPECT(pthread_create(&threads[i], NULL, join, &numbers[i]) == 0, "no thread");
  }
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  return 0;
}
