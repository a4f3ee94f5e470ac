/* promises SCENE: checks one of the manual's promises, and prints nothing if it holds. */
#include "support/events.h"
#include "support/flush_to_zero.h"
#include "support/scarcity.h"
#include "support/scenes.h"

#include <rondo/election.h>

#include <fenv.h>
#include <pthread.h>
#include <sys/mman.h>

enum { LARGE = 1 << 20, MOST_RANKS = 8 };

static rondo_comm *comm;
static int32_t in[LARGE], out[LARGE];

static int rank(void) { return rondo_rank(comm); }
static int size(void) { return rondo_size(comm); }
static bool is_last(void) { return rank() == size() - 1; }

static void fill(size_t count) {
  for (size_t i = 0; i < count; i++)
    in[i] = (int32_t)i + rank();
}

static void expect_sums(size_t count) {
  for (size_t i = 0; i < count; i++)
    EXPECT(out[i] == size() * (int32_t)i + size() * (size() - 1) / 2, "sum %zu is wrong", i);
}

static rondo_status sum(size_t count) {
  fill(count);
  rondo_status status = rondo_allreduce(comm, in, out, count, RONDO_I32, RONDO_SUM);
  if (status == RONDO_OK)
    expect_sums(count);
  return status;
}

/* Once this returns, no failure can reach a rank's earlier calls. */
static void meet(void) {
  for (int root = 0; root < size(); root++)
    EXPECT_OK(rondo_reliable_broadcast(comm, NULL, 0, root));
}

/* ---- The program's floating-point mode ---- */

static void rounding(void) {
  const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  for (size_t i = 0; i < 3; i++) {
    int mode = rank() == 1 ? modes[i] : FE_TONEAREST;
    fesetround(mode);
    for (size_t count = 60000 + i; count > 0; count /= 3)
      EXPECT_OK(sum(count));
    EXPECT(fegetround() == mode, "the rounding mode was changed");
  }
}

/* The bits of a subnormal float add up as an integer's do. */
static void subnormals(void) {
  flush_to_zero(rank() == 1);
  for (size_t count = 60000; count > 0; count /= 30) {
    fill(count);
    EXPECT_OK(rondo_allreduce(comm, in, out, count, RONDO_F32, RONDO_SUM));
    expect_sums(count);
  }
}

/* ---- Every wait moves every request; for two ranks ---- */

/* Each pair is a wait of rank 0's, and what rank 1 does to end it. */
static void reliable_receive(void) {
  if (rank() == 0)
    EXPECT_OK(rondo_reliable_receive(comm, NULL, 0, 1, NULL));
  else
    EXPECT_OK(rondo_reliable_send(comm, NULL, 0, 0));
}

static void reliable_broadcast(void) { EXPECT_OK(rondo_reliable_broadcast(comm, NULL, 0, 1)); }

static void receive(void) {
  if (rank() == 0)
    EXPECT_OK(rondo_receive(comm, NULL, 0, 1, 0, NULL));
  else
    EXPECT_OK(rondo_send(comm, NULL, 0, 0, 0));
}

static void probe(void) {
  if (rank() == 0)
    EXPECT_OK(rondo_probe(comm, 1, 0, NULL));
  receive();
}

static void long_send(void) {
  static char letter[LARGE];
  if (rank() == 0)
    EXPECT_OK(rondo_send(comm, letter, sizeof letter, 1, 0));
  else
    EXPECT_OK(rondo_receive(comm, letter, sizeof letter, 0, 0, NULL));
}

static void make_group(void) {
  rondo_comm *group;
  EXPECT_OK(rondo_group(comm, (int[]){1, 0}, 2, 0, &group));
  EXPECT_OK(rondo_finalize(group));
}

static rondo_comm *other;

static void other_barrier(void) { EXPECT_OK(rondo_barrier(other)); }
static void other_init(void) { EXPECT_OK(rondo_init(NULL, &other)); }
static void other_finalize(void) { EXPECT_OK(rondo_finalize(other)); }

