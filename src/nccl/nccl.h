/* What rondo implements of NCCL's interface; refused.def has the rest.
 * tests/nccl/test_declarations.py compares both with the real header. */
#ifndef RONDO_NCCL_NCCL_H
#define RONDO_NCCL_NCCL_H

#include "cuda_types.h"

#define EXPORTED __attribute__((visibility("default")))

typedef CUstream cudaStream_t;
typedef struct ncclComm *ncclComm_t;
typedef struct ncclWindow_vidmem *ncclWindow_t;

/* rondo reads none of their fields. */
typedef struct ncclConfig ncclConfig_t;
typedef struct ncclSimInfo ncclSimInfo_t;

enum { NCCL_UNIQUE_ID_BYTES = 128, NCCL_SPLIT_NOCOLOR = -1 };

typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

typedef enum {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7,
  ncclTimeout = 8,
  ncclNumResults = 9
} ncclResult_t;

typedef enum {
  ncclInt8 = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclFloat32 = 7,
  ncclFloat64 = 8,
  ncclBfloat16 = 9,
  ncclFloat8e4m3 = 10,
  ncclFloat8e5m2 = 11,
  ncclNumTypes = 12
} ncclDataType_t;

typedef enum {
  ncclSum = 0,
  ncclProd = 1,
  ncclMax = 2,
  ncclMin = 3,
  ncclAvg = 4,
  ncclNumOps = 5,
  ncclMaxRedOp = 0x7fffffff
} ncclRedOp_t;

typedef enum { ncclScalarDevice = 0, ncclScalarHostImmediate = 1 } ncclScalarResidence_t;

typedef enum {
  ncclStatGpuMemSuspend = 0,
  ncclStatGpuMemSuspended = 1,
  ncclStatGpuMemPersist = 2,
  ncclStatGpuMemTotal = 3
} ncclCommMemStat_t;

EXPORTED ncclResult_t ncclGetVersion(int *version);
EXPORTED const char *ncclGetErrorString(ncclResult_t result);
EXPORTED const char *ncclGetLastError(ncclComm_t comm);

/* ---- Communicators ---- */

EXPORTED ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
EXPORTED ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank);
EXPORTED ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                             ncclConfig_t *config);
EXPORTED ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int size, int rank, int id_count,
                                               ncclUniqueId *ids, ncclConfig_t *config);
EXPORTED ncclResult_t ncclCommInitAll(ncclComm_t *comms, int count, const int *devices);
EXPORTED ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *part,
                                    ncclConfig_t *config);
EXPORTED ncclResult_t ncclCommFinalize(ncclComm_t comm);
EXPORTED ncclResult_t ncclCommDestroy(ncclComm_t comm);
EXPORTED ncclResult_t ncclCommAbort(ncclComm_t comm);
EXPORTED ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error);
EXPORTED ncclResult_t ncclCommCount(ncclComm_t comm, int *size);
EXPORTED ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank);
EXPORTED ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device);

/* ---- Calls ---- */

EXPORTED ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                                    ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclReduceScatter(const void *send, void *recv, size_t count,
                                        ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                                        cudaStream_t stream);
EXPORTED ncclResult_t ncclReduce(const void *send, void *recv, size_t count, ncclDataType_t type,
                                 ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclBroadcast(const void *send, void *recv, size_t count, ncclDataType_t type,
                                    int root, ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root,
                                ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, ncclDataType_t type,
                                    ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclAlltoAll(const void *send, void *recv, size_t count, ncclDataType_t type,
                                   ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclGather(const void *send, void *recv, size_t count, ncclDataType_t type,
                                 int root, ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclScatter(const void *send, void *recv, size_t count, ncclDataType_t type,
                                  int root, ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type, int peer,
                               ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclRecv(void *recv, size_t count, ncclDataType_t type, int peer,
                               ncclComm_t comm, cudaStream_t stream);
EXPORTED ncclResult_t ncclGroupStart(void);
EXPORTED ncclResult_t ncclGroupEnd(void);
EXPORTED ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *estimate); /* which ends it, and fails */
EXPORTED ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *factor, ncclDataType_t type,
                                               ncclScalarResidence_t residence, ncclComm_t comm);
EXPORTED ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

/* ---- The GPU's memory ---- */

EXPORTED ncclResult_t ncclMemAlloc(void **memory, size_t bytes);
EXPORTED ncclResult_t ncclMemFree(void *memory);
EXPORTED ncclResult_t ncclCommRegister(ncclComm_t comm, void *memory, size_t bytes, void **handle);
EXPORTED ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle);
EXPORTED ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *memory, size_t bytes,
                                             ncclWindow_t *window, int flags);
EXPORTED ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window);
EXPORTED ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags);
EXPORTED ncclResult_t ncclCommResume(ncclComm_t comm);
EXPORTED ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t which, uint64_t *value);

#endif
