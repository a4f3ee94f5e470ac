/* Goes through every interleaving of a small job's control protocols, with up to so many faults.
 *
 *   search-faults SHAPE FAULTS [amnesia|small-quorum]
 *
 * A fault is a crash or a cut, at any moment, and loses what was on the way. Everything else may
 * happen in any order too: frames arrive, ends notice losses, dead and excluded ranks restart,
 * cables are dialled, and programs recover or grow. Each epoch must have one view, which a majority
 * of the one before has made. Once nothing more can happen, the job must be whole again, or have
 * lost its majority. States are told apart by 64-bit fingerprints. */
#include "machine.h"

#include "base/random.h"
#include "catalogue.h"

#include <stdio.h>
#include <string.h>

enum { MOST_CABLES = 6, MOST_EPOCHS = 16, MOST_DEPTH = 1024, GONE = 0 };

/* In a queue, beside frames: the other end's close, and the timeout of a cut. */
enum { CLOSE = 1 << 30, SILENCE };

/* It has no padding, since its bytes are its fingerprint's source. */
struct job {
  uint32_t ranks[MOST_RANKS];       /* states */
  uint32_t queues[2 * MOST_CABLES]; /* by arc */
  uint32_t history;                 /* the latest epoch that any rank has entered */
  uint16_t sealed;                  /* a bit for each arc that takes no more */
  uint8_t connections[MOST_CABLES], lives[MOST_RANKS];
  uint64_t faults_left;
};

struct queue {
  uint32_t first, rest;
};

struct epoch {
  uint32_t before;
  uint64_t number, view;
  unsigned members;
  int lives[MOST_RANKS];
  bool has_grown_in_vain; /* in this epoch or an earlier one */
};

struct move {
  const char *what;
  int rank, peer;
};

static rondo_topology *t;
static struct catalogue jobs, queue_numbers, epoch_numbers;
static struct queue *queues;
static struct epoch *epochs;
static struct move path[MOST_DEPTH];
static int depth;
static size_t whole_ends, lost_ends;

__attribute__((noreturn)) static void convict(const char *verdict) {
  for (const struct move *m = path; m <= path + depth && m->what; m++)
    printf("rank %d: %s (%d)\n", m->rank, m->what, m->peer);
  printf("%s\n", verdict);
  fflush(stdout);
  _Exit(1);
}

/* ---- Queues, as lists that share their tails ---- */

static uint32_t with_first(uint32_t first, uint32_t rest) {
  uint32_t number;
  if (catalogue_add(&queue_numbers, fingerprint(first, rest), &number)) {
    MAKE_ROOM(queues, number);
    queues[number] = (struct queue){first, rest};
  }
  return number;
}

static uint32_t with_last(uint32_t queue, uint32_t last) {
  if (!queue)
    return with_first(last, 0);
  uint32_t rest = with_last(queues[queue].rest, last);
  return with_first(queues[queue].first, rest);
}

static void put(struct job *j, int arc, uint32_t item) {
  if (!(j->sealed >> arc & 1))
    j->queues[arc] = with_last(j->queues[arc], item);
}

/* Loses what is on the way. `last` is what the far end gets instead, or 0. */
static void sever(struct job *j, int arc, uint32_t last) {
  bool is_awaited = j->queues[arc] || !(j->sealed >> arc & 1);
  j->queues[arc] = last && is_awaited ? with_first(last, 0) : 0;
  j->sealed |= 1U << arc;
}

/* ---- The promises ---- */

static uint32_t add_epoch(struct epoch epoch) {
  uint32_t number;
  if (catalogue_add(&epoch_numbers, fingerprint(epoch.before, epoch.view), &number)) {
    MAKE_ROOM(epochs, number);
    epochs[number] = epoch;
  }
  return number;
}

static void check_first_sight(struct job *j, const struct look *look) {
  const struct epoch *before = &epochs[j->history];
  struct epoch next = {j->history, look->epoch, look->view, .members = look->members};
  next.has_grown_in_vain = before->has_grown_in_vain || look->grew_in_vain;
  unsigned voters = look->members;
  for (int rank = 0; rank < t->nodes; rank++) {
    next.lives[rank] = look->newcomers[rank] ? look->newcomers[rank] : before->lives[rank];
    if (look->newcomers[rank] && !(before->members >> rank & 1))
      voters &= ~(1U << rank);
  }
  int twice = 2 * __builtin_popcount(voters), size = __builtin_popcount(before->members);
  bool has_lowest = voters & before->members & -before->members;
  if (look->epoch != before->number + 1 || look->epoch == MOST_EPOCHS)
    convict("an epoch is skipped, or they never end");
  if (voters & ~before->members)
    convict("a view has a rank that was lost");
  if (twice < size || (twice == size && !has_lowest))
    convict("split brain: a minority goes on");
  j->history = add_epoch(next);
}