/* Rank 1 cannot end the wait until rank 0's request has moved. That adds subnormals, so it also
 * shows in which mode the wait runs it. */
static void expect_progress_in(void (*wait)(void)) {
  rondo_request *request;
  fill(LARGE);
  flush_to_zero(true);
  EXPECT_OK(rondo_iallreduce(comm, in, out, LARGE, RONDO_F32, RONDO_SUM, &request));
  if (rank() == 0)
    wait();
  EXPECT_OK(rondo_wait(&request));
  if (rank() == 1)
    wait();
  expect_sums(LARGE);
}

static void reliable_waits(void) {
  expect_progress_in(reliable_receive);
  expect_progress_in(reliable_broadcast);
}

static void waits_on_another_job(void) {
  expect_progress_in(other_init);
  expect_progress_in(other_barrier);
  expect_progress_in(other_finalize);
}

static int note_waiting(void *flag) {
  *(_Atomic bool *)flag = true;
  return false;
}

static void *barrier_in_thread(__attribute__((unused)) void *nothing) {
  other_barrier();
  return NULL;
}

/* Rank 0's request on the other job is queued behind a second thread's call, and that thread has
 * gone by the time that the request can move. */
static void request_behind_another_thread(void) {
  static _Atomic bool is_waiting;
  pthread_t thread;
  rondo_request *request;
  other_init();
  EXPECT_OK(rondo_set_interrupt(other, note_waiting, &is_waiting));
  if (rank() > 0) {
    sleep_until("started");
    usleep(100000); /* for rank 0 to fall asleep */
  }
  EXPECT(!pthread_create(&thread, NULL, barrier_in_thread, NULL), "no thread");
  while (rank() == 0 && !is_waiting)
    usleep(1000);
  if (rank() > 0)
    pthread_join(thread, NULL);
  EXPECT_OK(rondo_iallreduce(other, in, out, LARGE, RONDO_I32, RONDO_SUM, &request));
  announce("started");
  if (rank() > 0)
    EXPECT_OK(rondo_wait(&request));
  EXPECT_OK(rondo_barrier(comm));
  EXPECT_OK(rondo_wait(&request));
  if (rank() == 0)
    pthread_join(thread, NULL);
  other_finalize();
}

static void waits_for_messages_and_groups(void) {
  expect_progress_in(receive);
  expect_progress_in(probe);
  expect_progress_in(long_send);
  expect_progress_in(make_group);
  EXPECT_OK(rondo_split(comm, 0, 0, &other));
  expect_progress_in(other_barrier);
  other_finalize();
}

/* ---- Results ---- */

/* For one rank. */
static void logical_alone(void) {
  for (rondo_op op = RONDO_LAND; op <= RONDO_LXOR; op++)
    for (rondo_type type = RONDO_U8; type <= RONDO_I64; type++) {
      const uint64_t five[2] = {5};
      uint64_t results[3][2] = {{0}, {0}, {5}};
      EXPECT_OK(rondo_allreduce(comm, five, results[0], 2, type, op));
      EXPECT_OK(rondo_reduce_scatter(comm, five, results[1], 2, type, op));
      EXPECT_OK(rondo_reduce(comm, results[2], results[2], 2, type, op, 0));
      for (int i = 0; i < 3; i++)
        EXPECT(results[i][0] == 1 && results[i][1] == 0, "%s of 5 is %d", rondo_op_name(op),
               (int)results[i][0]);
    }
}

