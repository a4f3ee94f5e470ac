/* An election of your own: Chang and Roberts's, except that a node also drops the ids that are
 * below one that it has passed on. The library checks it on every ring of six nodes in every order
 * of delivery, measures it, and draws its worst run if it is given a file name. */
#include <rondo/election.h>

static void start(rondo_node *node, void *state) {
  uint64_t *largest = state;
  *largest = rondo_node_id(node);
  RONDO_SEND(node, RONDO_RIGHT, 0, *largest);
}

static void receive(rondo_node *node, void *state, const rondo_message *message) {
  uint64_t *largest = state;
  if (message->words[0] == rondo_node_id(node)) {
    rondo_node_declare_leader(node);
  } else if (message->words[0] > *largest) {
    *largest = message->words[0];
    rondo_node_forward(node, message);
  }
}

static const rondo_protocol mine = {.size = sizeof mine,
                                    .name = "mine",
                                    .solves = RONDO_GOAL_D,
                                    .start = start,
                                    .receive = receive,
                                    .state_size = sizeof(uint64_t)};

int main(int argc, char **argv) {
  rondo_election small = {.size = sizeof small, .protocol = &mine, .nodes = 6}, *witness;
  rondo_election large = {
      .size = sizeof large, .protocol = &mine, .nodes = 500, .schedule = "random"};
  rondo_outcome worst = {.size = sizeof worst};
  rondo_search search = {.size = sizeof search, .worst = &worst};
  rondo_summary summary = {.size = sizeof summary};
  if (rondo_elect_many(&large, 20, &summary) ||
      rondo_elect_search(&small, RONDO_EVERY_RING | RONDO_EVERY_ORDER, &search, &witness)) {
    fprintf(stderr, "%s\n", rondo_last_error());
    return 1;
  }
  printf("6 nodes: %s, at worst %d messages\n", worst.verdict ? worst.fault : "correct",
         (int)worst.messages);
  printf("500 nodes: %.0f +- %.0f messages\n", summary.mean_messages, summary.standard_error);

  FILE *svg = argc > 1 ? fopen(argv[1], "w") : NULL;
  bool failed = argc > 1 && (!svg || rondo_elect_draw(witness, svg) || fclose(svg));
  if (failed)
    perror(argv[1]);
  rondo_witness_free(witness);
  return failed || worst.verdict;
}
