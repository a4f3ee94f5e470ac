/* One rank's place in a job: its cables, its threads, and who is alive. rondo_init makes a node,
 * and the job's communicator and all its groups are the node's clients.
 *
 * Ranks, cables and ports here keep the numbers that they had at start-up. One lock guards the node
 * and all its clients. The monitor has its own, which is taken second. */
#ifndef RONDO_NODE_NODE_H
#define RONDO_NODE_NODE_H

#include "engine/engine.h"
#include "engine/spin.h"
#include "join/settings/job.h"
#include "link/external.h"
#include "node/monitor.h"
#include "node/relay_io.h"
#include "os/lock.h"

/* Something that has a client's engine to itself, in its turn. Any thread may advance it. A failure
 * ends the epoch. */
struct task {
  rondo_status (*advance)(struct task *task, bool *moved);
  bool is_done; /* `advance` sets it */
  STAILQ_ENTRY(task) entry;
};

/* A communicator, as the node sees it. */
struct client {
  struct engine engine;
  bool is_group; /* so its links are circuits */
  STAILQ_HEAD(, task) tasks;
  struct endpoint endpoint;
  int waits; /* that threads are in, for its calls */
  int bell;  /* rung when a task or an operation may have ended; or -1 */
  LIST_ENTRY(client) entry;
};

enum background_state {
  BACKGROUND_WORKING,
  BACKGROUND_WATCHING, /* asleep on the links */
  BACKGROUND_NAPPING,  /* since callers serve the relay often */
  BACKGROUND_PARKED,   /* since one caller has served it for long */
};

/* The node's own thread; see background.c. */
struct background {
  pthread_t thread;
  bool is_running, must_stop;
  bool runs_tasks;
  enum background_state state;
  bool is_summoned; /* to take over at once */
  int bell;
  struct pollfd *fds;
};

/* The callers that wait; see wait.c. */
struct callers {
  struct waiter *driver; /* or NULL */
  LIST_HEAD(, waiter) sleepers;
  bool driver_serves_relay;
  atomic_uint relay_turns; /* that callers have taken */
  struct spinner spinner;
  int driver_bell;
  struct pollfd *fds;
};

struct node {
  struct lock lock;
  struct job job;
  struct external_transport external;
  struct monitor *monitor;
  struct relay_io relay_io;
  bool has_relay;         /* a guest has none */
  bool *is_cut;           /* by cable, as of this epoch */
  uint64_t *incarnations; /* by port: of the links in use */
  struct route_map map;

  LIST_HEAD(, client) clients;
  int client_count, task_count;
  struct background background;
  struct callers callers;

  uint32_t epoch;
  uint32_t generation;  /* a recovery begins the next, but a growth does not */
  uint64_t collectives; /* that the job has started in this epoch, before it left */
  bool is_halted;       /* the generation has failed, and its tasks and operations are forgotten */
  bool has_left, program_has_failed;
  bool is_finalizing; /* all ranks have left, so links may close */
  bool is_closed;     /* all but its memory is gone, or goes once no thread waits */
  bool failure_returned;
  unsigned aborts; /* so far; leaving counts as one */
  rondo_interrupt_function *interrupt;
  void *interrupt_context;
  LIST_HEAD(, registration) registrations; /* of the program's memory */
  struct stats *stats;                     /* that its communicators keep; or NULL */

  /* See siblings.c. */
  LIST_ENTRY(node) entry;
  _Atomic(const void *) starter;
};

/* ---- Its life ---- */

/* Returns NULL if memory runs out. The caller then reads the job into it. */
struct node *node_new(void);

/* The steps to a node that works, in order. `engine` is the job's, which gets the data links. */
rondo_status node_equip(struct node *node, bool has_relay);
rondo_status node_connect(struct node *node, struct engine *engine);
rondo_status node_start_thread(struct node *node, bool runs_tasks);

/* A rank that rejoins calls this in place of the second, and after the last. It gives the view
 * that lets the rank in, or says why none did in the monitor's waiter's time. */
struct membership;
rondo_status node_await_admission(struct node *node, const struct membership **first);

/* Ends the waits of other threads, stops the node's own, and closes all but the data links, however
 * far the node got. */
void node_close(struct node *node);
void node_free(struct node *node);

/* ---- With the lock ---- */

/* A call holds the lock between these two. The second hands on whatever it leaves unfinished. */
static inline void node_enter(struct node *node) { lock_take(&node->lock); }
void node_leave(struct node *node);

/* The client's endpoint is ready to open. */
void node_add_client(struct node *node, struct client *client);
void node_remove_client(struct node *node, struct client *client);

/* Ends the client's operations at once, and closes its circuits when its tasks have ended. */
void node_leave_client(struct node *node, struct client *client);

/* Lets go of the lock until no thread waits for a client that has left. */
void node_await_callers(struct node *node, const struct client *client);

static inline void node_add_task(struct node *node, struct client *client, struct task *task) {
  STAILQ_INSERT_TAIL(&client->tasks, task, entry);
  node->task_count++;
}

/* RONDO_OK, or the epoch's first failure, which becomes the last error. Cheap. */
rondo_status node_check(struct node *node);

/* Tells the job of the failure in the last error, unless it has failed already. Returns as
 * node_check does. */
rondo_status node_fail(struct node *node, rondo_status status);

/* Lets go of every task and operation, and so of the program's buffers. */
void node_halt(struct node *node);

/* Takes up the connection by which a view has taken a port's cable back. Returns its data link, or
 * NULL if it has been lost again. */
struct link *node_reopen_port(struct node *node, int port, uint64_t incarnation);

/* After that. */
void node_enter_epoch(struct node *node, const struct membership *next);

#endif