static void run_128_shapes(void) {
  const size_t counts[MOST_RANKS] = {3, 0, 900, 1};
  for (size_t count = 1; count <= 18; count++) {
    size_t elements = count * count * count;
    rondo_request *request;
    EXPECT_OK(rondo_iallreduce(comm, in, out, elements, RONDO_F32, RONDO_SUM, &request));
    EXPECT_OK(rondo_wait(&request));
    EXPECT_OK(rondo_reduce_scatter(comm, in, out, elements, RONDO_I32, RONDO_MAX));
    EXPECT_OK(rondo_allgather(comm, in, out, elements, RONDO_U8));
    EXPECT_OK(rondo_alltoall(comm, in, out, elements, RONDO_F64));
    EXPECT_OK(rondo_broadcast(comm, out, elements, RONDO_U16, 1));
    EXPECT_OK(rondo_gather(comm, in, out, elements, RONDO_I32, 0));
    EXPECT_OK(rondo_scatter(comm, in, out, elements, RONDO_I32, 2));
  }
  EXPECT_OK(rondo_allgatherv(comm, in, out, counts, RONDO_I32));
  EXPECT_OK(rondo_barrier(comm));
}

static void no_allocation(void) {
  long before = allocations_by_thread;
  run_128_shapes();
  EXPECT(allocations_by_thread > before, "planning was not counted");
  before = allocations_by_thread;
  run_128_shapes();
  EXPECT(allocations_by_thread == before, "%ld allocations", allocations_by_thread - before);
}

/* ---- The table of statuses ---- */

/* With RONDO_ALGORITHM=cube on ring:3. Only one rank makes the refused calls at first. */
static void refusals(void) {
  rondo_request *request;
  if (is_last()) {
    EXPECT_ERROR(sum(5), RONDO_INVALID, "cube");
    EXPECT_ERROR(rondo_iallreduce(comm, in, out, 5, RONDO_I32, RONDO_SUM, &request), RONDO_INVALID,
                 "cube");
    EXPECT_ERROR(rondo_broadcast(comm, in, SIZE_MAX, RONDO_I32, 0), RONDO_TOO_LARGE, "count");
  }
  EXPECT_OK(rondo_barrier(comm));
  EXPECT_ERROR(sum(5), RONDO_INVALID, "cube");
  in[0] = rank();
  EXPECT_OK(rondo_broadcast(comm, in, 1, RONDO_I32, 2));
  EXPECT(in[0] == 2, "the broadcast is wrong");
}

/* The last rank has just had `own`. Every rank's calls fail until a recovery, and work after it. */
static void expect_failure(rondo_status own, const char *cause) {
  rondo_status expected = is_last() || own == RONDO_MISMATCH ? own : RONDO_PEER_FAILED;
  EXPECT_ERROR(sum(1), expected, cause);
  EXPECT_ERROR(rondo_barrier(comm), expected, cause);
  EXPECT_ERROR(rondo_receive(comm, NULL, 0, 0, 0, NULL), expected, cause);
  EXPECT_OK(rondo_recover(comm, NULL));
  EXPECT_OK(sum(100));
}

static void mismatch(void) {
  EXPECT_ERROR(sum(1 + is_last()), RONDO_MISMATCH, "the count");
  expect_failure(RONDO_MISMATCH, "the count");
}

/* Each rank expects one element from each, but the last sends two. */
static void uneven_mismatch(void) {
  size_t sent[MOST_RANKS], expected[MOST_RANKS];
  for (int i = 0; i < size(); i++) {
    sent[i] = 1 + is_last();
    expected[i] = 1;
  }
  EXPECT_ERROR(rondo_alltoallv(comm, in, sent, out, expected, RONDO_I32), RONDO_MISMATCH, "counts");
  expect_failure(RONDO_MISMATCH, "counts");
}

static void timeout(void) {
  if (is_last()) {
    EXPECT_OK(rondo_set_timeout(comm, 0.01));
    EXPECT_ERROR(rondo_receive(comm, NULL, 0, 0, 0, NULL), RONDO_TIMEOUT, "deadline");
    EXPECT_OK(rondo_set_timeout(comm, 0));
  }
  expect_failure(RONDO_TIMEOUT, "deadline");
}

