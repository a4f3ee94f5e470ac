/* Calls keep their order on any streams, eager or replayed. Each amount is a number of rounds. */
#include "scenarios.h"

static struct call on_stream(struct call call, int stream) {
  call.stream = streams[stream % STREAMS];
  return call;
}

void calls_on_several_streams(int rounds) {
  struct team team = team_of_all();
  for (int i = 0; i < rounds; i++)
    run(on_stream(plain_call(&team, i % COLLECTIVES, 100 + i, 0), i + job_rank));
  check_calls();
  team_end(&team);
}

/* Nothing but the communicator orders two graphs and an eager call. */
void graphs_on_several_streams(int rounds) {
  struct team team = team_of_all();
  struct sequence graphs[2] = {0};
  for (int i = 0; i < 2; i++) {
    sequence_add(&graphs[i], on_stream(plain_call(&team, ALLREDUCE, 100 + i, 0), 1));
    sequence_add(&graphs[i], on_stream(plain_call(&team, ALLGATHER, 10 + i, 0), 2));
    sequence_capture(&graphs[i]);
  }
  for (int i = 0; i < rounds; i++) {
    sequence_replay(&graphs[0], streams[0]);
    sequence_replay(&graphs[1], streams[1]);
    run(on_stream(plain_call(&team, REDUCE_SCATTER, 50, 0), 2));
  }
  sequence_end(&graphs[0]);
  sequence_end(&graphs[1]);
  check_calls();
  team_end(&team);
}

/* One stream is still loading a large input when the others are ready. */
void groups_on_several_streams(int rounds) {
  struct team team = team_of_all();
  for (int i = 0; i < rounds; i++) {
    struct sequence group = {.is_group = true};
    for (int k = 0; k < STREAMS; k++)
      sequence_add(&group,
                   on_stream(plain_call(&team, ALLREDUCE, k == i % STREAMS ? 20000 : 9, 0), k));
    sequence_run(&group);
    check_calls();
  }
  team_end(&team);
}

void default_streams(int rounds) {
  enum { CHOICES = 4 };
  CUstream choices[CHOICES] = {NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, streams[0]};
  struct team team = team_of_all();
  for (int i = 0; i < rounds; i++) {
    struct sequence s = {.is_group = i % 2};
    for (int k = 0; k < 2; k++) {
      struct call call = plain_call(&team, ALLREDUCE, 300 + k, 0);
      call.stream = choices[draw_own(CHOICES)];
      sequence_add(&s, call);
    }
    sequence_run(&s);
  }
  check_calls();
  team_end(&team);
}

/* ---- Random programs. All ranks draw the same calls, and each its own streams. ---- */

enum { TEAMS = 3, GRAPHS = 4 };

static size_t random_count(void) {
  static const size_t limits[] = {2, 70, 70, 3000, 3000, 3000, 40000};
  return draw_alike(limits[draw_alike(COUNT_OF(limits))]);
}

static void add_on_any_stream(struct sequence *s, struct call call) {
  sequence_add(s, on_stream(call, (int)draw_own(STREAMS)));
}

/* Each sender of a random set sends to the rank at a random distance. Outside a group the send
 * comes first, since only a send may end without its partner. */
static void add_messages(struct sequence *s, struct call call) {
  uint64_t distance = draw_alike(MOST_RANKS), senders = draw_alike(1 << MOST_RANKS);
  int size = call.team->size, rank = call.team->rank;
  if (!call.team->comm)
    return;
  struct call send = call, receive = call;
  send.kind = SEND;
  send.peer = (int)((rank + distance) % size);
  receive.kind = RECEIVE;
  receive.peer = (int)((rank + size - distance % size) % size);
  bool receives = senders >> receive.peer & 1, receives_first = s->is_group && draw_own(2);
  if (receives && receives_first)
    add_on_any_stream(s, receive);
  if (senders >> rank & 1)
    add_on_any_stream(s, send);
  if (receives && !receives_first)
    add_on_any_stream(s, receive);
}

static void add_random_call(struct sequence *s, struct team *team) {
  struct call call = {.team = team, .count = random_count()};
  call.type = draw_alike(ncclNumTypes);
  uint64_t kind = draw_alike(COLLECTIVES + 3), root = draw_alike(MOST_RANKS);
  if (kind >= COLLECTIVES) {
    add_messages(s, call);
    return;
  }
  call.kind = kind;
  call.peer = team->comm ? (int)(root % team->size) : 0;
  call.in_place = draw_own(2);
  if (kind < REDUCTIONS) {
    call.op = draw_alike(ncclNumOps);
    call.factor = call.op == ncclSum ? draw_alike(3) : NO_FACTOR;
  }
  add_on_any_stream(s, call);
}

static void draw_sequence(struct sequence *s, struct team *teams) {
  *s = (struct sequence){.is_group = draw_alike(2)};
  for (uint64_t calls = 1 + draw_alike(5); calls > 0; calls--)
    add_random_call(s, &teams[draw_alike(TEAMS)]);
}

/* All ranks, all but one in reverse, and two halves. */
static void draw_teams(struct team *teams) {
  teams[0] = team_of_all();
  int absent = (int)draw_alike(job_size), colour = (int)(draw_alike(1 << job_size) >> job_rank & 1);
  ncclComm_t part;
  NCCL(ncclCommSplit(teams[0].comm, job_rank == absent ? NCCL_SPLIT_NOCOLOR : 0, -job_rank, &part,
                     NULL));
  teams[1] = team_around(part);
  NCCL(ncclCommSplit(teams[0].comm, colour, (int)draw_own(100), &part, NULL));
  teams[2] = team_around(part);
}

void random_program(int rounds) {
  static struct sequence eager, graphs[GRAPHS];
  struct team teams[TEAMS];
  draw_teams(teams);
  for (int i = 0; i < rounds; i++) {
    struct sequence *graph = &graphs[draw_alike(GRAPHS)];
    uint64_t choice = draw_alike(8);
    if (choice < 3) {
      draw_sequence(&eager, teams);
      sequence_run(&eager);
    } else if (choice < 7 && graph->graph) {
      sequence_replay(graph, streams[draw_own(STREAMS)]);
    } else {
      if (graph->graph)
        sequence_end(graph);
      draw_sequence(graph, teams);
      sequence_capture(graph);
    }
    if (draw_own(100) == 0)
      check_calls();
  }
  for (int i = 0; i < GRAPHS; i++)
    if (graphs[i].graph)
      sequence_end(&graphs[i]);
  for (int i = 0; i < TEAMS; i++)
    team_end(&teams[i]); /* with calls still under way */
  check_calls();
}
