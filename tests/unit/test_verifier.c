/* The verifiers reject what is broken. */
#include "support/networks.h"

#include "base/util.h"
#include "study/plans/verify.h"

struct subject {
  struct pool pool;
  struct bench bench;
  struct call call;
  struct plan plan;
  struct schedule schedule;
};

static void make(struct subject *s, const char *topology, rondo_collective collective,
                 const char *algorithm, int rank) {
  *s = (struct subject){0};
  bench_on(&s->bench, shape(topology), false);
  s->call = call_on_buffer(collective, s->bench.topology->nodes, 0, 7200, 4);
  assert_ok(planner_plan(&s->bench.planner, &s->call, algorithm, &s->plan));
  s->plan.segments = collective == RONDO_BARRIER ? 1 : 5;
  assert_ok(schedule_build(&s->pool, &s->plan, &s->call, rank, &s->schedule));
}

static void discard(struct subject *s) {
  pool_free(&s->pool);
  bench_free(&s->bench);
}

static rondo_status verify(const struct subject *s) {
  return verify_schedule(&s->schedule, (struct region){0, call_extent(&s->call)},
                         &(struct schedule_verdict){0});
}

TEST(every_transfer_is_missed_if_cut_short) {
  for (rondo_collective c = 0; c < RONDO_BARRIER; c++) {
    struct subject s;
    make(&s, "torus:2x3", c, NULL, EVERY_RANK);
    assert_ok(verify(&s));
    for (size_t i = 0; i < s.schedule.transfers.count; i += 3) {
      s.schedule.transfers.items[i].bytes--;
      assert_int_equal(verify(&s), RONDO_FAULTY);
      s.schedule.transfers.items[i].bytes++;
    }
    discard(&s);
  }
}

TEST(faults_are_named) {
  struct subject s;
  make(&s, "ring:4", RONDO_ALLGATHER, "ring", EVERY_RANK);
  s.schedule.transfers.items[1].offset = s.schedule.transfers.items[0].offset;
  assert_fails(verify(&s), RONDO_FAULTY, "at step 0, rank 1 sends data that it does not hold");
  discard(&s);

  make(&s, "ring:4", RONDO_ALLREDUCE, "ring", EVERY_RANK);
  struct transfer *transfers = s.schedule.transfers.items;
  transfers[0].action = ACTION_COPY;
  assert_fails(verify(&s), RONDO_FAULTY, "lacks the contribution");
  transfers[0].action = ACTION_REDUCE;
  transfers[1] = transfers[0];
  assert_fails(verify(&s), RONDO_FAULTY,
               "at step 0, rank 1 counts the contribution of rank 0 twice");
  discard(&s);

  make(&s, "ring:6", RONDO_BARRIER, "flood", EVERY_RANK);
  assert_ok(verify(&s));
  s.schedule.transfers.count -= 12;
  assert_fails(verify(&s), RONDO_FAULTY, "rank 0 lacks the contribution of rank 3");
  discard(&s);
}

TEST(the_check_by_symmetry_agrees_with_the_full_one) {
  static const rondo_collective collectives[] = {RONDO_ALLGATHER, RONDO_ALLREDUCE, RONDO_ALLTOALL};
  static const char *const names[] = {"torus:3x4", "hyperring:9", "ring:6", "torus:2x2x3"};
  struct random chance = {5};
  int verdicts[2] = {0};
  for (int round = 0; round < 360; round++) {
    struct subject s;
    make(&s, names[round % 4], collectives[round % 3],
         round % 3 == 2 ? "many-paths" : "breadth-first", 0);
    const struct pattern *p = s.plan.pattern;
    assert_true(p->symmetric);
    struct move *move = &p->moves.items[random_below(&chance, p->moves.count)];
    if (round % 5 < 2) {
      move->port = (int)random_below(&chance, topology_degree(s.bench.topology, 0));
      move->from =
          cayley_subtract(s.bench.topology, move->to, port_peer(s.bench.topology, 0, move->port));
    } else if (round % 5 == 2) {
      move->block = (int)random_below(&chance, p->blocks);
    } else if (round % 5 == 3) {
      move->share.end = round % 2 ? WHOLE_BLOCK : (move->share.start + move->share.end) / 2;
    } else {
      move->action = (enum action)random_below(&chance, 2);
    }
    rondo_status full = verify_every_rank(&s.plan, &s.call);
    assert_int_equal(verify_pattern(p, &s.call), full);
    verdicts[full == RONDO_OK]++;
    discard(&s);
  }
  assert_true(verdicts[0] > 100 && verdicts[1] > 30);
}

