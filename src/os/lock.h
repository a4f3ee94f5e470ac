/* A mutex whose holder can see that another thread wants it. A plain one is unfair: a thread that
 * unlocks and locks again in a loop keeps it for as long as it likes. */
#ifndef RONDO_OS_LOCK_H
#define RONDO_OS_LOCK_H

#include "os/system.h"

#include <stdatomic.h>

struct lock {
  pthread_mutex_t mutex;
  atomic_int wanted; /* by this many threads */
};

#define LOCK_INITIALIZER \
  { PTHREAD_MUTEX_INITIALIZER, 0 }

static inline bool lock_try(struct lock *lock) { return pthread_mutex_trylock(&lock->mutex) == 0; }

static inline void lock_take(struct lock *lock) {
  if (lock_try(lock))
    return;
  lock->wanted++;
  pthread_mutex_lock(&lock->mutex);
  lock->wanted--;
}

static inline void lock_release(struct lock *lock) { pthread_mutex_unlock(&lock->mutex); }

static inline bool lock_is_wanted(const struct lock *lock) {
  return atomic_load_explicit(&lock->wanted, memory_order_relaxed) > 0;
}

/* Lets a thread that wants the lock have it, and then takes it back. */
static inline void lock_share(struct lock *lock) {
  int wanted = atomic_load_explicit(&lock->wanted, memory_order_relaxed);
  if (wanted == 0)
    return;
  lock_release(lock);
  for (int turn = 0; turn < 100 && lock->wanted >= wanted; turn++)
    thread_yield();
  lock_take(lock);
}

#endif
