/* The tables that match receives with envelopes, against a search from the oldest to the newest. */
#include "support/test.h"

#include "base/random.h"
#include "protocol/relay/messaging.h"

enum { STEPS = 3000, SEEDS = 30 };

struct model {
  struct random chance;
  int sources, tags;
  struct matching matching;
  struct message_op receives[STEPS];
  struct packet *envelopes[STEPS]; /* NULL once taken */
  bool is_posted[STEPS];
  struct packet_store store;
};

static bool matches(const struct message_op *receive, const struct packet_head *envelope) {
  return receive->purpose == envelope->purpose &&
         (receive->peer == MESSAGING_ANY || receive->peer == envelope->source) &&
         (receive->tag == MESSAGING_ANY || receive->tag == envelope->label);
}

/* The highest that there can be are among them. */
static int draw_source(struct model *m) { return 1023 - (int)random_below(&m->chance, m->sources); }
static int draw_tag(struct model *m) { return INT32_MAX - (int)random_below(&m->chance, m->tags); }
static bool one_in(struct model *m, int n) { return random_below(&m->chance, n) == 0; }

static void receive(struct model *m, int step) {
  struct message_op *op = &m->receives[step];
  *op = (struct message_op){.purpose = one_in(m, 8) ? PURPOSE_SPLIT : PURPOSE_PROGRAM};
  op->peer = one_in(m, 6) ? MESSAGING_ANY : draw_source(m);
  op->tag = one_in(m, 6) ? MESSAGING_ANY : draw_tag(m);
  int oldest = 0;
  while (oldest < step && !(m->envelopes[oldest] && matches(op, &m->envelopes[oldest]->head)))
    oldest++;
  struct packet *found = matching_find_envelope(&m->matching, op);
  assert_ptr_equal(found, m->envelopes[oldest]);
  m->is_posted[step] = !found;
  m->envelopes[oldest] = NULL;
  if (!found) {
    matching_post(&m->matching, op);
    return;
  }
  matching_take(&m->matching, found);
  packet_recycle(&m->store, found);
}

static void arrive(struct model *m, int step) {
  struct packet_head head = {.purpose = one_in(m, 8) ? PURPOSE_SPLIT : PURPOSE_PROGRAM};
  head.source = (uint16_t)draw_source(m);
  head.label = draw_tag(m);
  int oldest = 0;
  while (oldest < step && !(m->is_posted[oldest] && matches(&m->receives[oldest], &head)))
    oldest++;
  struct message_op *found = matching_find_receive(&m->matching, &head);
  assert_ptr_equal(found, oldest < step ? &m->receives[oldest] : NULL);
  m->is_posted[oldest] = false;
  if (found)
    matching_unpost(&m->matching, found);
  else
    matching_keep(&m->matching, m->envelopes[step] = packet_new(&m->store, &head));
}

static void expect_only_the_untaken_to_be_left(struct model *m) {
  struct packet_queue untaken = STAILQ_HEAD_INITIALIZER(untaken);
  matching_clear(&m->matching, &untaken);
  for (int step = 0; step < STEPS; step++)
    if (m->envelopes[step]) {
      assert_false(STAILQ_EMPTY(&untaken));
      packet_recycle(&m->store, packet_pop(&untaken));
    }
  assert_true(STAILQ_EMPTY(&untaken));
}

TEST(the_oldest_match_is_found) {
  for (uint64_t seed = 0; seed < SEEDS; seed++) {
    struct model *m = calloc(1, sizeof *m);
    assert_non_null(m);
    m->chance.state = seed;
    m->sources = 1 << random_below(&m->chance, 6);
    m->tags = 1 << random_below(&m->chance, 10);
    /* Each kind has the upper hand in turn, so that both tables grow. */
    for (int step = 0; step < STEPS; step++)
      (one_in(m, 8) == step / 500 % 2 ? receive : arrive)(m, step);
    expect_only_the_untaken_to_be_left(m);
    packet_store_clear(&m->store);
    free(m);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_oldest_match_is_found)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