static void check_entry(struct job *j, int rank) {
  const struct look *look = machine_look(j->ranks[rank]);
  if (look->epoch > epochs[j->history].number)
    check_first_sight(j, look);
  const struct epoch *epoch = &epochs[j->history];
  while (epoch->number > look->epoch)
    epoch = &epochs[epoch->before];
  if (epoch->view != look->view)
    convict("two views for one epoch");
  if (epoch->lives[rank] != j->lives[rank])
    convict("a rank takes the place of its earlier life");
}

static void check_end(const struct job *j) {
  int working = 0;
  for (int rank = 0; rank < t->nodes; rank++) {
    const struct look *look = machine_look(j->ranks[rank]);
    if (look->is_newcomer)
      continue;
    working++;
    if (look->has_joined || look->cut_cables || look->epoch != epochs[j->history].number)
      convict("a rank is stuck");
  }
  if (working > 0 && working < t->nodes)
    convict("the job is stuck with a rank missing");
  whole_ends += working > 0;
  lost_ends += working == 0;
}

/* ---- Moves ---- */

static void feed(struct job *j, int rank, struct input input) {
  uint64_t epoch = j->ranks[rank] ? machine_look(j->ranks[rank])->epoch : 0;
  const struct step *step = machine_step(j->ranks[rank], input);
  const struct look *look = machine_look(step->state);
  j->ranks[rank] = step->state;
  for (int port = 0; port < topology_degree(t, rank); port++) {
    int arc = port_arc(t, rank, port);
    for (const uint32_t *frame = step->sent[port]; *frame; frame++)
      put(j, arc, *frame);
    if (look->is_open[port])
      continue;
    put(j, arc, CLOSE);
    j->sealed |= 1U << arc;
    sever(j, arc_reverse(arc), 0);
  }
  if (look->is_excluded)
    j->ranks[rank] = GONE;
  else if (look->epoch != epoch)
    check_entry(j, rank);
}

static void explore(const struct job *j);

/* A frame of an old epoch or ballot, or news that is known, changes nothing now and never will. So
 * it may as well arrive at once, which spares the search most of its states. */
static bool is_spent(const struct job *j, int arc) {
  uint32_t state = j->ranks[arc_head(t, arc)], item = queues[j->queues[arc]].first;
  if (item >= CLOSE)
    return false;
  const struct step *step =
      machine_step(state, (struct input){IN_FRAME, arc_port(t, arc_reverse(arc)), item});
  return !memcmp(step, &(struct step){.state = state}, sizeof *step);
}

static void go_on(struct job *next) {
  for (int arc = 0; arc < 2 * t->cables; arc++)
    while (next->queues[arc] && is_spent(next, arc))
      next->queues[arc] = queues[next->queues[arc]].rest;
  if (++depth == MOST_DEPTH)
    convict("the job never comes to rest");
  path[depth].what = NULL;
  explore(next);
  depth--;
}

static void deliver(struct job j, int arc) {
  static const char *const names[FRAME_TYPES] = {
      [FRAME_CUT] = "gets cut",         [FRAME_ALARM] = "gets alarm",
      [FRAME_PREPARE] = "gets prepare", [FRAME_PROMISE] = "gets promise",
      [FRAME_ACCEPT] = "gets accept",   [FRAME_ACCEPTED] = "gets accepted",
      [FRAME_DECIDE] = "gets decide",   [FRAME_NO_QUORUM] = "gets no quorum",
      [FRAME_HELLO] = "gets hello"};
  uint32_t item = queues[j.queues[arc]].first;
  j.queues[arc] = queues[j.queues[arc]].rest;
  struct input input = {IN_FRAME, arc_port(t, arc_reverse(arc)), item};
  if (item >= CLOSE)
    input = (struct input){IN_LOSS, input.port, item == CLOSE ? CUT_CLOSED : CUT_BROKEN};
  path[depth] = (struct move){item >= CLOSE ? "loses its cable" : names[frame_type_of(item)],
                              arc_head(t, arc), arc_tail(t, arc)};
  feed(&j, arc_head(t, arc), input);
  go_on(&j);
}

static void join(struct job j, int rank, enum view_purpose purpose) {
  path[depth] = (struct move){purpose == TO_RECOVER ? "recovers" : "grows", rank, rank};
  feed(&j, rank, (struct input){IN_JOIN, .value = purpose});
  go_on(&j);
}

static void restart(struct job j, int rank) {
  path[depth] = (struct move){"restarts", rank, rank};
  feed(&j, rank, (struct input){IN_BIRTH, rank, ++j.lives[rank]});
  go_on(&j);
}

static void dial(struct job j, int cable) {
  path[depth] = (struct move){"is connected", arc_tail(t, 2 * cable), arc_head(t, 2 * cable)};
  j.connections[cable]++;
  j.queues[2 * cable] = j.queues[2 * cable + 1] = 0;
  j.sealed &= ~(3U << 2 * cable);
  for (int arc = 2 * cable; arc < 2 * cable + 2; arc++)
    feed(&j, arc_tail(t, arc),
         (struct input){IN_CONNECTION, arc_port(t, arc), j.connections[cable]});
  go_on(&j);
}

