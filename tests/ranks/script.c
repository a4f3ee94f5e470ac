/* Random programs on real processes: rank-script FIRST_SEED COUNT */
#include "support/script.h"

enum { ABORTED_SCRIPTS = 3 };

static bool has_task_thread;

static struct script script_of(uint64_t seed) {
  return (struct script){seed, .steps = 16, .largest = seed % 8 ? 64 << 10 : 3 << 20,
                         .has_task_thread = has_task_thread};
}

int main(int argc, char **argv) {
  EXPECT(argc == 3, "usage: %s FIRST_SEED COUNT", argv[0]);
  uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
  rondo_options options = {.size = sizeof options};
  EXPECT_OK(rondo_options_from_environment(&options));
  has_task_thread = (first + options.rank) % 3 == 0;
  options.progress = has_task_thread ? "thread" : "caller";
  rondo_comm *job;
  EXPECT_OK(rondo_init(&options, &job));

  for (uint64_t seed = first; seed < first + ABORTED_SCRIPTS; seed++) {
    struct script script = script_of(~seed);
    script.aborts = true;
    rondo_status status = script_run(job, script);
    EXPECT(status == RONDO_ABORTED || status == RONDO_PEER_FAILED, "status %d", status);
    EXPECT_OK(rondo_recover(job, NULL));
    EXPECT(rondo_size(job) == options.ranks, "an abort has cost a rank");
  }
  for (uint64_t seed = first; seed < first + count; seed++)
    EXPECT_OK(script_run(job, script_of(seed)));
  EXPECT_OK(rondo_finalize(job));
  return 0;
}
