#include "sequence.h"

#define FOR_EACH(c, s) for (struct call * (c) = (s)->calls; (c) < (s)->calls + (s)->count; (c)++)

void sequence_add(struct sequence *s, struct call call) {
  if (!call.team->comm)
    return;
  EXPECT(s->count < MOST_CALLS, "too many calls");
  call_allocate(&call);
  s->calls[s->count++] = call;
}

/* In a group, some calls have an inner group to themselves. */
static void issue(const struct sequence *s) {
  if (s->is_group)
    NCCL(ncclGroupStart());
  for (int i = 0; i < s->count; i++) {
    bool nests = s->is_group && draw_own(4) == 0;
    if (nests)
      NCCL(ncclGroupStart());
    NCCL(call_issue(&s->calls[i]));
    if (nests)
      NCCL(ncclGroupEnd());
  }
  if (s->is_group)
    NCCL(ncclGroupEnd());
}

void sequence_run(struct sequence *s) {
  FOR_EACH (c, s)
    call_load(c, c->stream);
  issue(s);
  FOR_EACH (c, s) {
    call_collect(c, c->stream, s->outcome);
    call_free(c);
  }
}

/* Every stream is a branch of the graph. */
void sequence_capture(struct sequence *s) {
  CUDA(cuStreamBeginCapture_v2(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (int i = 1; i < STREAMS; i++)
    order_streams(streams[0], streams[i]);
  issue(s);
  for (int i = 1; i < STREAMS; i++)
    order_streams(streams[i], streams[0]);
  CUgraph graph;
  CUDA(cuStreamEndCapture(streams[0], &graph));
  CUDA(cuGraphInstantiateWithFlags(&s->graph, graph, 0));
  CUDA(cuGraphDestroy(graph));
}

void sequence_replay(struct sequence *s, CUstream stream) {
  if (s->last_stream && s->last_stream != stream) /* the replays share their buffers */
    order_streams(s->last_stream, stream);
  s->last_stream = stream;
  FOR_EACH (c, s)
    call_load(c, stream);
  CUDA(cuGraphLaunch(s->graph, stream));
  FOR_EACH (c, s)
    call_collect(c, stream, s->outcome);
}

void sequence_end(struct sequence *s) {
  CUDA(cuGraphExecDestroy(s->graph));
  FOR_EACH (c, s)
    call_free(c);
  *s = (struct sequence){0};
}

void run_for(enum outcome outcome, struct call call) {
  struct sequence s = {.outcome = outcome};
  sequence_add(&s, call);
  sequence_run(&s);
}

void run(struct call call) { run_for(RESULT, call); }

void exercise(struct team *team) {
  if (!team->comm)
    return;
  run(plain_call(team, ALLREDUCE, 1001, 0));
  run(plain_call(team, ALLTOALL, 33, 0));
  run(plain_call(team, BROADCAST, 7, team->size - 1));
  struct sequence shift = {.is_group = true};
  sequence_add(&shift, plain_call(team, RECEIVE, 99, (team->rank + 1) % team->size));
  sequence_add(&shift, plain_call(team, SEND, 99, (team->rank + team->size - 1) % team->size));
  sequence_run(&shift);
  check_calls();
}
