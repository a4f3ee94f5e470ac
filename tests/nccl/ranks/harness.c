#include "harness.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>

int job_rank, job_size;
CUcontext context;
CUstream streams[STREAMS];

static struct board {
  atomic_int arrivals;
  char notes[MOST_RANKS][NCCL_UNIQUE_ID_BYTES];
} * board;

static uint64_t seed;
static CUevent between_streams;

static int setting(const char *name) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : 0;
}

static void open_board(const char *path) {
  int file = open(path, O_RDWR | O_CREAT, 0600);
  EXPECT(file >= 0 && ftruncate(file, sizeof *board) == 0, "can't make %s", path);
  board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  EXPECT(board != MAP_FAILED, "can't map %s", path); /* NOLINT(performance-no-int-to-ptr) */
  close(file);
}

void harness_start(const char *path) {
  job_rank = setting("RONDO_RANK");
  job_size = setting("RONDO_SIZE");
  seed = setting("STAND_IN_SEED");
  EXPECT(job_size >= 3 && job_size <= MOST_RANKS, "the scenarios need 3 to %d ranks", MOST_RANKS);
  open_board(path);
  CUDA(cuInit(0));
  int devices;
  CUDA(cuDeviceGetCount(&devices));
  CUDA(cuDevicePrimaryCtxRetain(&context, job_rank % devices));
  CUDA(cuCtxSetCurrent(context));
  CUDA(cuEventCreate(&between_streams, CU_EVENT_DISABLE_TIMING));
  for (int i = 0; i < STREAMS; i++)
    CUDA(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
}

/* ---- Between the ranks ---- */

void barrier(void) {
  int goal = (board->arrivals++ / job_size + 1) * job_size;
  while (board->arrivals < goal)
    usleep(300);
}

void share(void *data, size_t bytes, int from) {
  if (job_rank == from)
    memcpy(board->notes[from], data, bytes);
  barrier();
  memcpy(data, board->notes[from], bytes);
  barrier();
}

bool on_any_rank(bool condition) {
  board->notes[job_rank][0] = condition;
  barrier();
  for (int rank = 0; rank < job_size; rank++)
    condition |= board->notes[rank][0];
  barrier();
  return condition;
}

ncclUniqueId id_from(int maker) {
  ncclUniqueId id;
  if (job_rank == maker)
    NCCL(ncclGetUniqueId(&id));
  share(&id, sizeof id, maker);
  return id;
}

/* ---- Chance ---- */

uint64_t mix(uint64_t a, uint64_t b) {
  uint64_t bits = a + (b + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

uint64_t draw_alike(uint64_t limit) {
  static uint64_t draws;
  return mix(mix(seed, MOST_RANKS), draws++) % limit;
}

uint64_t draw_own(uint64_t limit) {
  static uint64_t draws;
  return mix(mix(seed, job_rank), draws++) % limit;
}

void order_streams(CUstream earlier, CUstream later) {
  CUDA(cuEventRecord(between_streams, earlier));
  CUDA(cuStreamWaitEvent(later, between_streams, 0));
}

/* ---- Teams ---- */

struct team team_around(ncclComm_t comm) {
  struct team team = {.comm = comm, .salt = draw_alike(UINT64_MAX)};
  if (comm) {
    NCCL(ncclCommUserRank(comm, &team.rank));
    NCCL(ncclCommCount(comm, &team.size));
  }
  return team;
}

struct team team_of(const int *members, int size, int maker) {
  ncclUniqueId id = id_from(maker);
  ncclComm_t comm = NULL;
  for (int rank = 0; rank < size; rank++)
    if (members[rank] == job_rank)
      NCCL(ncclCommInitRank(&comm, size, id, rank));
  struct team team = team_around(comm);
  EXPECT(!comm || (team.size == size && members[team.rank] == job_rank), "rank %d of %d", team.rank,
         team.size);
  return team;
}

struct team team_of_all(void) {
  int members[MOST_RANKS];
  for (int rank = 0; rank < MOST_RANKS; rank++)
    members[rank] = rank;
  return team_of(members, job_size, 0);
}

void team_end(struct team *team) {
  NCCL(ncclCommDestroy(team->comm));
  team->comm = NULL;
}
