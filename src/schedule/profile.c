/* Link profiles: the measured figures of each cable. The format is in docs/reference/files.md. */
#include "schedule/network.h"

#include "base/json_file.h"
#include "base/util.h"
#include "schedule/profile_numbering.h"
#include "topology/limits_json.h"

#include <rondo/plan.h>

#include <stdlib.h>

enum { MOST_VALUES = 3 << 20 };

/* Figures this close are taken for one, since their differences are noise, and would only keep
 * the planners from seeing that the network is even. */
#define SAME_RATE 1.04
#define SAME_LATENCY 2.0

static rondo_status read_cable(const rondo_topology *t, int cable, json_t *object,
                               struct cable_figures *figures) {
  enum { RANKS, LATENCY, RATE, COMMENT, FIELDS };
  json_t *field[FIELDS];
  TRY(json_fields(object, (const char *[]){"ranks", "latency_s", "bytes_per_s", "comment", NULL},
                  field));
  int ends[2], a = t->tails[2 * cable], b = t->tails[2 * cable + 1];
  if (json_array_size(field[RANKS]) != 2)
    return FAIL(RONDO_INVALID, "it needs two \"ranks\"");
  for (int end = 0; end < 2; end++)
    TRY(json_bounded_int(json_array_get(field[RANKS], end), "a rank", 0, INT32_MAX, &ends[end]));
  if (MIN(ends[0], ends[1]) != MIN(a, b) || MAX(ends[0], ends[1]) != MAX(a, b))
    return FAIL(RONDO_INVALID, "it joins ranks %d and %d, but in %s it joins %d and %d", ends[0],
                ends[1], t->name, a, b);
  *figures =
      (struct cable_figures){json_number_value(field[LATENCY]), json_number_value(field[RATE])};
  if (!json_is_number(field[LATENCY]) || figures->latency < 0 || figures->latency > 1e9)
    return FAIL(RONDO_INVALID, "\"latency_s\" must be a number of seconds, without quotes");
  if (figures->rate < 1e-3 || figures->rate > 1e18)
    return FAIL(RONDO_INVALID, "\"bytes_per_s\" must be a positive number, without quotes");
  return RONDO_OK;
}

static rondo_status read_profile(struct pool *pool, const rondo_topology *t, json_t *root,
                                 struct cable_figures *figures, struct limits *limits) {
  enum { VERSION, HOSTS, CABLES, LIMITS, COMMENT, FIELDS };
  json_t *field[FIELDS];
  TRY(json_fields(root, (const char *[]){"version", "hosts", "cables", "limits", "comment", NULL},
                  field));
  if (json_array_size(field[CABLES]) != (size_t)t->cables)
    return FAIL(RONDO_INVALID, "it lists %zu cables, but %s has %d", json_array_size(field[CABLES]),
                t->name, t->cables);
  TRY(profile_renumber(t, field[HOSTS], field[CABLES], field[LIMITS]));
  for (int cable = 0; cable < t->cables; cable++)
    if (read_cable(t, cable, json_array_get(field[CABLES], cable), &figures[cable]) != RONDO_OK)
      return FAIL(RONDO_INVALID, "cable %d: %s", cable, rondo_last_error());
  return field[LIMITS] ? limits_read(pool, t, field[LIMITS], limits) : RONDO_OK;
}

static int by_target(const void *a, const void *b) {
  return COMPARE(**(double *const *)a, **(double *const *)b);
}

/* Replaces each group of values within `ratio` of each other with its median. */
static void level(double **values, int count, double ratio) {
  qsort(values, count, sizeof *values, by_target);
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && *values[end] <= *values[first] * ratio)
      end++;
    double median = *values[(first + end) / 2];
    for (int i = first; i < end; i++)
      *values[i] = median;
  }
}

rondo_status profile_apply(struct pool *pool, const char *path, struct network *network,
                           struct limits *limits) {
  int cables = network->topology->cables, stated = limits->count;
  SCOPED_POOL(scratch);
  struct cable_figures *figures = POOL_NEW(pool, struct cable_figures, cables);
  double **values = POOL_NEW(&scratch, double *, 2 * cables);
  TRY(pool_status(pool));
  TRY(pool_status(&scratch));
  json_t *root;
  TRY(json_file_read(path, VERSION_WITH_LIMITS, MOST_VALUES, &root));
  rondo_status status = read_profile(pool, network->topology, root, figures, limits);
  json_decref(root);
  if (status != RONDO_OK)
    return FAIL(status, "%s: %s", path, rondo_last_error());

  for (int cable = 0; cable < cables; cable++) {
    values[cable] = &figures[cable].rate;
    values[cables + cable] = &figures[cable].latency;
  }
  level(values, cables, SAME_RATE);
  level(values + cables, cables, SAME_LATENCY);
  for (int limit = stated; limit < limits->count; limit++) /* each has an end of its own */
    values[limit - stated] = &limits->rates[limit];
  level(values, limits->count - stated, SAME_RATE);
  network_set_figures(network, figures);
  return RONDO_OK;
}

static rondo_status write_profile(const rondo_topology *t, const double *latencies,
                                  const double *bandwidths, const struct limits *limits,
                                  FILE *file) {
  TRY(limits_write_opening(t, limits, file));
  if (t->host_names)
    TRY(topology_write_host_names(t, file));
  fputs("  \"cables\": [", file);
  for (int cable = 0; cable < t->cables; cable++)
    TRY(json_list_item(file, cable,
                       json_pack("{s:[ii],s:f,s:f}", "ranks", t->tails[2 * cable],
                                 t->tails[2 * cable + 1], "latency_s", latencies[cable],
                                 "bytes_per_s", bandwidths[cable])));
  return json_list_end(file);
}

rondo_status rondo_profile_write(const rondo_topology *topology, const double *latencies,
                                 const double *bandwidths, FILE *file) {
  NEED(topology, latencies, bandwidths, file);
  return write_profile(topology, latencies, bandwidths, &(struct limits){0}, file);
}

rondo_status rondo_profile_write_limits(const rondo_topology *topology, const double *latencies,
                                        const double *bandwidths, const double *limits,
                                        FILE *file) {
  NEED(topology, latencies, bandwidths, limits, file);
  SCOPED_POOL(pool);
  int *machine_of_rank = POOL_NEW(&pool, int, topology->nodes);
  double *rates = POOL_NEW(&pool, double, topology->nodes);
  TRY(pool_status(&pool));
  int machines = topology_number_machines(topology, machine_of_rank);
  for (int rank = 0; rank < topology->nodes; rank++)
    rates[machine_of_rank[rank]] = limits[rank];
  struct limits listed;
  TRY(limits_of_machines(&pool, topology, machine_of_rank, rates, machines, &listed));
  return write_profile(topology, latencies, bandwidths, &listed, file);
}
