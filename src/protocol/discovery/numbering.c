/* Machines are ordered by their names. Those with the same name are ordered by a colour, which
 * starts from their cabled ports' names and addresses. Each round mixes in the neighbours' colours,
 * until it stands for all that can be seen from the machine (colour refinement).
 *
 * Clones may be left that nothing tells apart, and then no deterministic rule can (Angluin 1980).
 * They hold an election in the manner of Itai and Rodeh (1981): each has drawn a number at random,
 * and the lowest wins. With 64 bits a tie is too rare for a second round. The winner gets a colour
 * of its own, and the others are told apart by where they are from it.
 *
 * Invariant: chance decides which clone gets a rank, but not the ranks' graph, and so no plan. Only
 * clones from which the cabling and its rates look the same stand for election. */
#include "protocol/discovery/numbering.h"

#include "base/random.h"
#include "base/util.h"

#include <stdlib.h>
#include <string.h>

struct coloured_machine {
  const struct record *record;
  uint64_t colour;
  int machine;
};

struct colouring {
  const struct machine_map *map;
  const link_list *links;
  uint64_t *colours, *around, *saved; /* by machine */
  struct coloured_machine *order;
};

static uint64_t mix_bytes(uint64_t colour, const void *bytes, size_t length) {
  for (size_t i = 0; i < length; i++)
    colour = fingerprint(colour, ((const uint8_t *)bytes)[i]);
  return colour;
}

static uint64_t colour_of_end(const struct colouring *c, struct port_ref end) {
  const struct port_record *port = machine_map_port(c->map, end);
  uint64_t colour = mix_bytes(c->colours[end.machine], port->name, strlen(port->name));
  colour = mix_bytes(colour, port->address, sizeof port->address);
  return port->state == PORT_READY ? colour : mix_bytes(colour, port->ipv4, sizeof port->ipv4);
}

static void mix_in_neighbours(struct colouring *c) {
  memset(c->around, 0, c->map->machine_count * sizeof *c->around);
  for (const struct machine_link *l = c->links->items; l < c->links->items + c->links->count; l++) {
    uint64_t near = colour_of_end(c, l->ends[0]), far = colour_of_end(c, l->ends[1]);
    /* Who is linked to whom over a shared network was our choice, and says nothing. */
    c->around[l->ends[0].machine] += l->is_shared ? near : fingerprint(near, far);
    c->around[l->ends[1].machine] += l->is_shared ? far : fingerprint(far, near);
  }
  for (int machine = 0; machine < c->map->machine_count; machine++)
    c->colours[machine] = fingerprint(c->colours[machine], c->around[machine]);
}

static int compare_colours(const struct coloured_machine *a, const struct coloured_machine *b) {
  int order = strverscmp(a->record->host, b->record->host);
  return order != 0 ? order : COMPARE(a->colour, b->colour);
}

static int by_colour_and_nonce(const void *a, const void *b) {
  const struct coloured_machine *x = a, *y = b;
  int order = compare_colours(x, y);
  return order != 0 ? order : COMPARE(x->record->nonce, y->record->nonce);
}

/* Returns how many look just like the one before them. `*clone` is the first of the first tie. */
static int sort_machines(struct colouring *c, int *clone) {
  int count = c->map->machine_count, ties = 0;
  for (int machine = 0; machine < count; machine++)
    c->order[machine] =
        (struct coloured_machine){c->map->machines[machine], c->colours[machine], machine};
  qsort(c->order, count, sizeof *c->order, by_colour_and_nonce);
  for (int i = count - 1; i > 0; i--)
    if (compare_colours(&c->order[i - 1], &c->order[i]) == 0) {
      *clone = c->order[i - 1].machine;
      ties++;
    }
  return ties;
}

/* Until a round tells no more machines apart. Returns as sort_machines does. */
static int refine(struct colouring *c, int *clone) {
  int ties = sort_machines(c, clone);
  for (int ties_before = -1; ties > 0 && ties != ties_before;) {
    ties_before = ties;
    mix_in_neighbours(c);
    ties = sort_machines(c, clone);
  }
  return ties;
}

/* A hash of the graph that would result if this machine won. */
static uint64_t hash_if_won_by(struct colouring *c, int machine) {
  size_t size = c->map->machine_count * sizeof *c->colours;
  memcpy(c->saved, c->colours, size);
  c->colours[machine]++;
  refine(c, &(int){0});
  uint64_t hash = 0;
  for (int i = 0; i < c->map->machine_count; i++)
    hash += fingerprint(c->colours[i], c->map->machines[i]->rank_count);
  for (const struct machine_link *l = c->links->items; l < c->links->items + c->links->count; l++)
    hash +=
        fingerprint(colour_of_end(c, l->ends[0]) + colour_of_end(c, l->ends[1]), (uint64_t)l->rate);
  memcpy(c->colours, c->saved, size);
  return hash;
}

/* Among the machines that look like `clone`. */
static int elect(struct colouring *c, int clone) {
  const struct record *const *machines = c->map->machines;
  int winner = clone;
  uint64_t least = hash_if_won_by(c, clone);
  for (int machine = 0; machine < c->map->machine_count; machine++) {
    if (machine == clone || c->colours[machine] != c->colours[clone])
      continue;
    uint64_t hash = hash_if_won_by(c, machine);
    if (hash < least || (hash == least && machines[machine]->nonce < machines[winner]->nonce)) {
      least = hash;
      winner = machine;
    }
  }
  return winner;
}

rondo_status numbering_by_identity(const struct machine_map *map, const link_list *links,
                                   int *place) {
  SCOPED_POOL(pool);
  int count = map->machine_count;
  struct colouring c = {map,
                        links,
                        POOL_NEW(&pool, uint64_t, count),
                        POOL_NEW(&pool, uint64_t, count),
                        POOL_NEW(&pool, uint64_t, count),
                        POOL_NEW(&pool, struct coloured_machine, count)};
  TRY(pool_status(&pool));
  for (int machine = 0; machine < count; machine++) {
    const char *host = map->machines[machine]->host;
    c.colours[machine] = mix_bytes(0, host, strlen(host));
  }
  int launcher = machine_map_find_launcher(map);
  if (launcher >= 0 && refine(&c, &(int){0}) > 0) /* it tells clones apart without chance */
    c.colours[launcher]++;
  for (int clone = 0; refine(&c, &clone) > 0;)
    c.colours[elect(&c, clone)]++;
  for (int i = 0; i < count; i++)
    place[c.order[i].machine] = i;
  return RONDO_OK;
}
