/* A seeded random program of groups, collectives, messages, threads, aborts and recoveries.
 *
 * All ranks draw the same steps, and so know every team's members. A rank passes over the steps of
 * teams that it is not in. Since all keep one order, no correct library can deadlock on a script.
 * When to wait, how to receive and when to sleep is each rank's own chance. Every result that comes
 * with RONDO_OK is checked, also in an epoch that fails. */
#ifndef RONDO_TESTS_SCRIPT_H
#define RONDO_TESTS_SCRIPT_H

#include "support/burst.h"
#include "support/trial.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

enum { SCRIPT_MOST_RANKS = 16, MOST_TEAMS = 12, MOST_PENDING = 3, MOST_COLOURS = 3 };

struct script {
  uint64_t seed;
  int steps;
  size_t largest;       /* bytes in a buffer, roughly */
  bool aborts;          /* one rank does, somewhere before the end */
  bool has_task_thread; /* on this rank */
};

/* The job or a group, as all ranks know it. */
struct team {
  int size, members[SCRIPT_MOST_RANKS]; /* as ranks of the job */
  rondo_comm *comm;                     /* NULL unless this rank is a member */
  struct random own;
  bool has_task_thread;
  struct trial pending[MOST_PENDING];
  int pending_count;
};

struct stage {
  struct script script;
  int rank;
  struct team teams[MOST_TEAMS]; /* the job first */
  int team_count;
  struct random own;
};

static inline rondo_status first_failure(rondo_status first, rondo_status second) {
  return first == RONDO_OK ? second : first;
}

/* ---- Traffic on one team ---- */

static inline rondo_status conclude_trial(struct trial *t, rondo_status status) {
  if (status == RONDO_OK)
    trial_check(t);
  else
    free(t->memory);
  return status;
}

static inline rondo_status test_until_done(rondo_request **request) {
  for (int done = false, pause = 10;; pause = longer_pause(pause)) {
    rondo_status status = rondo_test(request, &done);
    if (done)
      return status;
    usleep(pause);
  }
}

/* Only the task thread moves the request meanwhile. */
static inline rondo_status sleep_until_done(rondo_comm *comm, rondo_request **request) {
  int descriptor, done = false;
  EXPECT_OK(rondo_completion_descriptor(comm, &descriptor));
  for (;;) {
    eventfd_read(descriptor, &(eventfd_t){0});
    rondo_status status = rondo_test(request, &done);
    if (done)
      return status;
    ppoll(&(struct pollfd){descriptor, POLLIN, 0}, 1, NULL, NULL);
  }
}

static inline rondo_status end_one_pending(struct team *team) {
  struct trial *chosen = &team->pending[random_below(&team->own, team->pending_count)];
  struct trial t = *chosen;
  *chosen = team->pending[--team->pending_count];
  if (team->has_task_thread && random_below(&team->own, 2))
    return conclude_trial(&t, sleep_until_done(team->comm, &t.request));
  bool blocks = random_below(&team->own, 8) > 0;
  return conclude_trial(&t, blocks ? rondo_wait(&t.request) : test_until_done(&t.request));
}

static inline rondo_status run_collective(struct team *team, struct random *chance,
                                          size_t largest) {
  if (team->pending_count == MOST_PENDING)
    PASS_ON(end_one_pending(team));
  struct trial t;
  int kind = (int)random_below(chance, TRIAL_KINDS);
  trial_draw(&t, team->comm, chance, kind, draw_size(chance, largest) / 4 / team->size);
  make_buffers(&t);
  if (random_below(&team->own, 2))
    return conclude_trial(&t, trial_call(&t, NULL));
  rondo_status status = trial_call(&t, &t.request);
  if (status != RONDO_OK)
    return conclude_trial(&t, status);
  team->pending[team->pending_count++] = t;
  return RONDO_OK;
}

