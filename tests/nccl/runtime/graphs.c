/* Capture, and the graphs that it makes. */
#include "runtime.h"

/* CUDA 13's header declares only its successor, but drivers still export it. */
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status,
                                   unsigned long long *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, size_t *count);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
  return IN_CONTEXT(cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
  return IN_CONTEXT(cuStreamEndCapture(stream, graph));
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **dependencies,
                                     const cudaGraphEdgeData **edges, size_t *count) {
  if (edges)
    return noted(CUDA_ERROR_NOT_SUPPORTED);
  return IN_CONTEXT(cuStreamGetCaptureInfo_v2(stream, (CUstreamCaptureStatus *)status, id, graph,
                                              dependencies, count));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
  return cudaStreamGetCaptureInfo(stream, status, NULL, NULL, NULL, NULL, NULL);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
  return IN_CONTEXT(cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode));
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) {
  return IN_CONTEXT(cuGraphGetNodes(graph, nodes, count));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *runnable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return IN_CONTEXT(cuGraphInstantiateWithFlags(runnable, graph, flags));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  return IN_CONTEXT(cuGraphLaunch(runnable, stream));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) {
  return IN_CONTEXT(cuGraphExecDestroy(runnable));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return IN_CONTEXT(cuGraphDestroy(graph)); }