static struct op *first_of(const struct program *p, enum op_kind kind, int from) {
  while (p->ops[from].kind != kind)
    from++;
  return &p->ops[from];
}

static void drop_last_wait(struct program *p) {
  int last = p->op_count;
  p->waits[p->successors[p->ops[last].first_successor - 1]]--;
  for (int end = p->ops[last].first_successor; p->ops[last].first_successor == end; last--)
    p->ops[last].first_successor--;
}

static void wait_for_the_future(struct program *p) {
  p->successors[p->ops[p->op_count].first_successor - 1] = 0;
}
static void wait_for_nobody(struct program *p) { p->waits[0]++; }
static void send_other_data(struct program *p) { p->ops[0].left = first_of(p, OP_SEND, 1)->left; }
static void skip_a_send(struct program *p) { p->ops[0].next = p->ops[p->ops[0].next].next; }
static void copy_for_reduce(struct program *p) { first_of(p, OP_REDUCE, 0)->kind = OP_COPY; }
static void overlap_scratch(struct program *p) { first_of(p, OP_RECEIVE, 0)->target += 64; }
static void shrink_scratch(struct program *p) { p->scratch_bytes /= 2; }
static void write_the_input(struct program *p) {
  first_of(p, OP_REDUCE, 0)->target = p->ops[0].left;
}

static void swap_operands(struct program *p) {
  struct op *op = first_of(p, OP_REDUCE, 0);
  place left = op->left;
  op->left = op->right;
  op->right = left;
}

static void assert_spoilt_program_fails(const char *algorithm, void (*spoil)(struct program *),
                                        const char *fault) {
  struct subject s;
  struct program program;
  make(&s, "ring:5", RONDO_ALLREDUCE, algorithm, 2);
  assert_ok(program_build(&s.schedule, 2, false, &program));
  assert_ok(verify_program(&s.schedule, 2, false, &program));
  spoil(&program);
  assert_fails(verify_program(&s.schedule, 2, false, &program), RONDO_FAULTY, fault);
  program_free(&program);
  discard(&s);
}

