#include "node/sleepers.h"

#include "base/util.h"

#include <assert.h>
#include <stdlib.h>

static struct sleeper *sleeper_new(void) {
  struct sleeper *s = calloc(1, sizeof *s);
  if (s)
    s->bell = -1;
  return s;
}

rondo_status sleepers_add_spare(struct sleepers *all, size_t fds) {
  struct sleeper *s = sleeper_new();
  if (!s)
    return FAIL_NO_MEMORY();
  lock_take(&all->lock);
  LIST_INSERT_HEAD(&all->spare, s, entry);
  rondo_status status = sleeper_add_fds(s, fds) ? bell_open(&s->bell) : FAIL_NO_MEMORY();
  lock_release(&all->lock);
  return status;
}

struct sleeper *sleepers_enrol(struct sleepers *all, struct interests interests, double seconds) {
  lock_take(&all->lock);
  struct sleeper *s = LIST_FIRST(&all->spare);
  if (s)
    LIST_REMOVE(s, entry);
  else
    s = sleeper_new();
  if (s) {
    if (s->bell < 0)
      bell_open(&s->bell);
    s->interests = interests;
    s->fd_count = 0;
    s->seconds = s->bell < 0 ? MIN(seconds, BLIND_NAP_SECONDS) : seconds;
    LIST_INSERT_HEAD(&all->enrolled, s, entry);
  }
  lock_release(&all->lock);
  return s;
}

void sleepers_withdraw(struct sleepers *all, struct sleeper *sleeper) {
  lock_take(&all->lock);
  LIST_REMOVE(sleeper, entry);
  if (atomic_exchange(&sleeper->is_woken, false) && sleeper->bell >= 0)
    bell_silence(sleeper->bell);
  LIST_INSERT_HEAD(&all->spare, sleeper, entry);
  lock_release(&all->lock);
}

void sleepers_clear(struct sleepers *all) {
  lock_take(&all->lock);
  assert(LIST_EMPTY(&all->enrolled));
  for (struct sleeper *s = LIST_FIRST(&all->spare), *next; s; s = next) {
    next = LIST_NEXT(s, entry);
    descriptor_close(&s->bell);
    free(s->fds);
    free(s);
  }
  LIST_INIT(&all->spare);
  lock_release(&all->lock);
}

struct pollfd *sleeper_add_fds(struct sleeper *s, size_t count) {
  if (s->fd_count + count >= s->fd_room) {
    size_t room = 2 * (s->fd_count + count) + 16;
    struct pollfd *fds = reallocarray(s->fds, room, sizeof *fds);
    if (!fds) {
      s->seconds = MIN(s->seconds, BLIND_NAP_SECONDS);
      return NULL;
    }
    s->fds = fds;
    s->fd_room = room;
  }
  s->fd_count += count;
  return s->fds + s->fd_count - count;
}

void sleeper_sleep(struct sleeper *s) {
  struct pollfd *bell = sleeper_add_fds(s, 1);
  if (bell)
    *bell = (struct pollfd){s->bell, POLLIN, 0};
  poll_for(s->fds, s->fd_count, s->seconds);
  s->fd_count -= bell != NULL;
}

void sleeper_wake(struct sleeper *sleeper) {
  if (!atomic_exchange(&sleeper->is_woken, true) && sleeper->bell >= 0)
    bell_ring(sleeper->bell);
}

void sleepers_wake_all(struct sleepers *all) {
  struct sleeper *s;
  lock_take(&all->lock);
  LIST_FOREACH(s, &all->enrolled, entry) { sleeper_wake(s); }
  lock_release(&all->lock);
}

void sleepers_wake(struct sleepers *all, struct interests news) {
  struct sleeper *s;
  LIST_FOREACH(s, &all->enrolled, entry) {
    const struct interests *its = &s->interests;
    if ((news.client && its->client == news.client) || (news.in_unattended && its->in_unattended) ||
        (news.in_requests && its->in_requests))
      sleeper_wake(s);
  }
}

void sleepers_lock_and_wake(struct sleepers *all, struct interests news) {
  lock_take(&all->lock);
  sleepers_wake(all, news);
  lock_release(&all->lock);
}
