/* What the stand-in's files share. One lock guards it all, and only a wait lets go of it. */
#ifndef RONDO_TESTS_STAND_IN_INTERNAL_H
#define RONDO_TESTS_STAND_IN_INTERNAL_H

#include "stand_in.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call)            \
  do {                       \
    CUresult tried = (call); \
    if (tried)               \
      return tried;          \
  } while (0)

#define REQUIRE(condition, error) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_##error)

/* ---- basics.c ---- */

_Noreturn void die(const char *why);
void *zeroed(size_t bytes);

/* Pointers, in the order in which they were added. */
struct list {
  void **items;
  size_t count, room;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are a type and a name */
#define FOR_EACH(type, item, list)                                                             \
  for (size_t item##_index = 0, item##_going = 1; item##_going && item##_index < (list).count; \
       item##_index++)                                                                         \
    for (type *item = (item##_going = 0, (list).items[item##_index]); !item##_going;           \
         item##_going = 1)
/* NOLINTEND(bugprone-macro-parentheses) */

void list_append(struct list *list, void *item);
void list_merge(struct list *list, const struct list *other); /* adds the items that it lacks */
void list_remove(struct list *list, const void *item);
void list_clear(struct list *list);

/* Handles are looked up before they are followed, so a stale or a wild one is refused. */
enum handle_kind { STREAM, EVENT, GRAPH, RUNNABLE, USER_OBJECT, HANDLE_KINDS };
void *handle_open(enum handle_kind kind, size_t bytes);
void handle_close(enum handle_kind kind, void *handle); /* which frees nothing */
bool handle_is(enum handle_kind kind, const void *handle);

/* ---- chance.c ---- */

void chance_seed(uint64_t seed, bool prompt);
bool hostile(void);
uint64_t chance_below(uint64_t limit);
bool one_in(unsigned odds); /* never, unless hostile */

/* ---- context.c ---- */

enum { MOST_DEVICES = 16 };
#define DEVICE_BYTES ((size_t)16 << 30)

struct CUctx_st {
  CUdevice device;
  unsigned references;
  unsigned long long id;
  size_t allocated;
  CUstream legacy;
  struct list streams;
};

extern pthread_mutex_t driver_lock;
extern _Thread_local bool on_device_thread;

/* Begins an exported function, which then holds the lock until it returns. */
#define ENTER(need)                                               \
  __attribute__((cleanup(leave))) CUresult entered = enter(need); \
  TRY(entered)

enum need { NEEDS_INIT, NEEDS_CONTEXT };
CUresult enter(enum need need);
void leave(const CUresult *entered);
CUcontext current_context(void);

/* ---- memory.c ---- */

enum memory_kind { INVALID_MEMORY, PAGEABLE, PINNED, ON_DEVICE };

/* A range of addresses, as it was when work on it was enqueued. */
struct place {
  CUdeviceptr address;
  enum memory_kind kind;
  bool mapped; /* the device can address it */
};

struct place place_at(CUdeviceptr address, size_t bytes);
void *place_bytes(struct place place, size_t bytes); /* dies if they have been freed since */

/* ---- device.c ---- */

struct action {
  enum { MARK, COPY, FILL, WRITE_VALUE, WAIT_VALUE, CALL } kind;
  struct place to, from;
  size_t bytes;
  uint32_t value;
  unsigned comparison;
  CUhostFn function;
  void *data;
  void *staging; /* freed when the action is done */
};

/* An action that the device has been given. Whoever keeps one holds a reference. */
struct task;

void device_start(void);
struct task *task_create(struct action action);
void task_follow(struct task *task, struct task *earlier);       /* which may be NULL */
void task_queue_behind(struct task *task, struct task *earlier); /* its stream's last */
void task_submit(struct task *task);                             /* takes the creator's reference */
void task_submit_aside(struct task *task);               /* and never shares a hardware queue */
void task_keep(struct task **holder, struct task *task); /* and drops what was held */
bool task_done(const struct task *task);                 /* as NULL is */
int64_t task_end_ns(const struct task *task);
void task_await(struct task *task);

/* ---- stream.c ---- */

enum { QUEUE_DEPTH = 256 };

struct CUstream_st {
  CUcontext context;
  unsigned long long id;
  unsigned flags;
  int priority;
  bool destroyed;
  struct task *queue[QUEUE_DEPTH]; /* the latest tasks, as a ring */
  size_t enqueued;
  struct capture *capture;
  struct list frontier; /* the nodes that the next captured one will follow */
};

CUresult stream_find(CUstream *stream); /* replaces the special handles */
CUresult stream_use(CUstream *stream);  /* and refuses a stream that can take no work */
bool stream_is_blocking(CUstream stream);
struct task *stream_begin(CUstream stream, struct action action); /* may wait for room */
void stream_submit(CUstream stream, struct task *task);
void stream_enqueue(CUstream stream, struct action action); /* or captures */
struct task *stream_last(CUstream stream);
void stream_await(CUstream stream);
void context_await(CUcontext context);

/* ---- event.c ---- */

struct CUevent_st {
  CUcontext context;
  unsigned flags;
  struct task *task;    /* its last record outside a capture */
  uint64_t capture_id;  /* of the capture that recorded it since, or 0 */
  struct list frontier; /* and of that capture's stream */
};

void event_set(CUevent event, struct task *task);

/* ---- graph.c ---- */

struct CUgraphNode_st {
  struct action action;
  CUevent awaited, recorded; /* for an external event's node */
  struct list earlier;
  bool joined;       /* scratch for the end of the capture */
  struct task *task; /* scratch for a launch */
};

struct CUgraph_st {
  struct list nodes; /* each after all that it follows */
  struct list objects;
  unsigned references;
  bool capturing;
};

CUgraph graph_create(void);
void graph_destroy(CUgraph graph);

/* ---- user_object.c ---- */

void user_objects_share(struct list *objects, const struct list *with);
void user_objects_release(struct list *objects, struct task *after);

/* ---- capture.c ---- */

struct capture {
  uint64_t id;
  CUstreamCaptureMode mode;
  pthread_t thread;
  CUstream origin;
  CUgraph graph;
  bool invalidated;
};

struct capture *capture_with_id(uint64_t id); /* NULL once it has ended */
CUgraphNode capture_add(CUstream stream, struct action action);
CUresult capture_invalidate(struct capture *capture, CUresult error); /* returns the error */
CUresult capture_allows_unsafe_call(void);
CUresult capture_allows_legacy_stream(CUcontext context);
CUresult capture_allows_context_wait(CUcontext context);

#endif
