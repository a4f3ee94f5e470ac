/* leaving SCENE: checks what becomes of the others when a rank leaves, and of its own threads. It
 * prints nothing if all is as rondo.h says. */
#include "support/events.h"
#include "support/scenes.h"

#include <pthread.h>
#include <stdbool.h>

/* Long enough for another thread to begin its wait. The scenes hold either way. */
enum { HEAD_START_MICROSECONDS = 50000 };

static rondo_comm *job, *group;
static int rank;

static void expect_sum(rondo_comm *comm, int expected) {
  int sum;
  EXPECT_OK(rondo_allreduce(comm, &rank, &sum, 1, RONDO_I32, RONDO_SUM));
  EXPECT(sum == expected, "the sum is %d, and not %d", sum, expected);
}

/* ---- The other ranks ---- */

/* On ring:4. */
static void the_others_recover(void) {
  if (rank == 1) {
    EXPECT_ERROR(rondo_finalize(job), RONDO_PEER_FAILED, "rank 1 has ended");
    return;
  }
  rondo_recovery report = {.size = sizeof report};
  EXPECT_ERROR(rondo_barrier(job), RONDO_PEER_FAILED, "rank 1 has ended");
  EXPECT_OK(rondo_recover(job, &report));
  EXPECT(report.lost_count == 1 && report.lost[0] == 1, "another rank is lost");
  expect_sum(job, 5);
  EXPECT_OK(rondo_finalize(job));
}

/* On line:3. The only rank between the two is outside rondo. */
static void a_busy_rank_hides_nothing(void) {
  if (rank == 1)
    sleep_until("failed");
  if (rank == 2) {
    EXPECT_ERROR(rondo_barrier(job), RONDO_PEER_FAILED, "rank 0 has ended");
    announce("failed");
  }
  rondo_finalize(job);
}

/* On line:3. The middle rank has left, with its part in a collective still to do. */
static void a_leaver_relays(void) {
  int sum;
  rondo_request *request;
  EXPECT_OK(rondo_split(job, rank % 2, 0, &group));
  if (rank == 1) {
    EXPECT_OK(rondo_iallreduce(job, &rank, &sum, 1, RONDO_I32, RONDO_SUM, &request));
    EXPECT_OK(rondo_leave(job, NULL));
    EXPECT_ERROR(rondo_barrier(job), RONDO_INVALID, "has left");
    EXPECT_ERROR(rondo_recover(job, NULL), RONDO_INVALID, "has left");
    announce("left");
  } else {
    sleep_until("left");
    expect_sum(job, 3);
    expect_sum(group, 2);
  }
  EXPECT_OK(rondo_finalize(job));
  EXPECT_OK(rondo_finalize(group));
}

/* On ring:2. Neither rank's collective is ever matched, and neither may wait for it. */
static void unmatched_calls_in_two_groups(void) {
  rondo_comm *groups[2];
  rondo_request *request;
  for (int i = 0; i < 2; i++)
    EXPECT_OK(rondo_split(job, 0, 0, &groups[i]));
  EXPECT_OK(rondo_barrier(job));
  announce(rank ? "1" : "0");
  sleep_until(rank ? "0" : "1");
  rondo_ibarrier(groups[rank], &request);
  EXPECT_ERROR(rondo_finalize(job), RONDO_PEER_FAILED, "of a group has ended");
  for (int i = 0; i < 2; i++)
    rondo_finalize(groups[i]);
}

/* On ring:4. The leaver makes no further call until the others have recovered. */
static void a_recovery_does_not_wait_for_a_leaver(void) {
  if (rank == 1) {
    EXPECT_OK(rondo_leave(job, NULL));
    sleep_until("recovered");
    rondo_finalize(job);
    return;
  }
  EXPECT_ERROR(rondo_barrier(job), RONDO_PEER_FAILED, "rank 1 has ended");
  EXPECT_OK(rondo_recover(job, NULL));
  announce("recovered");
  expect_sum(job, 5);
  EXPECT_OK(rondo_finalize(job));
}

/* On line:3. */
static void a_busy_member_hides_nothing(void) {
  EXPECT_OK(rondo_split(job, 0, 0, &group));
  if (rank == 1) {
    announce("made");
    sleep_until("failed");
  }
  if (rank == 2) {
    sleep_until("made");
    EXPECT_ERROR(rondo_barrier(group), RONDO_PEER_FAILED, "rank 0 of a group has ended");
    announce("failed");
  }
  rondo_finalize(group);
  rondo_finalize(job);
}

/* On line:3. */
static void a_leavers_timeout_ends_nothing(void) {
  EXPECT_OK(rondo_split(job, rank % 2, 0, &group));
  if (rank == 1) {
    EXPECT_OK(rondo_set_timeout(job, 0.5));
  } else {
    usleep(700000);
    EXPECT_ERROR(rondo_reliable_receive(job, NULL, 0, 1, NULL), RONDO_PEER_FAILED, "finalize");
    EXPECT_ERROR(rondo_reliable_send(job, NULL, 0, 1), RONDO_PEER_FAILED, "finalize");
    expect_sum(group, 2);
  }
  rondo_finalize(group);
  rondo_finalize(job);
}

