/* The judging of a cable, against a model of TCP's back-off and of a peer that does the same. */
#include "support/test.h"

#include "base/util.h"
#include "protocol/control/health.h"

#include <math.h>

#define TIMEOUT 10.0
#define STEP 0.01
#define FIRST_PAUSE 0.2

struct fault {
  double from, until;
  bool drops_pings[2]; /* by the end that sends them; data is dropped in any case */
  double again_every;  /* or 0 */
};

struct outcome {
  double stuck, silent; /* when end 0 first finds it so, or INFINITY */
};

static bool is_out(struct fault fault, double now) {
  if (fault.again_every > 0 && now > fault.from)
    now = fault.from + fmod(now - fault.from, fault.again_every);
  return now >= fault.from && now < fault.until;
}

static void ping(struct health ends[2], int from, struct fault fault, double now) {
  for (; !(fault.drops_pings[from] && is_out(fault, now)); from = 1 - from)
    if (!health_take_ping(&ends[1 - from], health_next_ping(&ends[from], now), now))
      break;
}

/* End 0 sends without a rest. With `never_passes`, its data is dropped even between outages. */
static struct outcome play(struct fault fault, bool never_passes) {
  struct health ends[2] = {health_start(TIMEOUT, 0), health_start(TIMEOUT, 0)};
  struct send_progress flow = {0};
  struct send_sample sample = {.awaits_answer = true};
  struct outcome outcome = {INFINITY, INFINITY};
  double next_try = 0;
  for (int step = 1; step < 20000; step++) {
    double now = step * STEP;
    if (now >= next_try && (is_out(fault, now) || (never_passes && now > fault.from))) {
      sample.retry_pause = MIN(MAX(FIRST_PAUSE, 2 * sample.retry_pause), 120);
      next_try = now + sample.retry_pause;
    } else if (now >= next_try) {
      sample.acknowledged++;
      sample.retry_pause = 0;
    }
    if (now >= ends[0].heard + TIMEOUT)
      outcome.silent = MIN(outcome.silent, now);
    if (step % 50 == 20)
      ping(ends, 1, fault, now);
    if (step % 50 != 0)
      continue;
    health_begin_round(&ends[0], now);
    if (health_is_stuck(&ends[0], &flow, sample))
      outcome.stuck = MIN(outcome.stuck, now);
    ping(ends, 0, fault, now);
  }
  return outcome;
}

TEST(an_outage_shorter_than_the_timeout_costs_nothing) {
  for (int ways = 1; ways <= 3; ways++)
    for (int tenths = 1; tenths <= 88; tenths++)
      for (int phase = 0; phase < 5; phase++) {
        double from = 5 + 0.1 * phase;
        struct outcome outcome =
            play((struct fault){from, from + 0.1 * tenths, {ways & 1, ways & 2}, 0}, false);
        assert_true(outcome.stuck == INFINITY && outcome.silent == INFINITY);
      }
}

TEST(a_cable_that_passes_only_pings_is_stuck_after_the_timeout) {
  struct outcome outcome = play((struct fault){.from = 5, .until = INFINITY}, false);
  assert_true(outcome.stuck >= 5 + TIMEOUT && outcome.stuck <= 5 + 1.1 * TIMEOUT);
  assert_true(outcome.silent == INFINITY);
}

TEST(a_lasting_outage_is_silence_whichever_way_it_goes) {
  for (int ways = 1; ways <= 3; ways++) {
    struct outcome outcome = play((struct fault){5, INFINITY, {ways & 1, ways & 2}, 0}, false);
    assert_true(outcome.silent <= 5 + 1.4 * TIMEOUT && outcome.silent < outcome.stuck);
  }
}

TEST(gaps_only_put_off_the_verdict) {
  assert_true(play((struct fault){5, 12, {true, true}, 0}, true).stuck < 5 + 2 * TIMEOUT);
  assert_true(play((struct fault){5, 10, {true, true}, 7}, true).stuck < INFINITY);
}

TEST(a_peer_that_is_not_reading_is_never_stuck) {
  struct health health = health_start(TIMEOUT, 0);
  struct send_progress flow = {0};
  for (int now = 1; now < 1000; now++) {
    health_hear(&health, now);
    health_begin_round(&health, now);
    assert_false(health_is_stuck(&health, &flow, (struct send_sample){7, false, 1}));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_outage_shorter_than_the_timeout_costs_nothing),
      cmocka_unit_test(a_cable_that_passes_only_pings_is_stuck_after_the_timeout),
      cmocka_unit_test(a_lasting_outage_is_silence_whichever_way_it_goes),
      cmocka_unit_test(gaps_only_put_off_the_verdict),
      cmocka_unit_test(a_peer_that_is_not_reading_is_never_stuck)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
