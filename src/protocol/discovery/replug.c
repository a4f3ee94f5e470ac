/* It keeps a model of which port leads to which, and makes each move in the model too.
 *
 * A move within one machine is the easiest to make, so all of those come first. Each puts a plug
 * where it belongs, which sorts a machine's plugs in the fewest swaps. Only when there is none left
 * does a plug go to another machine.
 *
 * Invariant: no move touches a cable that is already right. So the moves come to an end. */
#include "protocol/discovery/replug.h"

#include "base/util.h"

#include <assert.h>
#include <string.h>

enum { NO_PORT = -1, ANY_MACHINE = -1 };

/* Ports have one number here, across all machines. */
struct plug_model {
  struct pool *pool;
  const struct machine_map *map;
  int *mate; /* by port: the one that it leads to */
  bool *is_settled;
  move_list *moves;
};

static int number_of(struct port_ref ref) { return ref.machine * RECORD_MOST_PORTS + ref.port; }
static int machine_of(int port) { return port / RECORD_MOST_PORTS; }
static struct port_ref ref_of(int port) {
  return (struct port_ref){machine_of(port), port % RECORD_MOST_PORTS};
}

static void make_move(struct plug_model *p, int from, int to, int cable) {
  int moved = p->mate[from], displaced = p->mate[to];
  assert(moved != NO_PORT && moved != to && from != to);
  bool is_occupied = displaced != NO_PORT;
  VECTOR_PUSH(p->pool, p->moves, (struct plug_move){ref_of(from), ref_of(to), is_occupied, cable});
  p->mate[to] = moved;
  p->mate[moved] = to;
  p->mate[from] = displaced;
  if (is_occupied)
    p->mate[displaced] = from;
}

/* Whether a port has a cable that nothing needs yet. */
static bool is_loose(const struct plug_model *p, int port) {
  return p->mate[port] != NO_PORT && !p->is_settled[port] && !p->is_settled[p->mate[port]];
}

/* Such a port on one machine, whose cable leads to the other. Either may be ANY_MACHINE. */
static int find_loose(const struct plug_model *p, int machine, int far_machine) {
  for (int port = 0; port < p->map->machine_count * RECORD_MOST_PORTS; port++)
    if (is_loose(p, port) && (machine == ANY_MACHINE || machine_of(port) == machine) &&
        (far_machine == ANY_MACHINE || machine_of(p->mate[port]) == far_machine))
      return port;
  return NO_PORT;
}

/* From the easiest to the hardest. */
enum effort { NO_MOVE, ONE_MACHINE, BOTH_MACHINES, ANOTHER_MACHINE, OTHER_MACHINES, EFFORTS };

/* Returns whether the cable is right now. */
static bool try_to_repair(struct plug_model *p, int near, int far, int cable, enum effort effort) {
  if (effort == BOTH_MACHINES || effort == OTHER_MACHINES) {
    int loose = effort == BOTH_MACHINES ? find_loose(p, machine_of(near), machine_of(far))
                                        : find_loose(p, ANY_MACHINE, ANY_MACHINE);
    if (loose == NO_PORT)
      return false;
    make_move(p, loose, near, cable);
  }
  if (p->mate[near] != far && effort != NO_MOVE && is_loose(p, near) &&
      (effort >= ANOTHER_MACHINE || machine_of(p->mate[near]) == machine_of(far)))
    make_move(p, p->mate[near], far, cable);
  return p->mate[near] == far;
}

/* Repairs one cable with the least effort that repairs any. */
static bool repair_easiest(struct plug_model *p, struct wanted_cable *cables, int count) {
  for (enum effort effort = 0; effort < EFFORTS; effort++)
    for (int i = 0; i < 2 * count; i++) {
      struct wanted_cable *w = &cables[i / 2];
      int near = number_of(w->ends[i % 2]), far = number_of(w->ends[1 - i % 2]);
      if (machine_of(near) == machine_of(far) || p->is_settled[near] || p->is_settled[far] ||
          !try_to_repair(p, near, far, i / 2, effort))
        continue;
      w->is_repaired = true;
      p->is_settled[near] = p->is_settled[far] = true;
      return true;
    }
  return false;
}

rondo_status replug(struct pool *pool, const struct machine_map *map, struct wanted_cable *cables,
                    int count, move_list *moves) {
  *moves = (move_list){0};
  size_t ports = (size_t)map->machine_count * RECORD_MOST_PORTS;
  struct plug_model p = {pool, map, POOL_NEW(pool, int, ports), POOL_NEW(pool, bool, ports), moves};
  TRY(pool_status(pool));
  memset(p.mate, NO_PORT, ports * sizeof *p.mate);
  for (const struct network_segment *s = map->segments; s < map->segments + map->segment_count; s++)
    for (int end = 0; end < 2 && s->port_count == 2 && !s->is_shared; end++)
      p.mate[number_of(s->ports[end])] = number_of(s->ports[1 - end]);
  for (int i = 0; i < 2 * count; i++)
    p.is_settled[number_of(cables[i / 2].ends[i % 2])] |= cables[i / 2].is_working;
  while (repair_easiest(&p, cables, count))
    continue;
  return pool_status(pool);
}
