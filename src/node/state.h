/* What a node holds. Only the files of this folder see it; others have node.h. */
#ifndef RONDO_NODE_STATE_H
#define RONDO_NODE_STATE_H

#include "node/node.h"
#include "node/shared_relay.h"
#include "node/sleepers.h"

struct background_thread {
  pthread_t thread;
  bool is_running;
};

struct node {
  /* These are fixed once the node works. */
  struct job job;
  struct external_transport external;
  struct monitor *monitor;
  bool has_relay; /* a guest may have none */
  bool has_task_thread;
  struct client *job_client;

  /* These change only under both the job's lock and the relay's. */
  struct route_map map;
  bool *is_cut;           /* by cable, as of this epoch */
  uint64_t *incarnations; /* by port: of the links in use */
  uint32_t epoch;
  _Atomic uint32_t generation; /* a recovery begins the next, but a growth does not */

  atomic_bool is_halted;     /* the generation has failed */
  atomic_bool is_finalizing; /* all ranks have left, so links may close */
  atomic_bool is_closed;     /* all but its memory is gone, or goes once no thread waits */
  atomic_bool failure_returned, program_has_failed;
  atomic_uint aborts; /* so far; leaving counts as one */
  atomic_int draining_groups;

  struct lock lock; /* for these */
  LIST_HEAD(, client) clients;
  int client_count;
  LIST_HEAD(, registration) registrations;

  struct shared_relay relay;

  struct sleepers sleepers; /* whose lock is also for these */
  LIST_HEAD(, client) unattended;
  atomic_int unattended_count;
  rondo_interrupt_function *_Atomic interrupt;
  void *interrupt_context;

  struct background_thread relay_thread, task_thread;

  /* See siblings.c. */
  LIST_ENTRY(node) entry;
  _Atomic(const void *) starter;
  atomic_int requests; /* among the tasks of all clients */
};

void node_remove_all_memory(struct node *node);

/* Brings a newcomer to where the members were before the growth that lets it in. */
void node_catch_up(struct node *node, const struct membership *first);

#endif