/* No two calls of this on a team have the same `number`. */
static inline rondo_status run_traffic(const struct script *script, struct team *team, int number) {
  if (!team->comm)
    return RONDO_OK;
  struct random chance = {fingerprint(~script->seed, number)};
  int first_tag = number * BURST_TAGS;
  uint64_t kind = random_below(&chance, 8);
  if (kind == 0)
    return shift_run(team->comm, &chance, first_tag, script->largest);
  if (kind > 2)
    return run_collective(team, &chance, script->largest);
  struct burst burst;
  burst_draw(&burst, team->comm, &chance, first_tag, script->largest);
  return burst_run(&burst, &team->own);
}

/* ---- Traffic from two threads ---- */

enum { CALLS_A_THREAD = 3 };

struct thread_traffic {
  const struct script *script;
  struct team *team;
  int first_number;
  rondo_status status;
};

static inline void *run_thread_traffic(void *data) {
  struct thread_traffic *e = data;
  for (int i = 0; i < CALLS_A_THREAD && e->status == RONDO_OK; i++)
    e->status = run_traffic(e->script, e->team, e->first_number + i);
  return NULL;
}

static inline rondo_status run_side_by_side(const struct script *script, struct team *a,
                                            struct team *b, int first_number) {
  struct thread_traffic here = {script, a, first_number, RONDO_OK};
  struct thread_traffic there = {script, b, first_number, RONDO_OK};
  pthread_t thread;
  EXPECT(!pthread_create(&thread, NULL, run_thread_traffic, &there), "no thread");
  run_thread_traffic(&here);
  pthread_join(thread, NULL);
  return first_failure(here.status, there.status);
}

/* ---- Making and ending teams ---- */

static inline int place_in(const struct team *team, int rank) {
  for (int i = 0; i < team->size; i++)
    if (team->members[i] == rank)
      return i;
  return -1;
}

static inline struct team *add_team(struct stage *stage) {
  struct team *team = &stage->teams[stage->team_count++];
  *team = (struct team){.own = {random_next(&stage->own)},
                        .has_task_thread = stage->script.has_task_thread};
  return team;
}

static inline void check_place(const struct stage *stage, const struct team *team) {
  EXPECT(rondo_size(team->comm) == team->size &&
             rondo_rank(team->comm) == place_in(team, stage->rank),
         "rank %d is rank %d of %d in a group", stage->rank, rondo_rank(team->comm),
         rondo_size(team->comm));
}

static inline rondo_status make_group(struct stage *stage, const struct team *parent,
                                      struct random *chance) {
  int ranks[SCRIPT_MOST_RANKS] = {0};
  for (int i = 0; i < parent->size; i++) {
    int other = (int)random_below(chance, i + 1);
    ranks[i] = ranks[other];
    ranks[other] = i;
  }
  struct team *team = add_team(stage);
  team->size = 1 + (int)random_below(chance, parent->size);
  for (int i = 0; i < team->size; i++)
    team->members[i] = parent->members[ranks[i]];
  if (place_in(team, stage->rank) < 0)
    return RONDO_OK;
  PASS_ON(rondo_group(parent->comm, ranks, team->size, (int)random_below(chance, 2), &team->comm));
  check_place(stage, team);
  return RONDO_OK;
}

static inline rondo_status split(struct stage *stage, const struct team *parent,
                                 struct random *chance) {
  enum { KEYS = 3 };
  int colours[SCRIPT_MOST_RANKS] = {0}, keys[SCRIPT_MOST_RANKS] = {0};
  for (int i = 0; i < parent->size; i++) {
    colours[i] = random_below(chance, 8) ? (int)random_below(chance, MOST_COLOURS) : -1;
    keys[i] = (int)random_below(chance, KEYS);
  }
  struct team *own_team = NULL;
  for (int colour = 0; colour < MOST_COLOURS; colour++) {
    struct team *team = add_team(stage);
    for (int key = 0; key < KEYS; key++)
      for (int i = 0; i < parent->size; i++)
        if (colours[i] == colour && keys[i] == key)
          team->members[team->size++] = parent->members[i];
    if (place_in(team, stage->rank) >= 0)
      own_team = team;
    if (team->size == 0)
      stage->team_count--;
  }
  if (!parent->comm)
    return RONDO_OK;
  int place = rondo_rank(parent->comm);
  rondo_comm *group;
  PASS_ON(rondo_split(parent->comm, colours[place], keys[place], &group));
  EXPECT(!group == !own_team, "rank %d has a group against its colour", stage->rank);
  if (own_team) {
    own_team->comm = group;
    check_place(stage, own_team);
  }
  return RONDO_OK;
}

