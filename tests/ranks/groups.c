/* groups SCENE: checks what rondo.h says, on four ranks in a ring, and prints nothing if it
 * holds. Ranks that must wait for each other outside rondo do so by files. */
#include "support/conformance.h"
#include "support/events.h"
#include "support/scarcity.h"
#include "support/scenes.h"

#include <rondo/transport.h>

#include <dirent.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

enum { LARGE = 3 << 20 };

static rondo_comm *job;
static int rank;
static uint8_t out[LARGE], in[LARGE];

static void fill(int mark) {
  for (size_t i = 0; i < LARGE; i++)
    out[i] = (uint8_t)(i % 251 + mark);
}

static void expect_received(size_t bytes, int mark) {
  for (size_t i = 0; i < bytes; i++)
    EXPECT(in[i] == (uint8_t)(i % 251 + mark), "byte %zu is wrong on rank %d", i, rank);
}

static rondo_comm *opposite_pair(void) {
  rondo_comm *pair;
  EXPECT_OK(rondo_split(job, rank % 2, rank, &pair));
  return pair;
}

static void expect_sum(rondo_comm *comm, int expected) {
  int sum;
  EXPECT_OK(rondo_allreduce(comm, &rank, &sum, 1, RONDO_I32, RONDO_SUM));
  EXPECT(sum == expected, "the sum is %d, and not %d", sum, expected);
}

/* ---- Groups ---- */

static void every_collective(void) {
  rondo_comm *pair = opposite_pair(), *three = NULL, *nested = NULL;
  check_conformance(pair, rank % 2, 300001);
  if (rank > 0)
    EXPECT_OK(rondo_group(job, (int[]){3, 1, 2}, 3, 0, &three));
  if (three) {
    check_conformance(three, 2, 1001);
    EXPECT_OK(rondo_split(three, rank == 2 ? -1 : 0, 0, &nested));
    EXPECT_OK(rondo_finalize(three));
  }
  if (nested) {
    EXPECT(rondo_rank(nested) == (rank == 1), "equal keys keep the parent's order");
    expect_sum(nested, 4);
  }
  EXPECT_OK(rondo_finalize(nested));
  EXPECT_OK(rondo_finalize(pair));
}

static void relays_sleep(void) {
  if (rank % 2) {
    sleep_until("done");
    return;
  }
  rondo_comm *pair;
  EXPECT_OK(rondo_group(job, (int[]){0, 2}, 2, 0, &pair));
  fill(rank);
  EXPECT_OK(rondo_send_receive(job, out, LARGE, 2 - rank, 0, in, LARGE, 2 - rank, 0, NULL));
  expect_received(LARGE, 2 - rank);
  EXPECT_OK(rondo_allreduce(pair, out, in, LARGE, RONDO_U8, RONDO_MIN));
  EXPECT(in[0] == 0 && in[1000] == out[1000] - rank, "the minimum is wrong");
  EXPECT_OK(rondo_barrier(pair));
  EXPECT_OK(rondo_finalize(pair));
  announce("done");
}

static void refusals(void) {
  rondo_comm *group;
  EXPECT_ERROR(rondo_group(job, (int[]){rank, 4}, 2, 0, &group), RONDO_INVALID, "no rank 4");
  EXPECT_ERROR(rondo_group(job, (int[]){rank, rank}, 2, 0, &group), RONDO_INVALID, "twice");
  EXPECT_ERROR(rondo_group(job, (int[]){rank ^ 1}, 1, 0, &group), RONDO_INVALID, "only members");
  EXPECT_ERROR(rondo_group(job, &rank, 0, 0, &group), RONDO_INVALID, "1 to 4");
  EXPECT_ERROR(rondo_group(job, &rank, 1, -1, &group), RONDO_INVALID, "negative");
  EXPECT_ERROR(rondo_send(job, out, 1, RONDO_ANY_RANK, 0), RONDO_INVALID, "no rank -1");
  EXPECT_ERROR(rondo_send(job, out, 1, 0, RONDO_ANY_TAG), RONDO_INVALID, "negative");
  EXPECT_ERROR(rondo_send(job, NULL, 1, 0, 0), RONDO_INVALID, "NULL");
  EXPECT_ERROR(rondo_send(job, out, SIZE_MAX, 0, 0), RONDO_TOO_LARGE, "at most");
  EXPECT_ERROR(rondo_receive(job, in, 1, 4, 0, NULL), RONDO_INVALID, "no rank 4");
  EXPECT_ERROR(rondo_send_receive(job, in, 2, 0, 0, in + 1, 2, 0, 0, NULL), RONDO_INVALID,
               "overlap");
  group = opposite_pair();
  EXPECT_ERROR(rondo_recover(group, NULL), RONDO_INVALID, "not a group");
  EXPECT_OK(rondo_finalize(group));
  expect_sum(job, 6);
}

