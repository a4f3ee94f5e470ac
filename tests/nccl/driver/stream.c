/* Streams, and the order that they give to tasks. */
#include "internal.h"

enum { HIGHEST_PRIORITY = -5 };

static _Thread_local CUstream per_thread[MOST_DEVICES];

static CUstream stream_create(unsigned flags) {
  static unsigned long long last_id;
  CUstream stream = handle_open(STREAM, sizeof *stream);
  stream->context = current_context();
  stream->id = ++last_id;
  stream->flags = flags;
  list_append(&stream->context->streams, stream);
  return stream;
}

CUresult stream_find(CUstream *stream) {
  CUcontext context = current_context();
  if (*stream && *stream != CU_STREAM_LEGACY && *stream != CU_STREAM_PER_THREAD)
    return handle_is(STREAM, *stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  CUstream *special =
      *stream == CU_STREAM_PER_THREAD ? &per_thread[context->device] : &context->legacy;
  if (!*special)
    *special = stream_create(0);
  *stream = *special;
  return CUDA_SUCCESS;
}

/* Guide, "Invalidation": a spoiled capture's streams refuse everything but its end. */
CUresult stream_use(CUstream *stream) {
  TRY(stream_find(stream));
  if (*stream == (*stream)->context->legacy)
    return capture_allows_legacy_stream((*stream)->context);
  REQUIRE(!(*stream)->capture || !(*stream)->capture->invalidated, STREAM_CAPTURE_INVALIDATED);
  return CUDA_SUCCESS;
}

bool stream_is_blocking(CUstream stream) { return !(stream->flags & CU_STREAM_NON_BLOCKING); }

struct task *stream_last(CUstream stream) {
  return stream->queue[(stream->enqueued + QUEUE_DEPTH - 1) % QUEUE_DEPTH];
}

/* "Stream synchronization behavior": the legacy stream and the blocking streams, which include
 * the per-thread ones, wait for each other. */
static bool follows(CUstream stream, CUstream other) {
  CUstream legacy = stream->context->legacy;
  return (stream == legacy && stream_is_blocking(other)) ||
         (other == legacy && stream_is_blocking(stream));
}

/* "API synchronization behavior": any call may block for want of resources. The depth of a real
 * queue is undocumented. */
struct task *stream_begin(CUstream stream, struct action action) {
  while (!task_done(stream->queue[stream->enqueued % QUEUE_DEPTH]))
    task_await(stream->queue[stream->enqueued % QUEUE_DEPTH]);
  struct task *task = task_create(action);
  task_queue_behind(task, stream_last(stream));
  FOR_EACH (struct CUstream_st, other, stream->context->streams)
    if (other != stream && follows(stream, other))
      task_follow(task, stream_last(other));
  return task;
}

void stream_submit(CUstream stream, struct task *task) {
  task_keep(&stream->queue[stream->enqueued++ % QUEUE_DEPTH], task);
  task_submit(task);
}

void stream_enqueue(CUstream stream, struct action action) {
  if (stream->capture)
    capture_add(stream, action);
  else
    stream_submit(stream, stream_begin(stream, action));
}

/* ---- Waiting ---- */

/* Whether a wait for the stream includes the other. Without a stream, it includes all. */
static bool is_awaited(CUstream other, CUstream stream) {
  bool included = !stream || stream == other ||
                  (stream == stream->context->legacy && stream_is_blocking(other));
  return included && !task_done(stream_last(other));
}

static void await(CUcontext context, CUstream stream) {
  struct list tasks = {0}; /* each held, as the streams may change during the wait */
  FOR_EACH (struct CUstream_st, other, context->streams)
    if (is_awaited(other, stream)) {
      struct task *held = NULL;
      task_keep(&held, stream_last(other));
      list_append(&tasks, held);
    }
  FOR_EACH (struct task, task, tasks) {
    task_await(task);
    task_keep(&task, NULL);
  }
  list_clear(&tasks);
}

void stream_await(CUstream stream) { await(stream->context, stream); }

void context_await(CUcontext context) { await(context, NULL); }

/* Guide, "Prohibited and Unhandled Operations": a capturing stream has no progress to ask about. */
static CUresult stream_examine(CUstream *stream) {
  TRY(stream_use(stream));
  if ((*stream)->capture)
    return capture_invalidate((*stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return capture_allows_unsafe_call();
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_examine(&stream));
  stream_await(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_examine(&stream));
  FOR_EACH (struct CUstream_st, other, stream->context->streams)
    REQUIRE(!is_awaited(other, stream), NOT_READY);
  return CUDA_SUCCESS;
}

/* ---- Lifetime and properties ---- */

/* cuStreamCreateWithPriority: a priority is clamped, and is only a hint. This device ignores it. */
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(stream && flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
  *stream = stream_create(flags);
  if (priority < 0)
    (*stream)->priority = priority < HIGHEST_PRIORITY ? HIGHEST_PRIORITY : priority;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}

static void free_finished_streams(CUcontext context) {
  for (size_t i = context->streams.count; i-- > 0;) {
    CUstream stream = context->streams.items[i];
    if (!stream->destroyed || stream->capture || !task_done(stream_last(stream)))
      continue;
    list_remove(&context->streams, stream);
    for (int k = 0; k < QUEUE_DEPTH; k++)
      task_keep(&stream->queue[k], NULL);
    free(stream);
  }
}

/* cuStreamDestroy: it returns at once, and the stream's work goes on. */
CUresult cuStreamDestroy_v2(CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(handle_is(STREAM, stream), INVALID_HANDLE);
  handle_close(STREAM, stream);
  stream->destroyed = true;
  free_finished_streams(stream->context);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_find(&stream));
  *id = stream->id;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_find(&stream));
  *flags = stream->flags;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetPriority(CUstream stream, int *priority) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_find(&stream));
  *priority = stream->priority;
  return CUDA_SUCCESS;
}