static void aborted(void) {
  if (is_last())
    EXPECT_OK(rondo_abort(comm, "no more data"));
  expect_failure(RONDO_ABORTED, "no more data");
}

static int give_up(__attribute__((unused)) void *context) { return 1; }

static void interrupted(void) {
  if (is_last()) {
    EXPECT_OK(rondo_set_interrupt(comm, give_up, NULL));
    EXPECT_ERROR(rondo_probe(comm, 0, 0, NULL), RONDO_ABORTED, "interrupted");
    EXPECT_OK(rondo_set_interrupt(comm, NULL, NULL));
  }
  expect_failure(RONDO_ABORTED, "interrupted");
}

static void no_memory(void) {
  if (is_last()) {
    scarcity_begin_here(1);
    EXPECT_ERROR(sum(1), RONDO_NO_MEMORY, "memory");
  }
  expect_failure(RONDO_NO_MEMORY, "memory");
}

/* Over TCP, where it is the kernel that reads the buffer. */
static void system_error(void) {
  void *unreadable = mmap(NULL, LARGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  rondo_status status =
      rondo_broadcast(comm, is_last() ? unreadable : out, 9, RONDO_U8, size() - 1);
  EXPECT(status != RONDO_OK, "the broadcast succeeded");
  expect_failure(RONDO_SYSTEM_ERROR, "shorter than its count");
}

static void send_unknown_kind(rondo_node *node, __attribute__((unused)) void *state) {
  rondo_node_send(node, RONDO_RIGHT, 200, NULL, 0);
}

/* Bad input that shows only once the call has begun must not pass for a harmless refusal. */
static void late_refusal(void) {
  rondo_protocol protocol = *rondo_protocol_at(0);
  rondo_election election = {sizeof election, &protocol, .nodes = size()};
  if (is_last())
    protocol.start = send_unknown_kind;
  rondo_status status =
      rondo_elect_on(comm, &election, &(rondo_outcome){.size = sizeof(rondo_outcome)});
  EXPECT(status == (is_last() ? RONDO_ABORTED : RONDO_PEER_FAILED), "the status is %d", status);
  expect_failure(RONDO_ABORTED, protocol.name);
}

/* For two ranks, of which the second is no majority. */
static void excluded(void) {
  EXPECT_OK(rondo_reliable_broadcast(comm, NULL, 0, 1));
  if (rank() == 0)
    _exit(0);
  rondo_comm *group;
  EXPECT_ERROR(rondo_barrier(comm), RONDO_PEER_FAILED, "rank 0");
  EXPECT_ERROR(rondo_recover(comm, NULL), RONDO_EXCLUDED, "majority");
  EXPECT_ERROR(rondo_recover(comm, NULL), RONDO_EXCLUDED, "majority");
  EXPECT_ERROR(sum(1), RONDO_EXCLUDED, "majority");
  EXPECT_ERROR(rondo_reliable_send(comm, NULL, 0, 0), RONDO_EXCLUDED, "majority");
  EXPECT_ERROR(rondo_send(comm, NULL, 0, 0, 0), RONDO_EXCLUDED, "majority");
  EXPECT_ERROR(rondo_group(comm, (int[]){1}, 1, 0, &group), RONDO_EXCLUDED, "majority");
}

/* ---- Groups and messages that can never be ---- */

static void other_members(void) {
  rondo_comm *group;
  int members[] = {0, 1 + is_last(), 2 - is_last()};
  EXPECT_ERROR(rondo_group(comm, members, 3, 0, &group), RONDO_MISMATCH, "members");
  expect_failure(RONDO_MISMATCH, "members");
}

static void other_call_in_group(void) {
  EXPECT_OK(rondo_split(comm, 0, 0, &other));
  meet();
  EXPECT_ERROR(rondo_allreduce(other, in, out, 1 + is_last(), RONDO_I32, RONDO_SUM), RONDO_MISMATCH,
               "the count");
  other_finalize();
  expect_failure(RONDO_MISMATCH, "the count");
}

/* For two ranks. Each waits for the other, and only a deadline ends that. */
static void other_tags(void) {
  meet();
  if (is_last())
    EXPECT_OK(rondo_set_timeout(comm, 0.01));
  EXPECT_ERROR(rondo_group(comm, (int[]){0, 1}, 2, rank(), &other),
               is_last() ? RONDO_TIMEOUT : RONDO_PEER_FAILED, "deadline");
}

/* On line:3 the middle rank dies, while one end waits for a message and the other in a group. */
static void death_of_a_relay(void) {
  EXPECT_OK(rondo_split(comm, rank() == 1 ? -1 : 0, 0, &other));
  if (rank() == 1) {
    EXPECT_OK(rondo_reliable_receive(comm, NULL, 0, 0, NULL));
    EXPECT_OK(rondo_reliable_receive(comm, NULL, 0, 2, NULL));
    _exit(0);
  }
  rondo_reliable_send(comm, NULL, 0, 1); /* whose receipt may die with it */
  if (rank() == 0)
    EXPECT_ERROR(rondo_receive(comm, NULL, 0, 2, 0, NULL), RONDO_PEER_FAILED, "rank 1");
  else
    EXPECT_ERROR(rondo_barrier(other), RONDO_PEER_FAILED, "rank 1");
  other_finalize();
}

/* The others have finalized by the time that the last rank's call is over. */
static void expect_no_partner(rondo_status status) {
  EXPECT(status == RONDO_PEER_FAILED && strstr(rondo_last_error(), "finalize"), "status %d: %s",
         status, rondo_last_error());
}

static void receive_from_the_departed(void) {
  if (is_last())
    expect_no_partner(rondo_receive(comm, NULL, 0, RONDO_ANY_RANK, 0, NULL));
}

static void send_to_the_departed(void) {
  if (is_last())
    expect_no_partner(rondo_send(comm, in, sizeof in, 0, 0));
}

static void probe_for_the_departed(void) {
  if (is_last())
    expect_no_partner(rondo_probe(comm, 0, 0, NULL));
}

static void group_with_the_departed(void) {
  if (is_last())
    expect_no_partner(rondo_group(comm, (int[]){0, rank()}, 2, 0, &other));
}

static void call_in_a_deserted_group(void) {
  EXPECT_OK(rondo_split(comm, 0, 0, &other));
  meet();
  if (is_last())
    expect_no_partner(rondo_barrier(other));
  other_finalize();
}

static const struct scene scenes[] = {SCENE(rounding),
                                      SCENE(subnormals),
                                      SCENE(reliable_waits),
                                      SCENE(waits_on_another_job),
                                      SCENE(request_behind_another_thread),
                                      SCENE(waits_for_messages_and_groups),
                                      SCENE(logical_alone),
                                      SCENE(no_allocation),
                                      SCENE(refusals),
                                      SCENE(mismatch),
                                      SCENE(uneven_mismatch),
                                      SCENE(timeout),
                                      SCENE(aborted),
                                      SCENE(interrupted),
                                      SCENE(no_memory),
                                      SCENE(system_error),
                                      SCENE(late_refusal),
                                      SCENE(excluded),
                                      SCENE(other_members),
                                      SCENE(other_call_in_group),
                                      SCENE(other_tags),
                                      SCENE(death_of_a_relay),
                                      SCENE(receive_from_the_departed),
                                      SCENE(send_to_the_departed),
                                      SCENE(probe_for_the_departed),
                                      SCENE(group_with_the_departed),
                                      SCENE(call_in_a_deserted_group),
                                      {0}};

int main(int argc, char **argv) {
  const struct scene *scene = scene_named(scenes, argc, argv);
  EXPECT_OK(rondo_init(NULL, &comm));
  EXPECT(size() <= MOST_RANKS, "too many ranks");
  scene->play();
  rondo_finalize(comm);
  return 0;
}
