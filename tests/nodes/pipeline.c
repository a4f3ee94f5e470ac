/* In each round all ranks send each other a few messages: on the job, and in a group that was made
 * after the last recovery. Each pair has a lag of some rounds before they are
 * taken. The round ends with rondo_grow, while a collective of the group is pending.
 *
 * Both ends work out each message from the seed, and all have one tag. So a message that is lost,
 * repeated or overtaken, or that is left from before a recovery, shows as a wrong one. */
#include "pipeline.h"

#include "fibers.h"
#include "support/burst.h"

enum { LAGS = 4, MOST_IN_A_ROUND = 3, ABSENT = -1 };
enum channel { ON_JOB, IN_GROUP, CHANNELS };

struct message {
  uint8_t *bytes;
  rondo_request *request;
  rondo_arrival arrival;
};

/* One round's messages, in one direction of one pair. */
struct batch {
  int round, from, to; /* ranks as at start-up */
  enum channel channel;
};

struct pipeline {
  struct pipeline_script script;
  int first_rank, round;
  uint64_t epochs[LAGS + 1]; /* by round */
  rondo_comm *comms[CHANNELS];
  int ranks[CHANNELS][MOST_HOSTS]; /* by rank at start-up, or ABSENT */
  int since[CHANNELS][MOST_HOSTS]; /* likewise: the first round in which both were there */
  struct message sends[CHANNELS][MOST_HOSTS][LAGS + 1][MOST_IN_A_ROUND];
  struct message receives[CHANNELS][MOST_HOSTS][LAGS + 1][MOST_IN_A_ROUND];
  int32_t sum;
  rondo_request *summing;
};

static uint64_t key_of_pair(const struct pipeline *p, struct batch b) {
  return fingerprint(p->script.seed, (b.from * MOST_HOSTS + b.to) * CHANNELS + b.channel);
}

static uint64_t key_of(const struct pipeline *p, struct batch b, int index) {
  return fingerprint(key_of_pair(p, b), b.round * (MOST_IN_A_ROUND + 1) + index);
}

static int lag_of(const struct pipeline *p, struct batch b) {
  return (int)(key_of_pair(p, b) % LAGS);
}
static bool is_awaited_early(const struct pipeline *p, struct batch b) {
  return key_of_pair(p, b) >> 8 & 1;
}

static int count_of(const struct pipeline *p, struct batch b) {
  int other = b.from == p->first_rank ? b.to : b.from;
  bool both_were_there =
      p->ranks[b.channel][other] != ABSENT && b.round >= p->since[b.channel][other];
  int draw = (int)(key_of(p, b, MOST_IN_A_ROUND) % (4 * MOST_IN_A_ROUND));
  return both_were_there && draw <= MOST_IN_A_ROUND ? draw : 0;
}

static size_t length_of(const struct pipeline *p, uint64_t key) {
  return sizeof key + draw_size(&(struct random){key}, p->script.largest);
}

static uint8_t *new_content(uint64_t key, size_t length) {
  uint8_t *bytes = malloc(length + sizeof key);
  EXPECT(bytes, "out of memory");
  for (size_t at = 0; at < length; at += sizeof key)
    memcpy(bytes + at, &(uint64_t){key + at}, sizeof key);
  return bytes;
}

static void check_content(const struct pipeline *p, uint64_t key, const uint8_t *bytes,
                          size_t length, int sent_in_round) {
  uint8_t *wanted = new_content(key, length);
  EXPECT(length == length_of(p, key) && !memcmp(bytes, wanted, length),
         "rank %d got a wrong message in round %d", p->first_rank, p->round);
  free(wanted);
  p->script.totals->messages +=
      p->epochs[sent_in_round % (LAGS + 1)] != p->epochs[p->round % (LAGS + 1)];
}

/* ---- Messages ---- */

static struct message *sends_of(struct pipeline *p, struct batch b) {
  return p->sends[b.channel][b.to][(b.round + LAGS + 1) % (LAGS + 1)];
}

static struct message *receives_of(struct pipeline *p, struct batch b) {
  return p->receives[b.channel][b.from][(b.round + LAGS + 1) % (LAGS + 1)];
}

static rondo_status send_batch(struct pipeline *p, struct batch b) {
  for (int i = 0; i < count_of(p, b); i++) {
    struct message *m = &sends_of(p, b)[i];
    size_t length = length_of(p, key_of(p, b, i));
    m->bytes = new_content(key_of(p, b, i), length);
    PASS_ON(rondo_isend(p->comms[b.channel], m->bytes, length, p->ranks[b.channel][b.to], 0,
                        &m->request));
  }
  return RONDO_OK;
}

static rondo_status await_batch(struct pipeline *p, struct batch b) {
  size_t room = p->script.largest + sizeof(uint64_t);
  for (int i = 0; i < count_of(p, b); i++) {
    struct message *m = &receives_of(p, b)[i];
    EXPECT((m->bytes = malloc(room)), "out of memory");
    PASS_ON(rondo_ireceive(p->comms[b.channel], m->bytes, room, p->ranks[b.channel][b.from],
                           happens(0.5) ? 0 : RONDO_ANY_TAG, &m->arrival, &m->request));
  }
  return RONDO_OK;
}

static rondo_status end_message(struct message *m) {
  rondo_status status = rondo_wait(&m->request);
  free(m->bytes);
  m->bytes = NULL;
  return status;
}