static inline rondo_status end_pending(struct team *team) {
  rondo_status status = RONDO_OK;
  while (team->pending_count > 0)
    status = first_failure(status, end_one_pending(team));
  return status;
}

static inline rondo_status end_team(struct stage *stage, struct team *team) {
  rondo_status status = end_pending(team);
  status = first_failure(status, rondo_finalize(team->comm));
  *team = stage->teams[--stage->team_count];
  return status;
}

/* ---- The script ---- */

static inline rondo_status run_step(struct stage *stage, int step) {
  struct random chance = {fingerprint(stage->script.seed, step)};
  struct team *team = &stage->teams[random_below(&chance, stage->team_count)];
  struct team *other = &stage->teams[random_below(&chance, stage->team_count)];
  struct team *parent = random_below(&chance, 2) ? team : stage->teams;
  bool has_room = stage->team_count + MOST_COLOURS <= MOST_TEAMS;
  uint64_t kind = random_below(&chance, step < 2 ? 2 : 12);
  if (kind == 0 && has_room)
    return make_group(stage, parent, &chance);
  if (kind == 1 && has_room)
    return split(stage, parent, &chance);
  if (kind == 2 && team != stage->teams)
    return end_team(stage, team);
  if (kind <= 4 && team != other)
    return run_side_by_side(&stage->script, team, other, step * CALLS_A_THREAD);
  return run_traffic(&stage->script, team, step * CALLS_A_THREAD);
}

static inline rondo_status run_steps(struct stage *stage) {
  for (int step = 0; step < stage->script.steps; step++) {
    if (random_below(&stage->own, 8) == 0)
      usleep(draw_size(&stage->own, 5000));
    PASS_ON(run_step(stage, step));
  }
  return RONDO_OK;
}

struct later_abort {
  rondo_comm *job;
  useconds_t delay;
};

static inline void *abort_later(void *data) {
  const struct later_abort *s = data;
  usleep(s->delay);
  EXPECT_OK(rondo_abort(s->job, "the script says so"));
  return NULL;
}

/* If it returns RONDO_OK, every rank has got through all its steps. */
static inline rondo_status script_run(rondo_comm *job, struct script script) {
  struct stage *stage = calloc(1, sizeof *stage);
  EXPECT(stage && rondo_size(job) <= SCRIPT_MOST_RANKS, "too many ranks");
  stage->script = script;
  stage->rank = rondo_rank(job);
  stage->own = (struct random){fingerprint(script.seed, ~(uint64_t)stage->rank)};
  struct team *all = add_team(stage);
  all->comm = job;
  for (; all->size < rondo_size(job); all->size++)
    all->members[all->size] = all->size;

  struct later_abort later = {job, draw_size(&stage->own, 50000)};
  bool aborts = script.aborts && script.seed % all->size == (uint64_t)stage->rank;
  pthread_t thread;
  EXPECT(!aborts || !pthread_create(&thread, NULL, abort_later, &later), "no thread");
  rondo_status status = run_steps(stage);
  while (stage->team_count > 1)
    status = first_failure(status, end_team(stage, &stage->teams[stage->team_count - 1]));
  status = first_failure(status, end_pending(all));
  if (aborts)
    pthread_join(thread, NULL);
  free(stage);
  return status == RONDO_OK ? rondo_barrier(job) : status;
}

#endif
