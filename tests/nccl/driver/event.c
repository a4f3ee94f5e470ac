/* Events, outside captures and in them. */
#include "internal.h"

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(event, INVALID_VALUE);
  *event = handle_open(EVENT, sizeof **event);
  (*event)->context = current_context();
  (*event)->flags = flags;
  return CUDA_SUCCESS;
}

void event_set(CUevent event, struct task *task) {
  task_keep(&event->task, task);
  event->capture_id = 0;
  list_clear(&event->frontier);
}

/* cuEventDestroy: it does not wait, and waits that are enqueued already stay. */
CUresult cuEventDestroy_v2(CUevent event) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(handle_is(EVENT, event), INVALID_HANDLE);
  handle_close(EVENT, event);
  event_set(event, NULL);
  free(event);
  return CUDA_SUCCESS;
}

/* cuEventRecordWithFlags: the event and the stream share a context, a record replaces the last
 * one, and the EXTERNAL flag needs a capture. Undocumented: that an external record leaves the
 * event as it is until the graph is launched. */
CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_use(&stream));
  REQUIRE(handle_is(EVENT, event) && event->context == stream->context, INVALID_HANDLE);
  REQUIRE(flags <= CU_EVENT_RECORD_EXTERNAL, INVALID_VALUE);
  REQUIRE(!flags || stream->capture, ILLEGAL_STATE);
  if (flags) {
    capture_add(stream, (struct action){.kind = MARK})->recorded = event;
  } else if (stream->capture) {
    event_set(event, NULL);
    event->capture_id = stream->capture->id;
    list_merge(&event->frontier, &stream->frontier);
  } else {
    stream_enqueue(stream, (struct action){.kind = MARK});
    event_set(event, stream_last(stream));
  }
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return cuEventRecordWithFlags(event, stream, 0);
}

/* Guide, "Cross-stream Dependencies and Events": the stream joins the event's capture. "Prohibited
 * and Unhandled Operations": not if it is in another, or is the legacy stream. Undocumented: a
 * wait after that capture has ended, or with the EXTERNAL flag. Both are refused. */
static CUresult wait_for_captured(CUstream stream, CUevent event, bool external) {
  struct capture *capture = capture_with_id(event->capture_id);
  if (!capture || external)
    return capture_invalidate(stream->capture, CUDA_ERROR_CAPTURED_EVENT);
  REQUIRE(!capture->invalidated, STREAM_CAPTURE_INVALIDATED);
  if (stream == stream->context->legacy)
    return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (stream->capture && stream->capture != capture) {
    capture_invalidate(stream->capture, CUDA_SUCCESS);
    return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  stream->capture = capture;
  list_merge(&stream->frontier, &event->frontier);
  return CUDA_SUCCESS;
}

/* cuStreamWaitEvent: the EXTERNAL flag needs a capture. Guide, "Prohibited and Unhandled
 * Operations": a capture needs that flag to wait for an event that it did not record. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_use(&stream));
  REQUIRE(handle_is(EVENT, event), INVALID_HANDLE);
  REQUIRE(flags <= CU_EVENT_WAIT_EXTERNAL, INVALID_VALUE);
  REQUIRE(!flags || stream->capture, ILLEGAL_STATE);
  if (event->capture_id)
    return wait_for_captured(stream, event, flags);
  if (flags) {
    capture_add(stream, (struct action){.kind = MARK})->awaited = event;
  } else if (stream->capture) {
    return capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  } else {
    struct task *recorded = NULL; /* the event may change while this waits for room */
    task_keep(&recorded, event->task);
    struct task *wait = stream_begin(stream, (struct action){.kind = MARK});
    task_follow(wait, recorded);
    stream_submit(stream, wait);
    task_keep(&recorded, NULL);
  }
  return CUDA_SUCCESS;
}

/* cuThreadExchangeStreamCaptureMode: in no mode may a thread ask about a captured event. */
static CUresult examine(CUevent event) {
  REQUIRE(handle_is(EVENT, event), INVALID_HANDLE);
  if (event->capture_id)
    return capture_invalidate(capture_with_id(event->capture_id), CUDA_ERROR_CAPTURED_EVENT);
  return capture_allows_unsafe_call();
}

/* cuEventRecord: an event that was never recorded counts as complete. */
CUresult cuEventQuery(CUevent event) {
  ENTER(NEEDS_INIT);
  TRY(examine(event));
  return task_done(event->task) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER(NEEDS_CONTEXT);
  TRY(examine(event));
  task_await(event->task);
  return CUDA_SUCCESS;
}

/* cuEventElapsedTime: both events keep time, have been recorded, and are complete. */
static CUresult has_time(CUevent event) {
  TRY(examine(event));
  REQUIRE(event->task && !(event->flags & CU_EVENT_DISABLE_TIMING), INVALID_HANDLE);
  return task_done(event->task) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
  ENTER(NEEDS_CONTEXT);
  TRY(has_time(start));
  TRY(has_time(end));
  *milliseconds = (float)(task_end_ns(end->task) - task_end_ns(start->task)) / 1e6F;
  return CUDA_SUCCESS;
}