static void expect_unfinished(rondo_request **request) {
  int done;
  for (int polls = 0; polls < 50; polls++, usleep(2000)) {
    EXPECT_OK(rondo_poll(request, &done));
    EXPECT(!done, "a request has ended without its peer");
  }
}

/* On ring:4. Rank 1 leaves a send and a receive unmatched, and takes back a long message. */
static void polled_requests_fail_nothing(void) {
  static char bytes[2][1 << 20];
  rondo_request *sent, *unsent, *untaken, *withdrawn;
  EXPECT_OK(rondo_split(job, rank == 1, 0, &group));
  if (rank == 1) {
    EXPECT_OK(rondo_send(job, "last", 5, 0, 0));
    EXPECT_OK(rondo_isend(job, bytes[0], sizeof *bytes, 0, 1, &withdrawn));
    EXPECT_OK(rondo_leave(job, NULL));
    EXPECT_ERROR(rondo_wait(&withdrawn), RONDO_INVALID, "has left");
    announce("left");
    rondo_finalize(group);
    rondo_finalize(job);
    return;
  }
  if (rank == 0) {
    char last[5];
    sleep_until("left");
    EXPECT_OK(rondo_ireceive(job, bytes[0], sizeof *bytes, 1, 1, NULL, &withdrawn));
    EXPECT_OK(rondo_ireceive(job, NULL, 0, 1, 2, NULL, &unsent));
    EXPECT_OK(rondo_isend(job, bytes[1], sizeof *bytes, 1, 0, &untaken));
    EXPECT_OK(rondo_ireceive(job, last, sizeof last, 1, 0, NULL, &sent));
    expect_unfinished(&withdrawn);
    expect_unfinished(&unsent);
    expect_unfinished(&untaken);
    for (int done = false; !done;)
      EXPECT_OK(rondo_poll(&sent, &done));
    EXPECT(!strcmp(last, "last"), "the message is wrong");
  }
  expect_sum(group, 5);
  announce((char[]){(char)('0' + rank), 0});
  if (rank == 0) {
    sleep_until("2");
    sleep_until("3");
    rondo_status status = RONDO_OK;
    for (int done = false; !done;)
      status = rondo_test(&unsent, &done);
    EXPECT_ERROR(status, RONDO_PEER_FAILED, "rank 1, which has ended");
  } else {
    EXPECT_ERROR(rondo_barrier(group), RONDO_PEER_FAILED, "rank 1, which has ended");
  }
  EXPECT_OK(rondo_recover(job, NULL));
  if (rank == 0)
    EXPECT_ERROR(rondo_wait(&withdrawn), RONDO_PEER_FAILED, "unfinished at a recovery");
  expect_sum(job, 5);
  rondo_finalize(group);
  EXPECT_OK(rondo_finalize(job));
}

/* On line:3. The receives begin only when their sender has left. */
static void a_leavers_sends_arrive(void) {
  static char sent[4 << 20], received[sizeof sent];
  memset(sent, 7, sizeof sent);
  EXPECT_OK(rondo_split(job, 0, 0, &group));
  rondo_comm *comms[] = {job, group};
  for (int i = 0, done; i < 2 && rank == 0; i++) {
    rondo_request *send, *receive;
    EXPECT_OK(rondo_isend(comms[i], sent, sizeof sent, 2, 0, &send));
    EXPECT_OK(rondo_ireceive(comms[i], NULL, 0, 2, 0, NULL, &receive));
    EXPECT_OK(rondo_leave(comms[i], NULL));
    EXPECT_ERROR(rondo_poll(&receive, &done), RONDO_INVALID, "has left");
    EXPECT_OK(rondo_poll(&send, &done));
  }
  if (rank == 0)
    announce("left");
  for (int i = 0; i < 2 && rank == 2; i++) {
    sleep_until("left");
    memset(received, 0, sizeof received);
    EXPECT_OK(rondo_receive(comms[i], received, sizeof received, RONDO_ANY_RANK, 0, NULL));
    EXPECT(!memcmp(sent, received, sizeof sent), "message %d is wrong", i);
  }
  EXPECT_OK(rondo_finalize(job));
  EXPECT_OK(rondo_finalize(group));
}

/* On ring:2. */
static void finalizing_outlasts_its_timeout(void) {
  EXPECT_OK(rondo_set_timeout(job, 0.01));
  EXPECT_OK(rondo_leave(job, NULL));
  if (rank == 1)
    usleep(200000);
  EXPECT_OK(rondo_finalize(job));
}

/* ---- Its own threads ---- */