TEST(broken_programs) {
  static const struct {
    void (*spoil)(struct program *);
    const char *fault;
  } cases[] = {{drop_last_wait, "buffer hazard"},  {wait_for_the_future, "deadlock"},
               {wait_for_nobody, "deadlock"},      {send_other_data, "other data"},
               {skip_a_send, "stream differs"},    {copy_for_reduce, "another value"},
               {swap_operands, "another value"},   {overlap_scratch, "buffer"},
               {shrink_scratch, "writes outside"}, {write_the_input, "writes outside"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_spoilt_program_fails("breadth-first", cases[i].spoil, cases[i].fault);
}

static place *terms_of_first_fold(const struct program *p) {
  return &p->terms[first_of(p, OP_FOLD, 0)->first_term];
}

static void swap_terms(struct program *p) {
  place *terms = terms_of_first_fold(p), first = terms[0];
  terms[0] = terms[1];
  terms[1] = first;
}

static void drop_a_term(struct program *p) { first_of(p, OP_FOLD, 0)->term_count--; }
static void repeat_a_term(struct program *p) { p->terms[1] = p->terms[0]; }
static void take_a_term_of_other_bytes(struct program *p) { p->terms[2] = p->terms[7]; }

TEST(broken_folds) {
  static const struct {
    void (*spoil)(struct program *);
    const char *fault;
  } cases[] = {{swap_terms, "another value"},
               {drop_a_term, "another value"},
               {repeat_a_term, "another value"},
               {take_a_term_of_other_bytes, "other data"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_spoilt_program_fails("owner-sum-whole", cases[i].spoil, cases[i].fault);
}

static void make_weighted(struct subject *s, const char *algorithm, int rank) {
  make(s, "torus:2x3", RONDO_ALLREDUCE, algorithm, rank);
  s->call.is_weighted = true;
  s->plan.segments = 1;
  assert_ok(schedule_build(&s->pool, &s->plan, &s->call, rank, &s->schedule));
}

static const char *const weighted_algorithms[] = {"breadth-first", "dimensions", "hubs:2", "ring"};

TEST(every_wrong_weight_of_a_transfer_is_found) {
  for (size_t i = 0; i < COUNT_OF(weighted_algorithms); i++) {
    struct subject s;
    make_weighted(&s, weighted_algorithms[i], EVERY_RANK);
    assert_ok(verify(&s));
    assert_int_equal(s.schedule.weights.count, s.schedule.transfers.count);
    for (size_t at = 0; at < s.schedule.weights.count; at++) {
      s.schedule.weights.items[at]++;
      assert_fails(verify(&s), RONDO_FAULTY, "as one of weight");
      s.schedule.weights.items[at]--;
    }
    discard(&s);
  }
}

TEST(every_wrong_weight_of_an_operand_is_found) {
  for (size_t i = 0; i < COUNT_OF(weighted_algorithms); i++) {
    struct subject s;
    struct program p;
    make_weighted(&s, weighted_algorithms[i], 2);
    assert_ok(program_build(&s.schedule, 2, false, &p));
    assert_ok(verify_program(&s.schedule, 2, false, &p));
    for (const struct op *op = p.ops; op < p.ops + p.op_count; op++) {
      size_t operands = op->kind == OP_FOLD ? op->term_count : op->kind == OP_REDUCE ? 2 : 0;
      for (size_t operand = 0; operand < operands; operand++) {
        p.weights[op->first_weight + operand]++;
        assert_int_equal(verify_program(&s.schedule, 2, false, &p), RONDO_FAULTY);
        p.weights[op->first_weight + operand]--;
      }
    }
    p.weights = NULL;
    assert_int_equal(verify_program(&s.schedule, 2, false, &p), RONDO_FAULTY);
    program_free(&p);
    discard(&s);
  }
}

/* Each of these is a sound allreduce with the same bits everywhere, but in another order. */
TEST(rank_order_is_proved_and_not_assumed) {
  static const char *const names[] = {"tree", "breadth-first", "dimensions", "hubs:2"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    struct subject s;
    make(&s, "torus:3x3", RONDO_ALLREDUCE, names[i], 0);
    assert_ok(verify_every_rank(&s.plan, &s.call));
    s.call.in_rank_order = true;
    assert_fails(verify_every_rank(&s.plan, &s.call), RONDO_FAULTY, "in rank order");
    assert_fails(verify_pattern(s.plan.pattern, &s.call), RONDO_FAULTY, "in rank order");
    discard(&s);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_transfer_is_missed_if_cut_short),
      cmocka_unit_test(faults_are_named),
      cmocka_unit_test(the_check_by_symmetry_agrees_with_the_full_one),
      cmocka_unit_test(broken_programs),
      cmocka_unit_test(broken_folds),
      cmocka_unit_test(every_wrong_weight_of_a_transfer_is_found),
      cmocka_unit_test(every_wrong_weight_of_an_operand_is_found),
      cmocka_unit_test(rank_order_is_proved_and_not_assumed)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
