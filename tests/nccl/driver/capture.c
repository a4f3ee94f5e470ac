/* The capture of streams into a graph, and what it forbids meanwhile. */
#include "internal.h"

static struct list captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

struct capture *capture_with_id(uint64_t id) {
  FOR_EACH (struct capture, capture, captures)
    if (capture->id == id)
      return capture;
  return NULL;
}

CUgraphNode capture_add(CUstream stream, struct action action) {
  CUgraphNode node = zeroed(sizeof *node);
  node->action = action;
  node->earlier = stream->frontier;
  stream->frontier = (struct list){0};
  list_append(&stream->frontier, node);
  list_append(&stream->capture->graph->nodes, node);
  return node;
}

/* ---- Prohibitions ---- */

/* Guide, "Invalidation": a forbidden call spoils the captures that it concerns. */
CUresult capture_invalidate(struct capture *capture, CUresult error) {
  if (capture)
    capture->invalidated = true;
  return error;
}

/* cuThreadExchangeStreamCaptureMode gives this rule, but only cudaMalloc as an unsafe call. The
 * stand-in counts all that allocate, free, wait for the device or ask about its progress. */
static bool forbids_unsafe_call(const struct capture *capture) {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
    return false;
  if (pthread_equal(capture->thread, pthread_self()))
    return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
         capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_allows_unsafe_call(void) {
  CUresult result = CUDA_SUCCESS;
  FOR_EACH (struct capture, capture, captures)
    if (forbids_unsafe_call(capture))
      result = capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return result;
}

/* cuStreamIsCapturing: the legacy stream is unusable while a blocking stream captures. */
CUresult capture_allows_legacy_stream(CUcontext context) {
  CUresult result = CUDA_SUCCESS;
  FOR_EACH (struct CUstream_st, stream, context->streams)
    if (stream->capture && stream_is_blocking(stream))
      result = capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  return result;
}

/* Guide, "Prohibited and Unhandled Operations": nor may a context be awaited, in any mode. */
CUresult capture_allows_context_wait(CUcontext context) {
  CUresult result = CUDA_SUCCESS;
  FOR_EACH (struct CUstream_st, stream, context->streams)
    if (stream->capture)
      result = capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return result;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  ENTER(NEEDS_INIT);
  REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
  CUstreamCaptureMode before = thread_mode;
  thread_mode = *mode;
  *mode = before;
  return CUDA_SUCCESS;
}

/* ---- Beginning and ending ---- */

/* cuStreamBeginCapture: not on the legacy stream, nor on one that captures already. */
CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  static uint64_t last_id;
  ENTER(NEEDS_CONTEXT);
  TRY(stream_find(&stream));
  REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, INVALID_VALUE);
  REQUIRE(stream != stream->context->legacy, STREAM_CAPTURE_UNSUPPORTED);
  REQUIRE(!stream->capture, ILLEGAL_STATE);
  stream->capture = zeroed(sizeof *stream->capture);
  *stream->capture =
      (struct capture){++last_id, mode, pthread_self(), stream, .graph = graph_create()};
  list_append(&captures, stream->capture);
  return CUDA_SUCCESS;
}

/* Guide, "Cross-stream Dependencies and Events": every branch must lead back to the origin.
 * Undocumented: a stream that joined and added no node. It passes. */
static bool is_joined(const struct capture *capture) {
  FOR_EACH (struct CUgraphNode_st, node, capture->origin->frontier)
    node->joined = true;
  const struct list *nodes = &capture->graph->nodes;
  for (size_t i = nodes->count; i-- > 0;) {
    CUgraphNode node = nodes->items[i];
    if (!node->joined)
      return false;
    FOR_EACH (struct CUgraphNode_st, earlier, node->earlier)
      earlier->joined = true;
  }
  return true;
}

/* cuStreamEndCapture: only a relaxed capture may end on another thread. */
static CUresult verdict(const struct capture *capture) {
  REQUIRE(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
              pthread_equal(capture->thread, pthread_self()),
          STREAM_CAPTURE_WRONG_THREAD);
  REQUIRE(!capture->invalidated, STREAM_CAPTURE_INVALIDATED);
  REQUIRE(is_joined(capture), STREAM_CAPTURE_UNJOINED);
  return CUDA_SUCCESS;
}

static void end(struct capture *capture) {
  FOR_EACH (struct CUstream_st, stream, capture->origin->context->streams)
    if (stream->capture == capture) {
      stream->capture = NULL;
      list_clear(&stream->frontier);
    }
  list_remove(&captures, capture);
  free(capture);
}

/* cuStreamEndCapture: it ends on the stream where it began, and a spoiled one gives no graph. */
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_find(&stream));
  REQUIRE(graph, INVALID_VALUE);
  *graph = NULL;
  struct capture *capture = stream->capture;
  REQUIRE(capture, ILLEGAL_STATE);
  if (capture->origin != stream)
    return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  CUresult result = verdict(capture);
  capture->graph->capturing = false;
  if (result)
    graph_destroy(capture->graph);
  else
    *graph = capture->graph;
  end(capture);
  return result;
}

/* ---- Queries ---- */

/* cuStreamIsCapturing: asking the legacy stream fails while it is unusable, but spoils nothing. */
static CUresult status_of(CUstream stream, CUstreamCaptureStatus *status) {
  if (stream == stream->context->legacy)
    FOR_EACH (struct CUstream_st, other, stream->context->streams)
      REQUIRE(!other->capture || !stream_is_blocking(other), STREAM_CAPTURE_IMPLICIT);
  *status = !stream->capture               ? CU_STREAM_CAPTURE_STATUS_NONE
            : stream->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                           : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return CUDA_SUCCESS;
}

/* cuStreamGetCaptureInfo: all but the status is optional, and valid only in an active capture. */
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, uint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies,
                                   size_t *dependency_count) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_find(&stream));
  REQUIRE(status, INVALID_VALUE);
  TRY(status_of(stream, status));
  if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return CUDA_SUCCESS;
  if (id)
    *id = stream->capture->id;
  if (graph)
    *graph = stream->capture->graph;
  if (dependencies)
    *dependencies = (const CUgraphNode *)stream->frontier.items;
  if (dependency_count)
    *dependency_count = stream->frontier.count;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return cuStreamGetCaptureInfo_v2(stream, status, NULL, NULL, NULL, NULL);
}
