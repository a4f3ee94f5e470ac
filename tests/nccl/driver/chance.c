/* The stand-in's seeded choices. Which call draws which number still depends on timing. */
#include "internal.h"

static uint64_t state;
static bool is_prompt;

void chance_seed(uint64_t seed, bool prompt) {
  state = seed;
  is_prompt = prompt;
}

bool hostile(void) { return !is_prompt; }

/* SplitMix64. */
uint64_t chance_below(uint64_t limit) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (bits ^ bits >> 31) % limit;
}

bool one_in(unsigned odds) { return hostile() && chance_below(odds) == 0; }
