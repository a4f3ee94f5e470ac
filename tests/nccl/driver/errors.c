/* The names and descriptions of results. */
#include "internal.h"

#define ERROR(name, text) \
  { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }

static const struct result {
  CUresult code;
  const char *name, *text;
} results[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "success"},
    ERROR(INVALID_VALUE, "an argument or an address is invalid"),
    ERROR(OUT_OF_MEMORY, "memory has run out"),
    ERROR(NOT_INITIALIZED, "cuInit has not succeeded"),
    ERROR(NO_DEVICE, "there is no device"),
    ERROR(INVALID_DEVICE, "no device has that number"),
    ERROR(INVALID_CONTEXT, "the context is missing or wrong"),
    ERROR(INVALID_HANDLE, "the handle is stale or wrong"),
    ERROR(ILLEGAL_STATE, "the stream or event is in the wrong state for that"),
    ERROR(NOT_READY, "the work has not ended"),
    ERROR(CONTEXT_IS_DESTROYED, "the current context has been released"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "the memory is pinned already"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "the memory was not registered"),
    ERROR(NOT_PERMITTED, "a callback called the driver"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "a capture forbids that call"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    ERROR(STREAM_CAPTURE_MERGE, "that would join two captures"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    ERROR(STREAM_CAPTURE_UNJOINED, "a branch of the capture was never joined"),
    ERROR(STREAM_CAPTURE_ISOLATION, "a capture may not wait for uncaptured work"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would wait for a capturing one"),
    ERROR(CAPTURED_EVENT, "the event's last record was captured"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
};

static const struct result *result_for(CUresult code) {
  for (size_t i = 0; i < sizeof results / sizeof *results; i++)
    if (results[i].code == code)
      return &results[i];
  return NULL;
}

/* cuGetErrorName, cuGetErrorString: an unknown code gives an error and a null pointer. */
CUresult cuGetErrorName(CUresult result, const char **name) {
  const struct result *known = result_for(result);
  *name = known ? known->name : NULL;
  return known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char **text) {
  const struct result *known = result_for(result);
  *text = known ? known->text : NULL;
  return known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