struct waiter {
  pthread_t thread;
  rondo_comm *comm;
  enum { RECEIVES, PROBES, SENDS, WAYS } way;
  int peer;
  rondo_status status;
  char bytes[1 << 20];
};

static void *wait_for_peer(void *data) {
  struct waiter *w = data;
  if (w->way == RECEIVES)
    w->status = rondo_receive(w->comm, w->bytes, sizeof w->bytes, w->peer, 0, NULL);
  else if (w->way == PROBES)
    w->status = rondo_probe(w->comm, w->peer, 1, NULL);
  else
    w->status = rondo_send(w->comm, w->bytes, sizeof w->bytes, w->peer, 2);
  return NULL;
}

static struct waiter waiters[WAYS];

static void start_waiters(rondo_comm *comm, int peer) {
  for (struct waiter *w = waiters; w < waiters + WAYS; w++) {
    w->comm = comm;
    w->way = w - waiters;
    w->peer = peer;
    EXPECT(!pthread_create(&w->thread, NULL, wait_for_peer, w), "no thread");
  }
  usleep(HEAD_START_MICROSECONDS);
}

static void expect_of_waiters(rondo_status status) {
  for (struct waiter *w = waiters; w < waiters + WAYS; w++) {
    pthread_join(w->thread, NULL);
    EXPECT(w->status == status, "waiter %d has status %d", w->way, w->status);
  }
}

/* On ring:2. */
static void finalizing_beside_waiting_threads(void) {
  EXPECT_OK(rondo_split(job, 0, 0, &group));
  if (rank == 0) {
    start_waiters(group, 1);
  } else { /* until rank 0 has left */
    EXPECT_ERROR(rondo_reliable_receive(job, NULL, 0, 0, NULL), RONDO_PEER_FAILED, "finalize");
    usleep(HEAD_START_MICROSECONDS);
  }
  EXPECT_OK(rondo_finalize(job));
  if (rank == 0)
    expect_of_waiters(RONDO_INVALID);
  EXPECT_OK(rondo_finalize(group));
}

static void *make_group_of_all(void *status) {
  *(rondo_status *)status = rondo_group(job, (int[]){0, 1, 2}, 3, 0, &group);
  return NULL;
}

/* On ring:3. Rank 0 has heard from one member, and the other never comes. */
static void leaving_while_a_group_is_made(void) {
  rondo_status status = RONDO_INVALID;
  pthread_t thread;
  if (rank == 0) {
    EXPECT(!pthread_create(&thread, NULL, make_group_of_all, &status), "no thread");
    usleep(HEAD_START_MICROSECONDS);
    EXPECT_OK(rondo_leave(job, NULL));
    pthread_join(thread, NULL);
    announce("left");
  } else if (rank == 1) {
    make_group_of_all(&status);
  }
  sleep_until("left");
  EXPECT(status != RONDO_OK, "a group was made without one of its members");
  rondo_finalize(job);
}

static void messages_to_itself_from_another_thread(void) {
  start_waiters(job, rank);
  EXPECT_OK(rondo_send(job, "first", 6, rank, 0));
  EXPECT_OK(rondo_send(job, NULL, 0, rank, 1));
  EXPECT_OK(rondo_receive(job, waiters[PROBES].bytes, sizeof waiters->bytes, rank, 2, NULL));
  expect_of_waiters(RONDO_OK);
  EXPECT(!strcmp(waiters[RECEIVES].bytes, "first"), "the message is wrong");
  EXPECT_OK(rondo_finalize(job));
}

/* For one rank. */
static void a_lone_thread_waits_for_itself(void) {
  EXPECT_ERROR(rondo_receive(job, NULL, 0, rank, 0, NULL), RONDO_PEER_FAILED, "itself");
  EXPECT_OK(rondo_finalize(job));
}

static const struct scene scenes[] = {SCENE(the_others_recover),
                                      SCENE(a_busy_rank_hides_nothing),
                                      SCENE(a_leaver_relays),
                                      SCENE(a_recovery_does_not_wait_for_a_leaver),
                                      SCENE(a_busy_member_hides_nothing),
                                      SCENE(a_leavers_timeout_ends_nothing),
                                      SCENE(polled_requests_fail_nothing),
                                      SCENE(a_leavers_sends_arrive),
                                      SCENE(finalizing_outlasts_its_timeout),
                                      SCENE(unmatched_calls_in_two_groups),
                                      SCENE(finalizing_beside_waiting_threads),
                                      SCENE(leaving_while_a_group_is_made),
                                      SCENE(messages_to_itself_from_another_thread),
                                      SCENE(a_lone_thread_waits_for_itself),
                                      {0}};

int main(int argc, char **argv) {
  const struct scene *scene = scene_named(scenes, argc, argv);
  EXPECT_OK(rondo_init(NULL, &job));
  rank = rondo_rank(job);
  scene->play();
  return 0;
}
