/* A bad call is refused with its cause, and leaves the communicator as it was. */
#include "scenarios.h"

static void bad_inits(void) {
  ncclComm_t comm, two[2];
  ncclUniqueId id, foreign = {{1, 2, 3}};
  NCCL(ncclGetUniqueId(&id));
  REFUSED(ncclGetUniqueId(NULL), ncclInvalidArgument, "NULL");
  REFUSED(ncclCommInitRank(NULL, 1, id, 0), ncclInvalidArgument, "NULL");
  REFUSED(ncclCommInitRank(&comm, 0, id, 0), ncclInvalidArgument, "0 ranks");
  REFUSED(ncclCommInitRank(&comm, 2, id, 2), ncclInvalidArgument, "no rank 2");
  REFUSED(ncclCommInitRank(&comm, 2, id, -1), ncclInvalidArgument, "no rank -1");
  REFUSED(ncclCommInitRank(&comm, 2, foreign, 0), ncclInvalidArgument, "id");
  REFUSED(ncclCommInitRank(&comm, job_size + 1, id, 0), ncclInvalidUsage, "ranks");
  REFUSED(ncclCommInitRankScalable(&comm, 1, 0, 0, &id, NULL), ncclInvalidArgument, "id");
  REFUSED(ncclCommInitAll(two, 2, NULL), ncclInvalidUsage, "a process for each rank");
  REFUSED(ncclCommInitAll(&comm, 1, (int[]){99}), ncclUnhandledCudaError, "cuDeviceGet");
  NCCL(ncclGroupStart());
  NCCL(ncclCommInitRank(&two[0], 2, id, 0));
  REFUSED(ncclCommInitRank(&two[1], 2, id, 1), ncclInvalidUsage, "a process for each rank");
  REFUSED(ncclGroupEnd(), ncclInvalidUsage, "a process for each rank");
}

static void bad_calls(ncclComm_t comm, void *data) {
  CUstream s = streams[0];
  ncclResult_t bad = ncclInvalidArgument;
  REFUSED(ncclAllReduce(data, data, 1, ncclInt8, ncclSum, NULL, s), bad, "is NULL");
  REFUSED(ncclAllReduce(data, data, 1, ncclInt8, ncclSum, (ncclComm_t)&s, s), bad, "never made");
  REFUSED(ncclAllReduce(NULL, data, 1, ncclInt8, ncclSum, comm, s), bad, "send is NULL");
  REFUSED(ncclAllGather(data, NULL, 1, ncclInt8, comm, s), bad, "receive in is NULL");
  REFUSED(ncclAllGather(data, data, SIZE_MAX, ncclInt64, comm, s), bad, "count");
  REFUSED(ncclAllReduce(data, data, 1, ncclNumTypes, ncclSum, comm, s), bad, "no type 12");
  REFUSED(ncclAllReduce(data, data, 1, ncclInt8, ncclNumOps, comm, s), bad, "no operation 5");
  REFUSED(ncclBcast(data, 1, ncclInt8, job_size, comm, s), bad, "no rank");
  REFUSED(ncclSend(data, 1, ncclInt8, -1, comm, s), bad, "no rank -1");
  REFUSED(ncclRecv(data, 1, ncclInt8, job_size, comm, s), bad, "no rank");
  REFUSED(ncclCommCount(comm, NULL), bad, "NULL");
  REFUSED(ncclCommSplit(comm, 0, 0, NULL, NULL), bad, "NULL");
  REFUSED(ncclSend(data, 1, ncclInt8, 0, comm, (CUstream)&s), ncclUnhandledCudaError, "cuStream");
  NCCL(ncclAllReduce(NULL, NULL, 0, ncclInt8, ncclSum, comm, s));
}

static void bad_factors(ncclComm_t comm, void *data) {
  ncclRedOp_t op;
  ncclResult_t bad = ncclInvalidArgument;
  float factor = 2;
  REFUSED(ncclRedOpCreatePreMulSum(&op, NULL, ncclFloat32, ncclScalarDevice, comm), bad, "NULL");
  REFUSED(ncclRedOpCreatePreMulSum(&op, &factor, ncclFloat32, 2, comm), bad, "Residence");
  NCCL(ncclRedOpCreatePreMulSum(&op, &factor, ncclFloat32, ncclScalarHostImmediate, comm));
  REFUSED(ncclAllReduce(data, data, 1, ncclInt32, op, comm, streams[0]), bad, "another type");
  NCCL(ncclRedOpDestroy(op, comm));
  REFUSED(ncclRedOpDestroy(op, comm), bad, "no operation");
  REFUSED(ncclRedOpDestroy(ncclSum, comm), bad, "no operation");
}