static rondo_status check_batch(struct pipeline *p, struct batch b) {
  for (int i = 0; i < count_of(p, b); i++) {
    struct message *m = &receives_of(p, b)[i];
    PASS_ON(rondo_wait(&m->request));
    check_content(p, key_of(p, b, i), m->bytes, m->arrival.length, b.round);
    EXPECT(m->arrival.source == p->ranks[b.channel][b.from], "a message has the wrong source");
    end_message(m);
  }
  return RONDO_OK;
}

static rondo_status exchange(struct pipeline *p, enum channel channel, int other) {
  struct batch out = {p->round, p->first_rank, other, channel};
  struct batch in = {p->round, other, p->first_rank, channel};
  PASS_ON(send_batch(p, out));
  out.round -= LAGS; /* all have taken those, or they would not have come to this round */
  for (int i = 0; i < MOST_IN_A_ROUND; i++)
    PASS_ON(end_message(&sends_of(p, out)[i]));
  in.round -= is_awaited_early(p, in) ? 0 : lag_of(p, in);
  return await_batch(p, in);
}

static rondo_status take(struct pipeline *p, enum channel channel, int other) {
  struct batch in = {p->round, other, p->first_rank, channel};
  in.round -= lag_of(p, in);
  return check_batch(p, in);
}

/* ---- Rounds ---- */

static rondo_status list_members(struct pipeline *p) {
  int32_t members[MOST_HOSTS];
  rondo_comm *job = p->comms[ON_JOB];
  PASS_ON(rondo_allgather(job, &(int32_t){p->first_rank}, members, 1, RONDO_I32));
  for (int rank = 0; rank < rondo_size(job); rank++) {
    if (p->ranks[ON_JOB][members[rank]] == ABSENT)
      p->since[ON_JOB][members[rank]] = p->round;
    p->ranks[ON_JOB][members[rank]] = rank;
  }
  return RONDO_OK;
}

static rondo_status make_group(struct pipeline *p) {
  PASS_ON(rondo_split(p->comms[ON_JOB], 0, 0, &p->comms[IN_GROUP]));
  memcpy(p->ranks[IN_GROUP], p->ranks[ON_JOB], sizeof p->ranks[ON_JOB]);
  memcpy(p->since[IN_GROUP], p->since[ON_JOB], sizeof p->since[ON_JOB]);
  return RONDO_OK;
}

static rondo_status grow(struct pipeline *p) {
  rondo_comm *group = p->comms[IN_GROUP];
  p->sum = p->round;
  if (group)
    PASS_ON(rondo_iallreduce(group, &p->sum, &p->sum, 1, RONDO_I32, RONDO_SUM, &p->summing));
  rondo_recovery report = {.size = sizeof report};
  PASS_ON(rondo_grow(p->comms[ON_JOB], &report));
  EXPECT(report.lost_count == 0 && report.repeat == 0, "a growth has lost a rank or a call");
  if (report.epoch != p->epochs[p->round % (LAGS + 1)] && rondo_rank(p->comms[ON_JOB]) == 0)
    *(report.joined_count ? &p->script.totals->ranks_back : &p->script.totals->cables_back) += 1;
  p->epochs[(p->round + 1) % (LAGS + 1)] = report.epoch;
  PASS_ON(rondo_wait(&p->summing));
  EXPECT(!group || p->sum == p->round * rondo_size(group), "a group's sum is wrong");
  return RONDO_OK;
}

static rondo_status run_round(struct pipeline *p, bool makes_group) {
  PASS_ON(list_members(p));
  if (makes_group)
    PASS_ON(make_group(p));
  for (enum channel channel = 0; channel < CHANNELS; channel++)
    for (int other = 0; other < MOST_HOSTS; other++)
      PASS_ON(exchange(p, channel, other));
  for (enum channel channel = 0; channel < CHANNELS; channel++)
    for (int other = 0; other < MOST_HOSTS; other++)
      PASS_ON(take(p, channel, other));
  return grow(p);
}

static rondo_status run_rounds(struct pipeline *p) {
  rondo_recovery report = {.size = sizeof report};
  PASS_ON(rondo_last_recovery(p->comms[ON_JOB], &report));
  p->round = (int)report.resume;
  p->epochs[p->round % (LAGS + 1)] = report.epoch;
  for (; p->round < p->script.rounds; p->round++) {
    usleep((useconds_t)(1e6 * p->script.pause * random_unit(&world.chance)));
    PASS_ON(run_round(p, p->round == (int)report.resume && report.joined_count == 0));
  }
  return rondo_barrier(p->comms[ON_JOB]);
}

/* If the job has not failed, leaving it ends the messages of the last rounds. */
static void abandon(struct pipeline *p, bool has_failed) {
  for (enum channel channel = 0; channel < CHANNELS && !has_failed; channel++)
    if (p->comms[channel])
      EXPECT_OK(rondo_leave(p->comms[channel], NULL));
  for (size_t i = 0; i < sizeof p->sends / sizeof(struct message); i++) {
    end_message((struct message *)p->sends + i);
    end_message((struct message *)p->receives + i);
  }
  rondo_wait(&p->summing);
  rondo_finalize(p->comms[IN_GROUP]);
}

rondo_status pipeline_run(rondo_comm *job, int first_rank, struct pipeline_script script) {
  struct pipeline *p = calloc(1, sizeof *p);
  EXPECT(p, "out of memory");
  p->script = script;
  p->first_rank = first_rank;
  p->comms[ON_JOB] = job;
  memset(p->ranks, ABSENT, sizeof p->ranks);
  rondo_status status = run_rounds(p);
  abandon(p, status != RONDO_OK);
  free(p);
  return status;
}