static void too_many_groups(void) {
  enum { LIMIT = 1024 };
  rondo_comm *groups[LIMIT + 1];
  for (int i = 0; i < LIMIT; i++)
    EXPECT_OK(rondo_group(job, &rank, 1, 0, &groups[i]));
  EXPECT_ERROR(rondo_group(job, &rank, 1, 0, &groups[LIMIT]), RONDO_TOO_LARGE, "1024 groups");
  for (int i = 0; i < LIMIT; i++)
    EXPECT_OK(rondo_finalize(groups[i]));
  expect_sum(job, 6);
}

static void group_outlasts_job(void) {
  rondo_comm *pair = opposite_pair();
  EXPECT_OK(rondo_finalize(job));
  job = NULL;
  EXPECT_ERROR(rondo_barrier(pair), RONDO_INVALID, "finalized");
  EXPECT_OK(rondo_finalize(pair));
}

/* Rank 1 is no member of {0, 2}, but relays for it. */
static void death(void) {
  rondo_comm *pair = opposite_pair();
  EXPECT_OK(rondo_send(job, out, 8, rank ^ 2, 0));
  for (int root = 0; root < 4; root++)
    EXPECT_OK(rondo_reliable_broadcast(job, NULL, 0, root));
  if (rank == 1)
    raise(SIGKILL);
  EXPECT_ERROR(rondo_receive(pair, in, 8, RONDO_ANY_RANK, 0, NULL), RONDO_PEER_FAILED, "rank 1");
  EXPECT_OK(rondo_recover(job, NULL));
  EXPECT_ERROR(rondo_barrier(pair), RONDO_PEER_FAILED, "make it again");
  EXPECT_OK(rondo_finalize(pair));

  int found;
  EXPECT_OK(rondo_iprobe(job, RONDO_ANY_RANK, RONDO_ANY_TAG, NULL, &found));
  EXPECT(!found, "a message has outlasted the recovery");
  pair = opposite_pair();
  expect_sum(pair, rank == 3 ? 3 : 2);
  EXPECT_OK(rondo_finalize(pair));
  EXPECT_OK(rondo_finalize(job));
  job = NULL;
  char name[16];
  snprintf(name, sizeof name, "survivor%d", rank);
  announce(name);
}

/* ---- Groups' links ---- */

static rondo_comm *all_ranks(void) {
  rondo_comm *all;
  EXPECT_OK(rondo_split(job, 0, rank, &all));
  return all;
}

static int open_descriptors(void) {
  DIR *folder = opendir("/proc/self/fd");
  EXPECT(folder, "cannot list descriptors: %m");
  int count = 0;
  while (readdir(folder))
    count++;
  closedir(folder);
  return count;
}

/* The monitor closes its listener in its own time. */
static void await_descriptors(int count) {
  while (open_descriptors() != count)
    usleep(1000);
}

static int count_links(const rondo_comm *comm, const char *kind) {
  int count = 0;
  for (int link = 0; rondo_link_description(comm, link); link++)
    count += !strncmp(rondo_link_description(comm, link), kind, strlen(kind));
  return count;
}

static const char *jobs_kind(void) { return count_links(job, "tcp") ? "tcp" : "shared memory"; }

static void use_every_link(rondo_comm *all) {
  fill(0);
  EXPECT_OK(rondo_allreduce(all, out, in, LARGE, RONDO_U8, RONDO_MAX));
  expect_received(LARGE, 0);
}

static void direct_links(void) {
  int before = open_descriptors();
  rondo_comm *idle[100], *pair = opposite_pair();
  for (size_t i = 0; i < 100; i++)
    idle[i] = all_ranks();
  expect_sum(pair, 2 + 2 * (rank % 2));
  EXPECT(count_links(pair, "a circuit of 2 hops") == 2, "%s", rondo_link_description(pair, 0));
  EXPECT(open_descriptors() == before, "idle groups or circuits have descriptors");

  use_every_link(idle[0]);
  EXPECT(count_links(idle[0], jobs_kind()) == 2, "%s", rondo_link_description(idle[0], 0));
  await_descriptors(before + 2);
  for (size_t i = 0; i < 100; i++)
    EXPECT_OK(rondo_finalize(idle[i]));
  await_descriptors(before);
  EXPECT_OK(rondo_finalize(pair));
}