/* None of these sends may go out, or exercise() would receive it. */
static void bad_groups(ncclComm_t comm, void *data) {
  int peer = (job_rank + job_size - 1) % job_size;
  REFUSED(ncclGroupEnd(), ncclInvalidUsage, "no group");
  NCCL(ncclGroupStart());
  NCCL(ncclSend(data, 1, ncclInt8, peer, comm, streams[0]));
  REFUSED(ncclRecv(data, 1, ncclInt8, -1, comm, streams[0]), ncclInvalidArgument, "no rank");
  REFUSED(ncclGroupEnd(), ncclInvalidArgument, "no rank");

  CUgraph graph;
  CUDA(cuStreamBeginCapture_v2(streams[1], CU_STREAM_CAPTURE_MODE_GLOBAL));
  NCCL(ncclGroupStart());
  NCCL(ncclSend(data, 1, ncclInt8, peer, comm, streams[0]));
  NCCL(ncclSend(data, 1, ncclInt8, peer, comm, streams[1]));
  REFUSED(ncclGroupEnd(), ncclInvalidUsage, "same capture");
  EXPECT(cuStreamQuery(streams[1]), "the capture is not spoiled");
  REFUSED(ncclSend(data, 1, ncclInt8, peer, comm, streams[1]), ncclInvalidUsage, "capture");
  EXPECT(cuStreamEndCapture(streams[1], &graph), "the capture is not spoiled");
}

void bad_arguments(NO_AMOUNT) {
  struct team team = team_of_all();
  ncclComm_t comm = team.comm;
  void *data;
  NCCL(ncclMemAlloc(&data, KIB));
  bad_inits();
  bad_calls(comm, data);
  bad_factors(comm, data);
  bad_groups(comm, data);
  exercise(&team);
  team_end(&team);
  REFUSED(ncclBcast(data, 1, ncclInt8, 0, comm, streams[0]), ncclInvalidArgument, "destroyed");
  REFUSED(ncclCommDestroy(comm), ncclInvalidArgument, "destroyed");
  NCCL(ncclMemFree(data));
}

/* The functions that move no data. */
void small_services(NO_AMOUNT) {
  struct team team = team_of_all();
  int version, device = -1, current;
  CUDA(cuCtxGetDevice(&current));
  NCCL(ncclGetVersion(&version));
  NCCL(ncclCommCuDevice(team.comm, &device));
  EXPECT(version == 22705 && device == current, "version %d, device %d", version, device);

  void *memory, *handle;
  unsigned type;
  ncclWindow_t window;
  NCCL(ncclMemAlloc(&memory, KIB));
  CUDA(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)memory));
  EXPECT(type == CU_MEMORYTYPE_DEVICE, "memory of type %u", type);
  NCCL(ncclCommRegister(team.comm, memory, KIB, &handle));
  NCCL(ncclCommWindowRegister(team.comm, memory, KIB, &window, 0));
  NCCL(ncclCommWindowDeregister(team.comm, window));
  NCCL(ncclCommDeregister(team.comm, handle));
  NCCL(ncclMemFree(memory));
  REFUSED(ncclMemFree(memory), ncclUnhandledCudaError, "cuMemFree");

  uint64_t after_suspend, after_resume;
  NCCL(ncclCommSuspend(team.comm, 1));
  NCCL(ncclCommMemStats(team.comm, ncclStatGpuMemSuspended, &after_suspend));
  NCCL(ncclCommResume(team.comm));
  NCCL(ncclCommMemStats(team.comm, ncclStatGpuMemSuspended, &after_resume));
  EXPECT(after_suspend && !after_resume, "the communicator forgets whether it is suspended");
  exercise(&team);
  NCCL(ncclCommFinalize(team.comm));
  team_end(&team);
}
