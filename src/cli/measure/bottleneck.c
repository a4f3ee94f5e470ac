/* The surest evidence comes first: a call near its lower bound is held back by what sets that
 * bound, however busy its threads look. */
#include "bottleneck.h"

#include "cli/cli.h"

/* Shares of the call's time. */
#define NEAR_THE_BOUND 0.8
#define PAST_THE_BOUND 1.25
#define OFTEN_QUEUED 0.25

/* A call that takes so many barriers' time spends about half of it on latency, since its plan may
 * have twice the steps. */
#define MOST_BARRIERS_OF_A_SHORT_CALL 3.0

static struct bottleneck bottleneck(const char *name, const char *phrase) {
  struct bottleneck b = {.name = name};
  snprintf(b.phrase, sizeof b.phrase, "%s", phrase);
  return b;
}

static struct bottleneck at_the_bound(const rondo_explanation *plan, double share) {
  bool is_machine = cli_limits_decide(plan->machine_bound, plan->limit);
  if (share > PAST_THE_BOUND)
    return bottleneck(is_machine ? "machine" : "cable",
                      text_format("%s on paper only: it is %.1f times as fast as that allows, so "
                                  "the stated figure is too low",
                                  is_machine ? "the machine's limit" : "the cable", share));
  if (is_machine)
    return bottleneck("machine", text_format("the machine's limit, of which it reaches %.0f%%; "
                                             "more cables would not help",
                                             100 * share));
  return bottleneck("cable",
                    text_format("the cable, of whose rate it reaches %.0f%%", 100 * share));
}

static struct bottleneck at_a_core(const struct processor_time *p) {
  double percent = 100 * MIN(p->working / p->elapsed, 1); /* the clocks differ a little */
  if (p->queued > OFTEN_QUEUED * p->elapsed)
    return bottleneck("core",
                      text_format("a core: a thread works or waits for one %.0f%% of the time; "
                                  "free some cores, and only then raise RONDO_THREADS",
                                  percent));
  return bottleneck("core", text_format("a core: a thread works %.0f%% of the time; RONDO_THREADS "
                                        "shares a large call among more",
                                        percent));
}

struct bottleneck bottleneck_of(const struct call_timing *timing) {
  double share = timing->plan->limit / timing->call;
  if (share >= NEAR_THE_BOUND)
    return at_the_bound(timing->plan, share);
  if (timing->call <= MOST_BARRIERS_OF_A_SHORT_CALL * timing->barrier)
    return bottleneck("latency", text_format("latency: a barrier alone takes %s",
                                             cli_time(timing->barrier).text));
  if (is_held_back_by_core(timing->processor.working, timing->processor.elapsed))
    return at_a_core(&timing->processor);
  if (share > 0 && timing->plan->predicted >= NEAR_THE_BOUND * timing->call)
    return at_the_bound(timing->plan, share); /* as near as the plan can come */
  return bottleneck("cable", "the cable, or a limit that is not stated: every thread has time to "
                             "spare; rondo calibrate measures both");
}