/* The one scene that prints. */
static void show_links(void) {
  rondo_comm *all = all_ranks();
  EXPECT_OK(rondo_allreduce(all, out, in, 1 << 18, RONDO_U8, RONDO_MAX));
  for (int link = 0; rondo_link_description(all, link); link++)
    puts(rondo_link_description(all, link));
  EXPECT_OK(rondo_finalize(all));
}

/* Rank 1 dials one neighbour and listens for the other, and only it has a low limit. */
static void more_groups_than_descriptors(void) {
  enum { LIMIT = 64, GROUPS = 20 };
  EXPECT(rank != 1 || !setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}), "setrlimit: %m");
  rondo_comm *groups[GROUPS];
  int direct = 0, relayed = 0;
  for (int i = 0; i < GROUPS; i++) {
    groups[i] = all_ranks();
    use_every_link(groups[i]);
    direct += count_links(groups[i], jobs_kind());
    relayed += count_links(groups[i], "a circuit of 1 hop");
  }
  EXPECT(direct + relayed == 2 * GROUPS, "%d direct links, and %d circuits", direct, relayed);
  EXPECT(rank != 1 || direct == LIMIT / 4, "rank 1 has %d direct links", direct);
  EXPECT(rank != 3 || relayed == 0, "rank 3 has %d circuits", relayed);
  for (int i = 0; i < GROUPS; i++)
    EXPECT_OK(rondo_finalize(groups[i]));
  rondo_comm *later = all_ranks();
  use_every_link(later);
  EXPECT(count_links(later, jobs_kind()) == 2, "finalized groups still count");
  EXPECT_OK(rondo_finalize(later));
}

static void no_descriptor_left(void) {
  rondo_comm *all = all_ranks();
  EXPECT(rank != 1 || !setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}), "setrlimit: %m");
  int first = rank == 1 ? dup(2) : -1, last = first;
  for (int fd = first; fd >= 0; fd = dup(2))
    last = fd;
  use_every_link(all);
  EXPECT(rank != 1 || count_links(all, "a circuit") == 2, "%s", rondo_link_description(all, 0));
  EXPECT(rank != 1 || !close(last), "close: %m"); /* for a sanitizer's last look */
  EXPECT_OK(rondo_finalize(all));
}

/* Without this, a failure might reach a slower rank's last call. */
static void await_all_ranks(void) {
  for (int root = 0; root < 4; root++)
    EXPECT_OK(rondo_reliable_broadcast(job, NULL, 0, root));
}

/* As by a firewall. No member is to blame. */
static void link_is_reset(void) {
  enum { MOST_FDS = 64 };
  bool was_open[MOST_FDS];
  rondo_comm *all = all_ranks();
  for (int fd = 0; fd < MOST_FDS; fd++)
    was_open[fd] = fcntl(fd, F_GETFD) >= 0;
  use_every_link(all);
  await_all_ranks();
  for (int fd = 0; rank == 1 && fd < MOST_FDS; fd++)
    if (!was_open[fd])
      shutdown(fd, SHUT_RDWR);
  EXPECT_ERROR(rondo_allreduce(all, out, in, LARGE, RONDO_U8, RONDO_MAX), RONDO_PEER_FAILED,
               "lost its connection");
  EXPECT_OK(rondo_finalize(all));
  EXPECT_OK(rondo_recover(job, NULL));
  expect_sum(job, 6);
}

static void member_finalizes_early(void) {
  rondo_comm *all = all_ranks();
  use_every_link(all);
  await_all_ranks();
  if (rank == 2)
    EXPECT_OK(rondo_finalize(all));
  EXPECT_ERROR(rondo_barrier(rank == 2 ? job : all), RONDO_PEER_FAILED,
               "rank 2 of a group has ended or finalized");
  if (rank != 2)
    EXPECT_OK(rondo_finalize(all));
  EXPECT_OK(rondo_recover(job, NULL));
  expect_sum(job, 6);
}

/* The root is done, and gone, while the last of its data is still on the way. */
static void member_detaches_after_its_call(void) {
  for (int round = 0; round < 10; round++) {
    rondo_comm *group = round % 2 ? all_ranks() : opposite_pair();
    fill(round);
    EXPECT_OK(rondo_broadcast(group, rondo_rank(group) ? in : out, LARGE, RONDO_U8, 0));
    if (rondo_rank(group) > 0)
      expect_received(LARGE, round);
    rondo_detach(group);
  }
}

/* ---- A reduction that takes long ---- */

