/* A plan in GOAL, the input language of LogGOPSim. Message m is the operation `sM` at its sender
 * and `rM` at its receiver. Its tag is its step.
 *
 * LogGOPSim charges a message's bytes to the receiver's `cpu` and `nic`, but takes their numbers
 * from the sender. So with all ports each arc gets one number for both, which no other arc
 * into or out of either of its ranks has. */
#include "study/plans/study.h"

enum { MOST_NICS = 256 };

/* Past a degree of 64 the numbers may run out, and then some arcs share the last. */
static void choose_nics(const rondo_topology *t, bool (*is_taken)[MOST_NICS], int *nics) {
  for (int arc = 0; arc < 2 * t->cables; arc++) {
    bool *at_tail = is_taken[arc_tail(t, arc)], *at_head = is_taken[arc_head(t, arc)];
    int nic = 0;
    while (nic + 1 < MOST_NICS && (at_tail[nic] || at_head[nic]))
      nic++;
    nics[arc] = nic;
    at_tail[nic] = at_head[nic] = true;
  }
}

/* An end is 2m for the sending of message m, and 2m + 1 for its receipt. */
static int end_arc(const rondo_plan *plan, int end) {
  return plan->messages.list.items[end / 2].arc ^ end % 2;
}

static void write_operation(const rondo_plan *plan, const int *nics, int end, FILE *file) {
  const rondo_topology *t = plan->network->topology;
  const struct model_message *m = &plan->messages.list.items[end / 2];
  fprintf(file, end % 2 ? "r%d: recv %zub from %d tag %d" : "s%d: send %zub to %d tag %d", end / 2,
          m->bytes, arc_head(t, end_arc(plan, end)), m->step);
  if (!plan->network->one_port)
    fprintf(file, " cpu %d nic %d", nics[m->arc], nics[m->arc]);
  fputc('\n', file);
}

/* `written` keeps a dependency that several pieces of data share from being written twice. */
static void write_dependents(const rondo_plan *plan, int end, int *written, FILE *file) {
  const struct model_message *m = &plan->messages.list.items[end / 2];
  if (end % 2 == 0 && m->next_sent != NO_MESSAGE)
    fprintf(file, "s%d requires s%d\n", m->next_sent, end / 2);
  for (int use = m->first_use; end % 2 && use != NO_MESSAGE;
       use = plan->messages.uses.items[use].next) {
    int user = plan->messages.uses.items[use].message;
    if (written[user] != end)
      fprintf(file, "s%d requires r%d\n", user, end / 2);
    written[user] = end;
  }
}

rondo_status rondo_plan_write_goal(const rondo_plan *plan, FILE *file) {
  NEED(plan, file);
  TRY(study_need_list(plan));
  const rondo_topology *t = plan->network->topology;
  for (int rank = 0; rank < t->nodes && !plan->network->one_port; rank++)
    if (topology_degree(t, rank) > MOST_NICS)
      return FAIL(RONDO_TOO_LARGE, "GOAL allows a rank only %d ports", MOST_NICS);

  SCOPED_POOL(pool);
  int ends = 2 * (int)plan->messages.list.count;
  /* Each rank's ends as a list, in which 0 is the end of the list and e + 1 is the end e. */
  int *first = POOL_NEW(&pool, int, t->nodes), *next = POOL_NEW(&pool, int, ends + 1);
  int *written = POOL_NEW(&pool, int, ends / 2), *nics = POOL_NEW(&pool, int, 2 * t->cables);
  void *is_taken = POOL_NEW(&pool, bool, (size_t)t->nodes *MOST_NICS);
  TRY(pool_status(&pool));
  choose_nics(t, is_taken, nics);
  for (int end = ends - 1; end >= 0; end--) {
    int rank = arc_tail(t, end_arc(plan, end));
    next[end + 1] = first[rank];
    first[rank] = end + 1;
  }

  fprintf(file, "num_ranks %d\n", t->nodes);
  for (int rank = 0; rank < t->nodes; rank++) {
    fprintf(file, "\nrank %d {\n", rank);
    for (int at = first[rank]; at; at = next[at])
      write_operation(plan, nics, at - 1, file);
    for (int at = first[rank]; at; at = next[at])
      write_dependents(plan, at - 1, written, file);
    fputs("}\n", file);
  }
  return file_status(file);
}
