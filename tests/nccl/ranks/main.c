/* rank-nccl BOARD SECONDS SCENARIO[=AMOUNT]...
 * Runs the scenarios in turn, and prints each that passes. After SECONDS, an alarm ends a hang. */
#include "scenarios.h"

static const struct {
  const char *name;
  void (*run)(int amount);
} scenarios[] = {
#define SCENARIO(name) {#name, name},
#include "scenarios.def"
};

static void run_scenario(const char *word) {
  size_t length = strcspn(word, "=");
  for (int i = 0; i < COUNT_OF(scenarios); i++)
    if (strlen(scenarios[i].name) == length && strncmp(scenarios[i].name, word, length) == 0) {
      scenarios[i].run(word[length] ? (int)strtol(word + length + 1, NULL, 10) : 0);
      printf("passed %s\n", word);
      fflush(stdout);
      return;
    }
  EXPECT(false, "no scenario is called %s", word);
}

int main(int argc, char **argv) {
  EXPECT(argc > 3, "usage: rank-nccl BOARD SECONDS SCENARIO[=AMOUNT]...");
  alarm(strtoul(argv[2], NULL, 10));
  harness_start(argv[1]);
  for (int i = 3; i < argc; i++)
    run_scenario(argv[i]);
  return 0;
}
