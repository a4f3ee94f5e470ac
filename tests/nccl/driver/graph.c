/* Graphs and their launches. A node keeps the arguments that it was captured with. */
#include "internal.h"

struct CUgraphExec_st {
  CUgraph graph;
  struct list objects;
  struct task *last_launch;
};

CUgraph graph_create(void) {
  CUgraph graph = handle_open(GRAPH, sizeof *graph);
  graph->references = 1;
  graph->capturing = true;
  return graph;
}

static void graph_drop(CUgraph graph) {
  if (--graph->references)
    return;
  FOR_EACH (struct CUgraphNode_st, node, graph->nodes) {
    list_clear(&node->earlier);
    free(node);
  }
  list_clear(&graph->nodes);
  free(graph);
}

void graph_destroy(CUgraph graph) {
  handle_close(GRAPH, graph);
  user_objects_release(&graph->objects, NULL);
  graph_drop(graph);
}

/* cuStreamGetCaptureInfo: a graph can't be destroyed while it is being captured. */
CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(NEEDS_INIT);
  REQUIRE(handle_is(GRAPH, graph), INVALID_VALUE);
  REQUIRE(!graph->capturing, ILLEGAL_STATE);
  graph_destroy(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
  ENTER(NEEDS_INIT);
  REQUIRE(handle_is(GRAPH, graph) && count, INVALID_VALUE);
  for (size_t i = 0; nodes && i < *count; i++)
    nodes[i] = i < graph->nodes.count ? graph->nodes.items[i] : NULL;
  if (!nodes || *count > graph->nodes.count)
    *count = graph->nodes.count;
  return CUDA_SUCCESS;
}

/* Guide, "CUDA User Objects": an executable graph takes references of its own. */
CUresult cuGraphInstantiateWithFlags(CUgraphExec *runnable, CUgraph graph,
                                     unsigned long long flags) {
  (void)flags; /* they concern allocations and kernels */
  ENTER(NEEDS_CONTEXT);
  REQUIRE(runnable && handle_is(GRAPH, graph), INVALID_VALUE);
  REQUIRE(!graph->capturing, ILLEGAL_STATE);
  *runnable = handle_open(RUNNABLE, sizeof **runnable);
  (*runnable)->graph = graph;
  graph->references++;
  user_objects_share(&(*runnable)->objects, &graph->objects);
  return CUDA_SUCCESS;
}

/* cuGraphExecDestroy: a launch that is under way goes on. */
CUresult cuGraphExecDestroy(CUgraphExec runnable) {
  ENTER(NEEDS_INIT);
  REQUIRE(handle_is(RUNNABLE, runnable), INVALID_VALUE);
  handle_close(RUNNABLE, runnable);
  user_objects_release(&runnable->objects, runnable->last_launch);
  task_keep(&runnable->last_launch, NULL);
  graph_drop(runnable->graph);
  free(runnable);
  return CUDA_SUCCESS;
}

/* Undocumented: a launch whose external event has been destroyed or captured. It is refused. */
static bool events_are_usable(CUgraph graph) {
  FOR_EACH (struct CUgraphNode_st, node, graph->nodes) {
    if (node->recorded && !handle_is(EVENT, node->recorded))
      return false;
    if (node->awaited && (!handle_is(EVENT, node->awaited) || node->awaited->capture_id))
      return false;
  }
  return true;
}

/* cuGraphAddEventRecordNode: every launch records the event. Undocumented, though NCCL relies on
 * it: event nodes take effect as the launch is enqueued, as if they had been called just then. */
static void launch_node(CUgraphNode node, struct task *start, struct task *end) {
  node->task = task_create(node->action);
  if (!node->earlier.count)
    task_follow(node->task, start);
  FOR_EACH (struct CUgraphNode_st, earlier, node->earlier)
    (node->earlier.count == 1 ? task_queue_behind : task_follow)(node->task, earlier->task);
  if (node->awaited)
    task_follow(node->task, node->awaited->task);
  if (node->recorded)
    event_set(node->recorded, node->task);
  task_follow(end, node->task);
  task_submit(node->task);
}

/* cuGraphLaunch: a launch follows the stream's work and the graph's earlier launches. Guide,
 * "Graph Structure": within it, only the edges give an order. No launch can be captured here. */
CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  TRY(stream_use(&stream));
  REQUIRE(handle_is(RUNNABLE, runnable) && events_are_usable(runnable->graph), INVALID_VALUE);
  if (stream->capture)
    return capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  struct task *start = stream_begin(stream, (struct action){.kind = MARK});
  struct task *end = task_create((struct action){.kind = MARK});
  task_follow(start, runnable->last_launch);
  task_follow(end, start);
  task_submit(start); /* no task runs until this call lets go of the lock */
  FOR_EACH (struct CUgraphNode_st, node, runnable->graph->nodes)
    launch_node(node, start, end);
  task_keep(&runnable->last_launch, end);
  stream_submit(stream, end);
  return CUDA_SUCCESS;
}
