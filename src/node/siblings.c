/* A process may have several nodes, from several calls of rondo_init. If a thread has started
 * requests on one and waits on another, ranks that wait in the opposite order would never meet. So
 * a thread that waits also moves what it has started elsewhere. */
#include "node/progress.h"

enum { ROUNDS_A_VISIT = 16 };

static struct lock lock = LOCK_INITIALIZER;
static LIST_HEAD(, node) nodes;
static atomic_int node_count;

/* A child of fork has none of its parent's nodes. */
static void forget_all(void) {
  lock = (struct lock)LOCK_INITIALIZER;
  LIST_INIT(&nodes);
  node_count = 0;
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_all); }

void siblings_add(struct node *node) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  lock_take(&lock);
  LIST_INSERT_HEAD(&nodes, node, entry);
  node_count++;
  lock_release(&lock);
}

void siblings_remove(struct node *node) {
  lock_take(&lock);
  LIST_REMOVE(node, entry);
  node_count--;
  lock_release(&lock);
}

/* The caller holds another node's lock, so it must not wait for this one's. */
static bool visit(struct node *node) {
  if (!lock_try(&node->lock))
    return true;
  struct duties duties = {progress_has_group_tasks(node), true};
  for (int round = 0; round < ROUNDS_A_VISIT; round++) {
    bool moved = progress_advance(node, duties);
    if (!progress_poll(node, duties) && !moved && !progress_go_idle(node))
      break;
  }
  bool has_tasks = progress_has_tasks(node);
  if (!has_tasks)
    node->starter = NULL;
  node_leave(node);
  return has_tasks;
}

bool siblings_advance(const struct node *node) {
  if (node_count < 2)
    return false;
  bool any_left = false;
  struct node *sibling;
  lock_take(&lock);
  LIST_FOREACH(sibling, &nodes, entry) {
    if (sibling != node && sibling->starter == thread_identity())
      any_left |= visit(sibling);
  }
  lock_release(&lock);
  return any_left;
}
