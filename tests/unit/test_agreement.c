/* Ranks whose settings agree may still plan differently, through a bug. Here one is made to. */
#include "comm/comm.h"
#include "support/test.h"

#include <pthread.h>
#include <unistd.h>

enum { RANKS = 4, COUNT = 60000 };

struct rank {
  pthread_t thread;
  void (*tamper)(rondo_comm *comm);
  int number;
  rondo_status status;
  char error[ERROR_TEXT_SIZE];
};

static void *run_rank(void *data) {
  struct rank *r = data;
  char job[32];
  snprintf(job, sizeof job, "agreement %d", getpid());
  rondo_options options = {sizeof options, r->number,          RANKS,
                           "line:4",       .transport = "tcp", .job = job};
  rondo_comm *comm;
  int32_t *values = calloc(COUNT, sizeof *values);
  r->status = rondo_init(&options, &comm);
  if (r->status == RONDO_OK && r->number == 1)
    r->tamper(comm);
  if (r->status == RONDO_OK)
    r->status = rondo_allreduce(comm, values, values, COUNT, RONDO_I32, RONDO_SUM);
  snprintf(r->error, sizeof r->error, "%s", r->status == RONDO_OK ? "" : rondo_last_error());
  rondo_finalize(comm);
  free(values);
  return NULL;
}

static void expect_of_all(void (*tamper)(rondo_comm *), rondo_status status, const char *words) {
  struct rank ranks[RANKS];
  for (int i = 0; i < RANKS; i++) {
    ranks[i] = (struct rank){.number = i, .tamper = tamper};
    assert_int_equal(pthread_create(&ranks[i].thread, NULL, run_rank, &ranks[i]), 0);
  }
  for (int i = 0; i < RANKS; i++)
    pthread_join(ranks[i].thread, NULL);
  for (int i = 0; i < RANKS; i++)
    require(ranks[i].status == status && strstr(ranks[i].error, words), "rank %d has status %d: %s",
            i, ranks[i].status, ranks[i].error);
}

static void plan_afresh(rondo_comm *comm) { program_cache_clear(&comm->programs); }

static void choose_another_algorithm(rondo_comm *comm) {
  comm->programs.builder.algorithm = "knomial";
}

static void believe_in_no_latency(rondo_comm *comm) {
  plan_afresh(comm);
  comm->network.figures.latency /= 1000;
}

TEST(equal_plans_pass) { expect_of_all(plan_afresh, RONDO_OK, ""); }

TEST(different_plans_are_a_mismatch) {
  expect_of_all(choose_another_algorithm, RONDO_MISMATCH, "the plan");
  expect_of_all(believe_in_no_latency, RONDO_MISMATCH, "the plan");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(equal_plans_pass),
                                     cmocka_unit_test(different_plans_are_a_mismatch)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