static void add_when_told(const void *left, const void *right, void *result, size_t count,
                          void *event) {
  announce(event);
  sleep_until("go on");
  for (size_t i = 0; i < count; i++)
    ((int *)result)[i] = ((const int *)left)[i] + ((const int *)right)[i];
}

static void *reduce_slowly(void *pair) {
  rondo_op op;
  rondo_request *request;
  int sum = rank;
  EXPECT_OK(rondo_op_create(pair, add_when_told, rank == 1 ? "in 1" : "in 3", sizeof sum, &op));
  EXPECT_OK(rondo_iallreduce(pair, &sum, &sum, 1, RONDO_I32, op, &request));
  EXPECT_OK(rondo_wait(&request));
  EXPECT(sum == 4, "the slow sum is %d", sum);
  return NULL;
}

/* Both ranks that relay for {0, 2} are inside a reduction, which ends only after all the rest. */
static void reducing_holds_nothing_up(void) {
  rondo_comm *pair = opposite_pair(), *all = all_ranks();
  pthread_t thread;
  const int relays = rank % 2;
  if (relays)
    EXPECT(!pthread_create(&thread, NULL, reduce_slowly, pair), "no thread");
  sleep_until("in 1");
  sleep_until("in 3");
  if (!relays)
    expect_sum(pair, 2);
  fill(rank);
  EXPECT_OK(rondo_send_receive(job, out, LARGE, rank ^ 2, 0, in, LARGE, rank ^ 2, 0, NULL));
  expect_received(LARGE, rank ^ 2);
  expect_sum(all, 6);
  expect_sum(job, 6);
  EXPECT_OK(rondo_finalize(all));
  EXPECT_OK(rondo_finalize(all_ranks()));
  announce("go on");
  if (relays)
    pthread_join(thread, NULL);
  EXPECT_OK(rondo_finalize(pair));
}

/* ---- Messages ---- */

static size_t heap_bytes(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

enum { FLOOD = 1 << 16, FLOOD_BYTES = 4096, LAST_TAG = FLOOD + 1000 };

/* Returns how many sends were started before the limit. */
static int flood(rondo_request **sends) {
  int started = 0;
  rondo_status status;
  while ((status = rondo_isend(job, out + started, FLOOD_BYTES, 2, started, &sends[started])) ==
         RONDO_OK)
    started++;
  EXPECT_ERROR(status, RONDO_TOO_LARGE, "65536 sends");
  EXPECT(started >= FLOOD && started < LAST_TAG, "%d sends", started);
  return started;
}

/* A quarter of a gigabyte is sent, and the receiver takes hardly any of it. */
static void untaken_messages(void) {
  static rondo_request *sends[LAST_TAG];
  size_t heap_before = heap_bytes();
  fill(0);
  int count = rank == 0 ? flood(sends) : 0;
  EXPECT_OK(rondo_broadcast(job, &count, 1, RONDO_I32, 0));
  if (rank == 2)
    EXPECT_OK(rondo_receive(job, in, FLOOD_BYTES, 0, count - 1, NULL));
  EXPECT(rank == 0 || heap_bytes() < heap_before + (32 << 20), "rank %d holds too much", rank);
  EXPECT_OK(rondo_barrier(job));
  for (int tag = 0; tag < 1000 && rank == 2; tag++) { /* the rest is never taken */
    rondo_arrival arrival;
    EXPECT_OK(rondo_receive(job, in, LARGE, RONDO_ANY_RANK, RONDO_ANY_TAG, &arrival));
    EXPECT(arrival.tag == tag && !memcmp(in, out + tag, FLOOD_BYTES), "message %d is wrong", tag);
  }
  EXPECT_OK(rondo_barrier(job));
}

static void ping_pong(rondo_comm *pair) {
  int peer = 1 - rondo_rank(pair);
  for (size_t bytes = 1; bytes <= 4096; bytes *= 8) {
    EXPECT_OK(rondo_send_receive(pair, out, bytes, peer, 0, in, bytes, peer, 0, NULL));
    EXPECT_OK(rondo_allreduce(pair, out, in, bytes, RONDO_U8, RONDO_SUM));
  }
}

/* A packet is allocated only when more are under way at once than ever before. */
static void steady_state(void) {
  enum { ROUNDS = 200, MOST_PACKETS = 20 };
  rondo_comm *pair = opposite_pair();
  ping_pong(pair);
  long before = allocations_by_thread;
  for (int round = 0; round < ROUNDS; round++)
    ping_pong(pair);
  long made = allocations_by_thread - before;
  EXPECT(made <= MOST_PACKETS, "%ld allocations", made);
  EXPECT_OK(rondo_finalize(pair));
}

/* ---- With RONDO_PROGRESS=thread ---- */

/* Rank 0 stays outside rondo until the others have their results. */
static void progress_outside(void) {
  rondo_request *request;
  fill(0);
  EXPECT_OK(rondo_iallreduce(job, out, in, LARGE, RONDO_U8, RONDO_MAX, &request));
  if (rank == 0)
    sleep_until("done");
  EXPECT_OK(rondo_wait(&request));
  expect_received(LARGE, 0);
  announce("done");
}

static void await_by_descriptor(int descriptor, rondo_request *request) {
  for (int done = false; !done;) {
    EXPECT(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1) == 1, "poll: %m");
    EXPECT(read(descriptor, &(uint64_t){0}, sizeof(uint64_t)) == sizeof(uint64_t), "read: %m");
    EXPECT_OK(rondo_test(&request, &done));
  }
}

