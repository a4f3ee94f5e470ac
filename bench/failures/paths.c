/* Times rondo_hyperring_paths for every distance in a hyper-ring of 10,000 nodes. A line has
 * the microseconds of the median distance and of the slowest, and a path's mean hops. */
#include <rondo/paths.h>

#include <stdlib.h>
#include <time.h>

enum { NODES = 10000, DISTANCES = NODES / 2, REPEATS = 5 };

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const char *label, int unshortened) {
  static double medians[DISTANCES];
  const rondo_paths_options options = {sizeof options, .unshortened = unshortened};
  double hops = 0, count = 0;
  for (int distance = 1; distance <= DISTANCES; distance++) {
    double times[REPEATS];
    for (int repeat = 0; repeat < REPEATS; repeat++) {
      rondo_paths *paths;
      double start = microseconds();
      if (rondo_hyperring_paths(NODES, 0, distance, &options, &paths) != RONDO_OK) {
        fprintf(stderr, "%s\n", rondo_last_error());
        exit(1);
      }
      for (int path = 0; path < rondo_paths_count(paths); path++, count++)
        hops += rondo_paths_hops(paths, path);
      rondo_paths_free(paths);
      times[repeat] = microseconds() - start;
    }
    qsort(times, REPEATS, sizeof *times, ascending);
    medians[distance - 1] = times[REPEATS / 2];
  }
  qsort(medians, DISTANCES, sizeof *medians, ascending);
  printf("%s %.1f %.1f %.2f\n", label, medians[DISTANCES / 2], medians[DISTANCES - 1],
         hops / count);
}

int main(void) {
  measure("shortened", 0);
  measure("unshortened", 1);
  return 0;
}
