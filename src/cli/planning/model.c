#include "model.h"

#include "cli/cabling.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

struct poptOption model_options(struct model_flags *f) {
  const struct poptOption table[MODEL_OPTION_COUNT] = {
      {"topology", 't', POPT_ARG_ARGV, &f->topologies, 0,
       "a shape such as torus:3x3, or a cluster file", "TOPOLOGY"},
      CLI_TEXT("ranks", 'n', &f->ranks, "N", "without -t, assume N ranks behind a switch"),
      CLI_TEXT("bytes", 0, &f->bytes, "SIZE",
               "the size of the whole buffer (default: 4MiB; for verify, the bytes that the file "
               "covers)"),
      CLI_TEXT("type", 0, &f->type, "TYPE",
               "the element type; data is split only between elements (default: u8)"),
      CLI_TEXT("root", 0, &f->root, "RANK", "the root, for a collective that has one (default: 0)"),
      CLI_TEXT("failed", 0, &f->failed, "RANK,...", "leave out these ranks, and renumber the rest"),
      CLI_TEXT("ports", 0, &f->ports, "one|all",
               "how many of its ports a node can use at once (default: all)"),
      CLI_TEXT("latency", 0, &f->latency, "TIME", "a cable's latency (default: 20us)"),
      CLI_TEXT("bandwidth", 0, &f->bandwidth, "RATE",
               "the rate of each cable that states none (default: 1Gbit)"),
      CLI_MACHINE_LIMIT(&f->machine_limit),
      CLI_TEXT("profile", 0, &f->profile, "FILE",
               "take the latencies and rates from this file, which rondo calibrate writes"),
      CLI_FLAG("reproducible", &f->reproducible,
               "require floats to be added in rank order (default: RONDO_REPRODUCIBLE)"),
      CLI_JSON,
      POPT_TABLEEND};
  memcpy(f->table, table, sizeof table);
  return (struct poptOption){NULL, 0, POPT_ARG_INCLUDE_TABLE, f->table, 0, NULL, NULL};
}

/* A job would read the variable, so a plan does too. */
static const char *setting(const char *option, const char *variable) {
  const char *value = option ? option : getenv(variable);
  return value && (option || *value) ? value : NULL;
}

rondo_network_options model_read_figures(const struct model_flags *f, bool switched) {
  rondo_network_options o = {sizeof o,
                             switched,
                             RONDO_DEFAULT_LATENCY,
                             RONDO_DEFAULT_BANDWIDTH,
                             setting(f->profile, "RONDO_PROFILE"),
                             setting(f->machine_limit, "RONDO_MACHINE_LIMIT")};
  if (f->profile && (f->latency || f->bandwidth))
    cli_exit(EXIT_USAGE, "--profile replaces --latency and --bandwidth; give one or the other");
  if (f->latency || f->bandwidth)
    o.profile = NULL;
  if (setting(f->latency, "RONDO_LATENCY"))
    cli_check(rondo_parse_time(setting(f->latency, "RONDO_LATENCY"), &o.latency));
  if (setting(f->bandwidth, "RONDO_BANDWIDTH"))
    cli_check(rondo_parse_rate(setting(f->bandwidth, "RONDO_BANDWIDTH"), &o.bandwidth));
  if (f->ports && strcasecmp(f->ports, "one") != 0 && strcasecmp(f->ports, "all") != 0)
    cli_exit(EXIT_USAGE, "--ports is one or all, not '%s'", f->ports);
  if (f->ports)
    o.one_port = !strcasecmp(f->ports, "one");
  return o;
}

/* The survivors keep their order, as after rondo_recover. */
static void drop_failed(struct model *model, const struct model_flags *f, rondo_topology **t) {
  int nodes = rondo_topology_nodes(*t), count = 0;
  size_t failures;
  uint64_t *failed = cli_numbers("a failed rank", f->failed, nodes - 1, &failures);
  bool *has_failed = lasting_alloc(nodes, sizeof *has_failed);
  int *survivors = lasting_alloc(nodes, sizeof *survivors);
  for (size_t i = 0; i < failures; i++)
    has_failed[failed[i]] = true;
  bool has_root = cli_has_root(model->call.collective);
  int root = f->root ? (int)cli_number("--root", f->root, 0, nodes - 1) : 0;
  if (has_root && has_failed[root])
    cli_exit(EXIT_USAGE, "rank %d has failed, and is the root; choose another with --root", root);
  for (int node = 0; node < nodes; node++) {
    if (node == root && has_root)
      model->call.root = count;
    if (!has_failed[node])
      survivors[count++] = node;
  }
  rondo_topology *whole = *t;
  if (rondo_topology_subset(whole, survivors, count, t) != RONDO_OK)
    cli_exit(EXIT_USAGE, "among the survivors, renumbered, %s", rondo_last_error());
  rondo_topology_free(whole);
}

static void add_network(struct model *model, const struct model_flags *f, const char *name,
                        bool switched) {
  if (model->network_count == MOST_NETWORKS)
    cli_exit(EXIT_USAGE, "that is more than the limit of %d topologies", MOST_NETWORKS);
  struct modelled_network *n = &model->networks[model->network_count++];
  n->switched = switched;
  n->figures = model_read_figures(f, switched);
  n->topology = cli_topology(name);
  int nodes = rondo_topology_nodes(n->topology);
  if (f->ranks && cli_number("-n", f->ranks, 1, INT32_MAX) != nodes)
    cli_exit(EXIT_USAGE, "%s has %d nodes, but -n says %s", name, nodes, f->ranks);
  if (f->failed)
    drop_failed(model, f, &n->topology);
  cli_check(rondo_network_create(n->topology, &n->figures, &n->network));
}

