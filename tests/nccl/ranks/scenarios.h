#ifndef RONDO_TESTS_NCCL_SCENARIOS_H
#define RONDO_TESTS_NCCL_SCENARIOS_H

#include "sequence.h"

#define NO_AMOUNT __attribute__((unused)) int amount

#define SCENARIO(name) void name(int amount);
#include "scenarios.def"
#undef SCENARIO

#endif
