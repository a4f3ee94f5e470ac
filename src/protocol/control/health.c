/* TCP doubles its pause after each try that goes unanswered: it tries 0.2, 0.6, 1.4, 3, 6.2 and
 * 12.6 s after a loss. So when a cable returns after 7 s, its connections stay still until well
 * past a timeout of 10 s. They look just like those of a cable that drops only large frames.
 *
 * Pings tell the two apart, since datagrams know no back-off. An outage leaves a gap in them, and
 * a wrong MTU leaves none. The invariant: a connection is stuck only if it has stood still for the
 * timeout, and its kernel has tried again since the last gap, and has had time for an answer.
 *
 * An outage may be one way, and then only one end sees the gap. Its pings say so. Such a ping is
 * no sign of life, so that both ends give up a cable that stays like that. */
#include "protocol/control/health.h"

#include "base/util.h"

/* In timeouts. A gap is longer than the pause between heartbeats over TCP, which are all there is
 * if datagrams are filtered. It is short enough that TCP gets over a lesser outage in time. */
#define SHORTEST_GAP (1.0 / 3)
#define TIME_TO_ANSWER 0.25
#define LONGEST_STALL 8.0 /* or a cable with gap after gap could stand still for ever */

/* A try just before a gap's end doubles the pause, which only the round after it can see. */
enum { ROUNDS_A_GAP = 2 };

struct health health_start(double timeout, double now) {
  return (struct health){.timeout = timeout, .heard = now, .ping_came = now, .round_began = now};
}

static bool is_gap(const struct health *health, double from, double to) {
  return to - from > SHORTEST_GAP * health->timeout;
}

void health_hear(struct health *health, double when) { health->heard = MAX(health->heard, when); }

enum ping health_next_ping(const struct health *health, double now) {
  if (is_gap(health, MAX(health->heard, health->ping_came), now))
    return PING_DEAF;
  return health->has_stall ? PING_STALLED : PING_WELL;
}

bool health_take_ping(struct health *health, enum ping ping, double now) {
  bool is_gap_ending = ping == PING_DEAF || is_gap(health, health->heard, now);
  health->ping_came = now;
  if (ping != PING_DEAF)
    health_hear(health, now);
  if (is_gap_ending)
    health->gap_rounds = ROUNDS_A_GAP + 1;
  return is_gap_ending;
}

/* A rank that was suspended cannot tell what happened meanwhile, so that is a gap too. */
void health_begin_round(struct health *health, double now) {
  if (is_gap(health, health->heard, now) || is_gap(health, health->round_began, now))
    health->gap_rounds = ROUNDS_A_GAP;
  else if (health->gap_rounds > 0)
    health->gap_rounds--;
  health->round_began = now;
  health->has_stall = false;
}

bool health_is_stuck(struct health *health, struct send_progress *flow, struct send_sample sample) {
  double now = health->round_began, timeout = health->timeout;
  if (!sample.awaits_answer || sample.acknowledged != flow->acknowledged) {
    *flow = (struct send_progress){.acknowledged = sample.acknowledged};
    return false;
  }
  double answer_due = now + sample.retry_pause + TIME_TO_ANSWER * timeout;
  if (!flow->is_stalled) {
    flow->is_stalled = true;
    flow->stalled_since = now;
    flow->deadline = MAX(now + timeout, answer_due);
  } else if (health->gap_rounds > 0 && now < flow->stalled_since + LONGEST_STALL * timeout) {
    flow->deadline = MAX(flow->deadline, answer_due);
  }
  health->has_stall |= is_gap(health, flow->stalled_since, now);
  return now >= flow->deadline;
}