static void read_networks(struct model *model, struct model_flags *f) {
  for (const char **value = f->topologies; value && *value; value++) {
    char *rest = (char *)*value;
    /* A comma may be part of a file's name. */
    for (const char *separator = access(rest, F_OK) == 0 ? "" : ","; rest;)
      add_network(model, f, strsep(&rest, separator), false);
  }
  if (model->network_count > 0)
    return;
  const char *name = f->ranks
                         ? text_format("hyperring:%lld", cli_number("-n", f->ranks, 1, INT32_MAX))
                         : setting(setting(NULL, "RONDO_CLUSTER"), "RONDO_TOPOLOGY");
  add_network(model, f, name, f->ranks);
}

/* As in a job, the setting leaves integers alone. */
static bool is_reproducible(const struct model_flags *f, rondo_collective collective) {
  const char *value = f->reproducible ? "1" : setting(NULL, "RONDO_REPRODUCIBLE");
  return value && cli_number("RONDO_REPRODUCIBLE", value, 0, 1) && cli_reduces(collective) &&
         (!f->type || cli_type(f->type) >= RONDO_F16);
}

void model_read_call(struct model *model, const struct model_flags *flags, const char *collective,
                     const char *default_bytes) {
  rondo_plan_options *call = &model->call;
  *model = (struct model){.call.size = sizeof *call};
  cli_check(rondo_parse_collective(collective, &call->collective));
  cli_sizes(&model->sizes,
            call->collective == RONDO_BARRIER ? "0"
            : flags->bytes                    ? flags->bytes
                                              : default_bytes,
            2);
  call->bytes = model->sizes.items[0];
  call->element_size = flags->type ? rondo_type_size(cli_type(flags->type)) : 1;
  call->root = flags->root ? (int)cli_number("--root", flags->root, 0, INT32_MAX) : 0;
  call->reproducible = is_reproducible(flags, call->collective);
}

void model_read(struct model *model, struct model_flags *flags, const char *collective,
                const char *default_bytes) {
  model_read_call(model, flags, collective, default_bytes);
  read_networks(model, flags);
}

void model_need_one(const struct model *model, const char *what) {
  if (model->network_count > 1 || model->sizes.count > 1)
    cli_exit(EXIT_USAGE, "%s takes one topology and one size", what);
}

void model_choose(struct model *model, const char *algorithm, bool whole_blocks) {
  rondo_collective c = model->call.collective;
  if (whole_blocks && algorithm)
    cli_exit(EXIT_USAGE, "--whole-blocks chooses the algorithm; leave out --algorithm");
  if (whole_blocks && c != RONDO_ALLGATHER && c != RONDO_REDUCE_SCATTER && c != RONDO_ALLREDUCE)
    cli_exit(EXIT_USAGE, "--whole-blocks is for allgather, reduce-scatter and allreduce");
  model->call.algorithm = whole_blocks ? "breadth-first-whole" : algorithm;
}

void model_export(const rondo_plan *plan, rondo_status (*write)(const rondo_plan *, FILE *),
                  const char *path) {
  if (path)
    cli_progress("writing %s", path);
  CLI_WRITE(path, file, write(plan, file));
}

const char *model_limit_phrase(const rondo_network_options *figures,
                               const rondo_topology *topology) {
  if (figures->machine_limit)
    return text_format(", machine limit %s", figures->machine_limit);
  return topology && cabling_has_limits(topology) ? ", with its machines' limits" : "";
}

void model_print_heading(const struct model *model) {
  const struct modelled_network *n = model->networks;
  printf("%s", rondo_collective_name(model->call.collective));
  if (model->sizes.count == 1 && model->call.collective != RONDO_BARRIER)
    printf(" of %s", cli_size(model->call.bytes).text);
  if (model->call.reproducible)
    printf(" in rank order");
  if (model->network_count == 1)
    printf(" %s %s", n->switched ? "behind a switch, linked as" : "on",
           rondo_topology_name(n->topology));
  const char *shape = rondo_topology_shape(n->topology);
  if (model->network_count == 1 && shape && strcmp(shape, rondo_topology_name(n->topology)) != 0)
    printf(" (%s)", shape);
  printf(", %s, ", n->figures.one_port ? "one port" : "all ports");
  if (n->figures.profile)
    printf("figures from %s", n->figures.profile);
  else if (rondo_cable_rate(n->topology, 0) > 0)
    printf("%s a cable, rates as stated", cli_time(n->figures.latency).text);
  else
    printf("%s and %s a cable", cli_time(n->figures.latency).text,
           cli_rate(n->figures.bandwidth).text);
  printf("%s\n\n", model_limit_phrase(&n->figures, n->topology));
}

void model_free(struct model *model) {
  for (int i = 0; i < model->network_count; i++) {
    rondo_network_free(model->networks[i].network);
    rondo_topology_free(model->networks[i].topology);
  }
}