static void completion_descriptor(void) {
  rondo_comm *pair = opposite_pair();
  int descriptor, peer = 1 - rondo_rank(pair);
  EXPECT_OK(rondo_completion_descriptor(pair, &descriptor));
  fill(rank % 2);
  for (size_t bytes = LARGE; bytes > 0; bytes /= 16) {
    rondo_request *sum, *send, *receive;
    EXPECT_OK(rondo_iallreduce(pair, out, in, bytes, RONDO_U8, RONDO_MAX, &sum));
    await_by_descriptor(descriptor, sum);
    expect_received(bytes, rank % 2);
    memset(in, 0, bytes);
    EXPECT_OK(rondo_ireceive(pair, in, bytes, peer, 0, NULL, &receive));
    EXPECT_OK(rondo_isend(pair, out, bytes, peer, 0, &send));
    await_by_descriptor(descriptor, receive);
    expect_received(bytes, rank % 2);
    EXPECT_OK(rondo_wait(&send));
  }
  EXPECT_OK(rondo_finalize(pair));
}

/* Counts each nap of any thread, and each millisecond that one spins. */
static long stirrings(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw + clock() / (CLOCKS_PER_SEC / 1000);
}

static void expect_rest(void) {
  enum { MOST_STIRRINGS = 10 };
  long made = MOST_STIRRINGS + 1;
  for (int tries = 0; tries < 20 && made > MOST_STIRRINGS; tries++) {
    long before = stirrings();
    usleep(200000);
    made = stirrings() - before;
  }
  EXPECT(made <= MOST_STIRRINGS, "rank %d does not rest", rank);
}

static void idle(void) {
  rondo_comm *pair = opposite_pair();
  ping_pong(pair);
  expect_rest();
  EXPECT_OK(rondo_finalize(pair));
}

static void *sum_in_thread(void *pair) {
  expect_sum(pair, 2 + 2 * (rank % 2));
  return NULL;
}

/* Two threads of rank 0 wait in relayed groups, and must not keep each other awake. */
static void idle_threads(void) {
  rondo_comm *pairs[] = {opposite_pair(), opposite_pair()};
  pthread_t threads[2];
  if (rank == 2)
    sleep_until("rested");
  for (int i = 0; i < 2; i++)
    EXPECT(!pthread_create(&threads[i], NULL, sum_in_thread, pairs[i]), "no thread");
  if (rank == 0) {
    expect_rest();
    announce("rested");
  }
  for (int i = 0; i < 2; i++) {
    pthread_join(threads[i], NULL);
    EXPECT_OK(rondo_finalize(pairs[i]));
  }
}

static const struct scene scenes[] = {SCENE(every_collective),
                                      SCENE(relays_sleep),
                                      SCENE(refusals),
                                      SCENE(too_many_groups),
                                      SCENE(group_outlasts_job),
                                      SCENE(death),
                                      SCENE(direct_links),
                                      SCENE(show_links),
                                      SCENE(more_groups_than_descriptors),
                                      SCENE(no_descriptor_left),
                                      SCENE(link_is_reset),
                                      SCENE(member_finalizes_early),
                                      SCENE(member_detaches_after_its_call),
                                      SCENE(reducing_holds_nothing_up),
                                      SCENE(untaken_messages),
                                      SCENE(steady_state),
                                      SCENE(progress_outside),
                                      SCENE(completion_descriptor),
                                      SCENE(idle),
                                      SCENE(idle_threads),
                                      {0}};

int main(int argc, char **argv) {
  const struct scene *scene = scene_named(scenes, argc, argv);
  EXPECT_OK(rondo_init(NULL, &job));
  rank = rondo_rank(job);
  scene->play();
  EXPECT_OK(rondo_finalize(job));
  return 0;
}
