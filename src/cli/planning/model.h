/* The options that plan, simulate and verify share: a collective on a network. */
#ifndef RONDO_CLI_PLANNING_MODEL_H
#define RONDO_CLI_PLANNING_MODEL_H

#include "cli/cli.h"

#include <rondo/plan.h>

enum { MOST_NETWORKS = 32, MODEL_OPTION_COUNT = 15 };

struct model_flags {
  const char **topologies;
  const char *ranks, *bytes, *type, *root, *failed, *ports, *latency, *bandwidth, *profile;
  const char *machine_limit;
  int reproducible;
  struct poptOption table[MODEL_OPTION_COUNT];
};

/* The entry that brings them into a command's table. */
struct poptOption model_options(struct model_flags *flags);

struct modelled_network {
  rondo_topology *topology;
  rondo_network *network;
  rondo_network_options figures;
  bool switched; /* so the topology only stands in for a switch */
};

struct model {
  rondo_plan_options call; /* with the first size */
  struct sizes sizes;
  int network_count;
  struct modelled_network networks[MOST_NETWORKS];
};

/* Exits on bad input. */
void model_read(struct model *model, struct model_flags *flags, const char *collective,
                const char *default_bytes);

/* The parts of that which need no topology. */
void model_read_call(struct model *model, const struct model_flags *flags, const char *collective,
                     const char *default_bytes);
rondo_network_options model_read_figures(const struct model_flags *flags, bool switched);

/* Exits if the user gave several topologies or sizes. */
void model_need_one(const struct model *model, const char *what);

/* Applies --algorithm and --whole-blocks. */
void model_choose(struct model *model, const char *algorithm, bool whole_blocks);

#define CLI_WHOLE_BLOCKS(place)   \
  CLI_FLAG("whole-blocks", place, \
           "send each block unsplit along shortest paths, as in Jung and Sakho's model")
#define CLI_TRANSFERS(place) CLI_OUTPUT("transfers", 0, place, "write the schedule as CSV")

/* Writes an export, if a path is given.  */
void model_export(const rondo_plan *plan, rondo_status (*write)(const rondo_plan *, FILE *),
                  const char *path);

/* What a heading adds about the machines' limits; or nothing. */
const char *model_limit_phrase(const rondo_network_options *figures,
                               const rondo_topology *topology);

/* Prints "allreduce of 4 MiB on torus:4x4, ...". */
void model_print_heading(const struct model *model);

void model_free(struct model *model);

#endif
