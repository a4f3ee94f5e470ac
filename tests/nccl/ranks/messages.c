/* Sends and receives. An amount is a size in MiB, unless its name says otherwise. */
#include "scenarios.h"

static size_t floats_in(int mebibytes) { return (size_t)mebibytes * MIB / sizeof(float) + 3; }

/* Every rank sends messages of several sizes to every rank, itself included, in one group. */
void messages_in_order(int mebibytes) {
  const size_t counts[] = {5, 0, floats_in(mebibytes), 1};
  struct team team = team_of_all();
  struct sequence s = {.is_group = true};
  for (int peer = 0; peer < team.size; peer++)
    for (int i = 0; i < 2 * COUNT_OF(counts); i++)
      sequence_add(&s, plain_call(&team, (i + job_rank) % 2 ? SEND : RECEIVE, counts[i / 2], peer));
  sequence_run(&s);
  check_calls();
  team_end(&team);
}

static void run_pair(struct call first, struct call second, bool is_group) {
  struct sequence s = {.is_group = is_group};
  sequence_add(&s, first);
  sequence_add(&s, second);
  sequence_run(&s);
}

/* Rank 0 has two calls in a group. The others make theirs one by one, in either order. */
void lopsided_groups(int mebibytes) {
  struct team team = team_of_all();
  int far = team.size / 2, peer = job_rank == 0 ? far : 0;
  struct call send = plain_call(&team, SEND, floats_in(mebibytes), peer);
  struct call receive = plain_call(&team, RECEIVE, floats_in(mebibytes), peer);
  struct call sum = plain_call(&team, ALLREDUCE, 1000, 0);
  if (job_rank == 0) {
    run_pair(receive, send, true);
    run_pair(send, receive, true);
    run_pair(sum, send, true);
  } else if (job_rank == far) {
    run_pair(receive, send, false);
    run_pair(send, receive, false);
    run_pair(receive, sum, false);
  } else {
    run(sum);
  }
  check_calls();
  team_end(&team);
}

/* Two ranks swap that much, which may be more than either can buffer. A third swaps with itself. */
void exchange(int mebibytes) {
  struct team team = team_of_all();
  int peer = job_rank < 2 ? !job_rank : job_rank;
  if (job_rank < 3)
    run_pair(plain_call(&team, SEND, floats_in(mebibytes), peer),
             plain_call(&team, RECEIVE, floats_in(mebibytes), peer), true);
  check_calls();
  barrier();
  team_end(&team);
}

/* They all end before the first receive starts. */
void many_small_sends(int count) {
  struct team team = team_of_all();
  for (int i = 0; job_rank == 0 && i < count; i++)
    run(plain_call(&team, SEND, 1 + i % 50, 2));
  check_calls();
  barrier();
  for (int i = 0; job_rank == 2 && i < count; i++)
    run(plain_call(&team, RECEIVE, 1 + i % 50, 0));
  check_calls();
  team_end(&team);
}

/* The receiver starts only when the sender has destroyed, or aborted, its communicator. */
void sends_outlive_their_communicator(int mebibytes) {
  for (int aborts = 0; aborts < 2; aborts++) {
    struct team team = team_of_all();
    int far = team.size / 2;
    if (job_rank == 0) {
      run_pair(plain_call(&team, SEND, 3, far), plain_call(&team, SEND, floats_in(mebibytes), far),
               false);
      check_calls();
    }
    if (job_rank != far)
      NCCL((aborts ? ncclCommAbort : ncclCommDestroy)(team.comm));
    barrier();
    if (job_rank == far) {
      usleep(150000); /* so that the sender has looked after its sends meanwhile */
      run_pair(plain_call(&team, RECEIVE, 3, 0),
               plain_call(&team, RECEIVE, floats_in(mebibytes), 0), false);
      check_calls();
      team_end(&team);
    }
  }
}

/* Rank 0 enqueues its calls and exits, without a wait or a destroy. It comes last of a program's
 * scenarios. */
void exit_with_calls_under_way(int mebibytes) {
  static struct team team;
  team = team_of_all();
  if (job_rank != 0)
    usleep(100000);
  run(plain_call(&team, ALLREDUCE, 1000, 0));
  if (job_rank == 0 || job_rank == 2)
    run(plain_call(&team, job_rank ? RECEIVE : SEND, floats_in(mebibytes), 2 - job_rank));
  if (job_rank != 0)
    check_calls();
}
