/* On ring:4, under a launcher that restarts a rank. Rank 0 dies, and comes back while the others
 * have every kind of message untaken. It prints nothing if they all arrive, in order. */
#include "support/events.h"

#include <stdbool.h>
#include <stdlib.h>

/* The broadcasts are more than the rank after the root will hold untaken. */
enum { MESSAGES = 3000, BROADCASTS = 2000, LONG_BYTES = 1 << 20 };
enum { SHORT_TAG, LONG_TAG, NEWCOMERS_TAG };

/* Ranks are as at start-up. The first and the last are neighbours of the rank that dies. */
enum { SENDER = 1, RECEIVER = 3 };

static rondo_comm *job, *group;
static int first_rank;
static uint8_t long_message[LONG_BYTES];
static rondo_request *sends[MESSAGES + 1], *newcomers_message;
static rondo_arrival from_newcomer;

static void send_all(void) {
  static int numbers[MESSAGES];
  int to = RECEIVER - 1;
  EXPECT_OK(rondo_send(group, &first_rank, sizeof first_rank, to, 0));
  for (int i = 0; i < MESSAGES; i++) {
    numbers[i] = i;
    EXPECT_OK(rondo_isend(job, &numbers[i], sizeof(int), to, SHORT_TAG, &sends[i]));
  }
  memset(long_message, 7, LONG_BYTES);
  EXPECT_OK(rondo_isend(job, long_message, LONG_BYTES, to, LONG_TAG, &sends[MESSAGES]));
  for (int i = 0; i < BROADCASTS; i++)
    EXPECT_OK(rondo_reliable_broadcast(job, &i, sizeof i, rondo_rank(job)));
}

static void take_messages(void) {
  int number;
  rondo_arrival arrival;
  for (int i = 0; i <= MESSAGES; i++) {
    EXPECT_OK(rondo_receive(job, &number, sizeof number, RONDO_ANY_RANK, SHORT_TAG, &arrival));
    EXPECT(number == i && arrival.source == SENDER, "receive %d gave message %d of rank %d", i,
           number, arrival.source);
  }
  EXPECT_OK(rondo_receive(job, long_message, LONG_BYTES, SENDER, LONG_TAG, NULL));
  EXPECT(long_message[0] == 7 && long_message[LONG_BYTES - 1] == 7, "the long message is wrong");
  EXPECT_OK(rondo_receive(group, &number, sizeof number, SENDER - 1, 0, NULL));
  EXPECT(number == SENDER, "the group's message is wrong");
  EXPECT_OK(rondo_wait(&newcomers_message));
  EXPECT(from_newcomer.source == 0, "the newcomer's message came from rank %d",
         from_newcomer.source);
}

static void survive(void) {
  EXPECT_ERROR(rondo_barrier(job), RONDO_PEER_FAILED, "rank 0");
  EXPECT_OK(rondo_recover(job, NULL));
  EXPECT_OK(rondo_split(job, 0, 0, &group));
  if (first_rank == SENDER)
    send_all();
  if (first_rank == RECEIVER)
    EXPECT_OK(rondo_ireceive(job, NULL, 0, RONDO_ANY_RANK, NEWCOMERS_TAG, &from_newcomer,
                             &newcomers_message));
  while (rondo_size(job) < 4)
    EXPECT_OK(rondo_grow(job, NULL));

  if (first_rank == SENDER)
    EXPECT_OK(rondo_send(job, &(int){MESSAGES}, sizeof(int), RECEIVER, SHORT_TAG));
  if (first_rank == RECEIVER)
    take_messages();
  for (int i = 0; i <= MESSAGES; i++)
    EXPECT_OK(rondo_wait(&sends[i]));
  for (int i = 0, number; first_rank != SENDER && i < BROADCASTS; i++) {
    EXPECT_OK(rondo_reliable_broadcast(job, &number, sizeof number, SENDER));
    EXPECT(number == i, "broadcast %d is %d", i, number);
  }
  EXPECT_OK(rondo_barrier(group));
  EXPECT_OK(rondo_finalize(group));
}

int main(void) {
  alarm(60);
  EXPECT_OK(rondo_init(NULL, &job));
  first_rank = rondo_rank(job);
  if (first_rank > 0) {
    survive();
  } else if (access("died", F_OK) != 0) {
    announce("died");
    _exit(1);
  } else {
    EXPECT_OK(rondo_send(job, NULL, 0, RECEIVER, NEWCOMERS_TAG));
  }
  EXPECT_OK(rondo_finalize(job));
  return 0;
}
