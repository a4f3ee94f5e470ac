/* Threads and time for nodes in one process. Every thread is a fiber, and a seed decides which one
 * runs whenever one blocks or calls the system. Time passes only when it is read, or when all
 * sleep. */
#ifndef RONDO_TESTS_NODES_FIBERS_H
#define RONDO_TESTS_NODES_FIBERS_H

#include "base/random.h"

#include <stdbool.h>

/* The linker sends the library's calls of `name` to STAND_IN(name); see CMakeLists.txt. */
#define STAND_IN(type, name, ...)                             \
  type stand_in_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
  type stand_in_##name(__VA_ARGS__)

enum { MOST_HOSTS = 16, NO_HOST = MOST_HOSTS };

struct world {
  struct random chance;
  double now;
  double time_limit; /* a run that passes it has hung */
  double preemption; /* the chance of a switch at each call of the system */
  double frozen_until[MOST_HOSTS + 1];
  uint64_t digest; /* of the order and the times at which fibers ran */
};

extern struct world world;

static inline bool happens(double chance) { return random_unit(&world.chance) < chance; }

/* The threads that a fiber starts are on its host. */
void fiber_start(int host, void *(*run)(void *), void *data);
int fiber_host(void);

/* Returns once all fibers have. `next_event` says when something could next end a wait. */
void fibers_run(double (*next_event)(void));

/* Lets others run until the condition holds, or the time has come. The condition may be NULL. */
void fiber_wait(bool (*condition)(void *subject), void *subject, double until);
void fiber_maybe_yield(void);

#endif
