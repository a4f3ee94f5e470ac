/* Both give way to any other thread that wants the lock. Neither looks for failures or deadlines:
 * their rounds and spins are bounded, and the wait that follows does. */
#include "node/haste.h"

#include "node/progress.h"

enum { MOST_ROUNDS = 16 };

struct lone_engine {
  struct engine *engine;
  const struct lock *lock;
};

static bool poll_or_give_way(void *subject) {
  struct lone_engine *lone = subject;
  return engine_poll(lone->engine) || lock_is_wanted(lone->lock);
}

enum haste hasten_task(struct node *node, struct client *client, const struct task *task) {
  if (client->is_group || node->callers.driver || node->task_count > 1)
    return HASTE_NO_USE;
  struct lone_engine lone = {&client->engine, &node->lock};
  for (int round = 0; round < MOST_ROUNDS && !lock_is_wanted(&node->lock); round++) {
    bool moved = progress_advance_client(node, client);
    if (task->is_done)
      return HASTE_DONE;
    if (node->is_halted)
      break;
    if (engine_poll(&client->engine) || moved)
      continue;
    if (!spin(&node->callers.spinner, clock_now(), poll_or_give_way, &lone))
      return HASTE_SPUN_IN_VAIN;
  }
  return HASTE_NO_USE;
}

static bool listen_or_give_way(void *subject) {
  struct node *node = subject;
  return relay_io_listen(&node->relay_io) || lock_is_wanted(&node->lock);
}

enum haste hasten_receive(struct node *node, const struct message_op *op) {
  if (node->callers.driver || progress_has_tasks(node))
    return HASTE_NO_USE;
  callers_count_relay_turn(&node->callers);
  for (int round = 0; round < MOST_ROUNDS && op->state == MESSAGE_OP_UNMATCHED; round++) {
    if (relay_has_output(&node->relay_io.relay) || lock_is_wanted(&node->lock))
      break;
    if (!spin(&node->callers.spinner, clock_now(), listen_or_give_way, node))
      return HASTE_SPUN_IN_VAIN;
  }
  return message_op_has_ended(op) ? HASTE_DONE : HASTE_NO_USE;
}
