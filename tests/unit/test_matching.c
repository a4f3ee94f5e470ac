/* The tables that match receives with envelopes, against a search from the oldest to the newest. */
#include "support/test.h"

#include "base/random.h"
#include "protocol/relay/mail.h"

enum { STEPS = 3000, SEEDS = 30 };

struct model {
  struct random chance;
  int sources, tags;
  struct matching matching;
  struct letter receives[STEPS];
  struct parcel *envelopes[STEPS]; /* NULL once taken */
  bool is_posted[STEPS];
  struct parcel_store store;
};

static bool matches(const struct letter *receive, const struct parcel_head *envelope) {
  return receive->purpose == envelope->purpose &&
         (receive->peer == MAIL_ANY || receive->peer == envelope->source) &&
         (receive->tag == MAIL_ANY || receive->tag == envelope->label);
}

/* The highest that there can be are among them. */
static int draw_source(struct model *m) { return 1023 - (int)random_below(&m->chance, m->sources); }
static int draw_tag(struct model *m) { return INT32_MAX - (int)random_below(&m->chance, m->tags); }
static bool one_in(struct model *m, int n) { return random_below(&m->chance, n) == 0; }

static void receive(struct model *m, int step) {
  struct letter *letter = &m->receives[step];
  *letter = (struct letter){.purpose = one_in(m, 8) ? PURPOSE_SPLIT : PURPOSE_PROGRAM};
  letter->peer = one_in(m, 6) ? MAIL_ANY : draw_source(m);
  letter->tag = one_in(m, 6) ? MAIL_ANY : draw_tag(m);
  int oldest = 0;
  while (oldest < step && !(m->envelopes[oldest] && matches(letter, &m->envelopes[oldest]->head)))
    oldest++;
  struct parcel *found = matching_find_envelope(&m->matching, letter);
  assert_ptr_equal(found, m->envelopes[oldest]);
  m->is_posted[step] = !found;
  m->envelopes[oldest] = NULL;
  if (!found) {
    matching_post(&m->matching, letter);
    return;
  }
  matching_take(&m->matching, found);
  parcel_recycle(&m->store, found);
}

static void arrive(struct model *m, int step) {
  struct parcel_head head = {.purpose = one_in(m, 8) ? PURPOSE_SPLIT : PURPOSE_PROGRAM};
  head.source = (uint16_t)draw_source(m);
  head.label = draw_tag(m);
  int oldest = 0;
  while (oldest < step && !(m->is_posted[oldest] && matches(&m->receives[oldest], &head)))
    oldest++;
  struct letter *found = matching_find_receive(&m->matching, &head);
  assert_ptr_equal(found, oldest < step ? &m->receives[oldest] : NULL);
  m->is_posted[oldest] = false;
  if (found)
    matching_unpost(&m->matching, found);
  else
    matching_keep(&m->matching, m->envelopes[step] = parcel_new(&m->store, &head));
}

static void expect_only_the_untaken_to_be_left(struct model *m) {
  struct parcel_queue untaken = STAILQ_HEAD_INITIALIZER(untaken);
  matching_clear(&m->matching, &untaken);
  for (int step = 0; step < STEPS; step++)
    if (m->envelopes[step]) {
      assert_false(STAILQ_EMPTY(&untaken));
      parcel_recycle(&m->store, parcel_pop(&untaken));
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
    parcel_store_clear(&m->store);
    free(m);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_oldest_match_is_found)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