static void crash(struct job j, int rank) {
  path[depth] = (struct move){"FAULT: crashes", rank, rank};
  j.faults_left--;
  j.ranks[rank] = GONE;
  for (int port = 0; port < topology_degree(t, rank); port++) {
    sever(&j, port_arc(t, rank, port), CLOSE);
    sever(&j, arc_reverse(port_arc(t, rank, port)), 0);
  }
  go_on(&j);
}

static void cut(struct job j, int cable) {
  path[depth] = (struct move){"FAULT: is cut off", arc_tail(t, 2 * cable), arc_head(t, 2 * cable)};
  j.faults_left--;
  sever(&j, 2 * cable, SILENCE);
  sever(&j, 2 * cable + 1, SILENCE);
  go_on(&j);
}

static enum reconnect_role role_at_tail(const struct job *j, int arc) {
  uint32_t state = j->ranks[arc_tail(t, arc)];
  return state ? machine_look(state)->roles[arc_port(t, arc)] : RECONNECT_NONE;
}

static bool can_dial(const struct job *j, int cable) {
  enum reconnect_role near = role_at_tail(j, 2 * cable), far = role_at_tail(j, 2 * cable + 1);
  return MIN(near, far) != RECONNECT_NONE && MAX(near, far) == RECONNECT_DIAL;
}

static bool is_calm(const struct job *j) {
  for (int arc = 0; arc < 2 * t->cables; arc++)
    if (j->queues[arc] || can_dial(j, arc_cable(arc)))
      return false;
  return true;
}

/* Stands for the barrier at the start of rondo_grow. A growth can miss a cable whose HELLOs
 * cross its decision, and with such luck every one could. So after the first miss, the next waits
 * for calm. */
static bool is_growth_called(const struct job *j, uint64_t epoch) {
  bool may_begin = !epochs[j->history].has_grown_in_vain || is_calm(j);
  for (int rank = 0; rank < t->nodes; rank++) {
    const struct look *look = j->ranks[rank] ? machine_look(j->ranks[rank]) : NULL;
    if (look && !look->is_newcomer && look->epoch == epoch &&
        ((may_begin && look->has_offer) || look->is_growing))
      return true;
  }
  return false;
}

/* Returns how many moves it had. */
static int move_rank(const struct job *j, int rank) {
  if (j->ranks[rank] == GONE) {
    restart(*j, rank);
    return 1;
  }
  struct look look = *machine_look(j->ranks[rank]);
  if (look.is_newcomer || look.has_joined)
    return 0;
  bool may_grow = is_growth_called(j, look.epoch);
  if (look.is_alarmed)
    join(*j, rank, TO_RECOVER);
  if (may_grow)
    join(*j, rank, TO_GROW);
  return look.is_alarmed + may_grow;
}

static uint64_t print_of(const struct job *j) {
  uint64_t words[sizeof *j / sizeof(uint64_t)], print = 0;
  memcpy(words, j, sizeof words);
  for (size_t i = 0; i < COUNT_OF(words); i++)
    print = random_next(&(struct random){print ^ words[i]});
  return print;
}

static void explore(const struct job *j) {
  if (!catalogue_add(&jobs, print_of(j), &(uint32_t){0}))
    return;
  int moves = 0;
  for (int arc = 0; arc < 2 * t->cables; arc++)
    if (j->queues[arc]) {
      deliver(*j, arc);
      moves++;
    }
  for (int rank = 0; rank < t->nodes; rank++)
    moves += move_rank(j, rank);
  for (int cable = 0; cable < t->cables; cable++)
    if (can_dial(j, cable)) {
      dial(*j, cable);
      moves++;
    }
  path[depth].what = NULL;
  if (moves == 0)
    check_end(j);
  for (int rank = 0; j->faults_left > 0 && rank < t->nodes; rank++)
    if (j->ranks[rank] != GONE)
      crash(*j, rank);
  for (int cable = 0; j->faults_left > 0 && cable < t->cables; cable++)
    if ((j->sealed >> 2 * cable & 3) != 3)
      cut(*j, cable);
}

int main(int argc, char **argv) {
  static const char *const names[BUGS] = {"", "amnesia", "small-quorum"};
  _Static_assert(sizeof(struct job) == 88, "it has no padding");
  enum bug bug = NO_BUG;
  while (argc > 3 && bug < BUGS && strcmp(names[bug], argv[3]) != 0)
    bug++;
  if (argc < 3 || bug == BUGS || rondo_topology_parse(argv[1], &t) != RONDO_OK ||
      t->nodes > MOST_RANKS)
    errx(2, "usage: search-faults SHAPE FAULTS [amnesia|small-quorum]");
  machines_begin(t, bug);
  struct job first = {.faults_left = strtoul(argv[2], NULL, 10)};
  first.history = add_epoch((struct epoch){.members = (1U << t->nodes) - 1});
  for (int rank = 0; rank < t->nodes; rank++)
    feed(&first, rank, (struct input){IN_BIRTH, rank, 0});
  explore(&first);
  printf("%zu states hold; the job ends whole in %zu, and without a majority in %zu\n", jobs.count,
         whole_ends, lost_ends);
  return 0;
}
