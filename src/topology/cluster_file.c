/* Cluster files: any connected graph, cable by cable. The format is in docs/reference/files.md. */
#include "base/json_file.h"
#include "base/text_file.h"
#include "base/util.h"
#include "topology/host_file.h"
#include "topology/limits_json.h"
#include "topology/wrong_format.h"

#include <string.h>

enum { LONGEST_ADDRESS = 253, SUBNETS_PER_OCTET = 256 };
enum { MOST_VALUES = 16 * GRAPH_MAX_CABLES }; /* a cable has up to nine */

static rondo_status read_address(rondo_topology *t, int arc, json_t *address) {
  if (!json_is_string(address) || json_string_length(address) > LONGEST_ADDRESS)
    return FAIL(RONDO_INVALID, "an address must be an IP address or a host name, in quotes");
  char *text = pool_printf(&t->pool, "%s", json_string_value(address));
  TRY(pool_status(&t->pool));
  text = text_trim(text);
  if (!is_host_address(text))
    return FAIL(RONDO_INVALID, "\"%s\" is not an IP address or a host name, alone", text);
  t->addresses[arc] = text;
  return RONDO_OK;
}

/* The first cable decides whether the file has addresses, or is a design on paper. */
static rondo_status read_addresses(rondo_topology *t, int cable, json_t *pair) {
  if (cable == 0 && !pair)
    t->addresses = NULL;
  if (!pair != !t->addresses)
    return FAIL(RONDO_INVALID, "either every cable has \"addresses\", or none has");
  if (pair && json_array_size(pair) != 2)
    return FAIL(RONDO_INVALID, "it needs two \"addresses\"");
  for (int end = 0; pair && end < 2; end++)
    TRY(read_address(t, 2 * cable + end, json_array_get(pair, end)));
  return RONDO_OK;
}

static rondo_status read_cable(rondo_topology *t, int cable, json_t *object) {
  enum { RANKS, ADDRESSES, RATE, COMMENT, FIELDS };
  json_t *field[FIELDS];
  TRY(json_fields(object, (const char *[]){"ranks", "addresses", "rate", "comment", NULL}, field));
  if (json_array_size(field[RANKS]) != 2)
    return FAIL(RONDO_INVALID, "it needs two \"ranks\"");
  for (int end = 0; end < 2; end++) {
    int *rank = &t->tails[2 * cable + end];
    TRY(json_bounded_int(json_array_get(field[RANKS], end), "a rank", 0, GRAPH_MAX_NODES - 1,
                         rank));
    t->nodes = MAX(t->nodes, *rank + 1);
  }
  TRY(read_addresses(t, cable, field[ADDRESSES]));
  if (t->tails[2 * cable] == t->tails[2 * cable + 1])
    return FAIL(RONDO_INVALID, "it joins rank %d to itself", t->tails[2 * cable]);
  return field[RATE] ? rate_read(field[RATE], &t->rates[cable]) : RONDO_OK;
}

static bool has_control_character(const char *text) {
  while ((unsigned char)*text >= ' ')
    text++;
  return *text != '\0';
}

static rondo_status read_host_names(rondo_topology *t, json_t *names) {
  if (!json_is_array(names) || json_array_size(names) != (size_t)t->nodes)
    return FAIL(RONDO_INVALID, "\"hosts\" must list a name for each of the %d ranks", t->nodes);
  t->host_names = POOL_NEW(&t->pool, const char *, t->nodes);
  TRY(pool_status(&t->pool));
  for (int rank = 0; rank < t->nodes; rank++) {
    const char *name = json_string_value(json_array_get(names, rank));
    if (!name || strlen(name) > LONGEST_ADDRESS || has_control_character(name))
      return FAIL(RONDO_INVALID, "the host of rank %d must be a name, in quotes", rank);
    t->host_names[rank] = pool_printf(&t->pool, "%s", name);
  }
  return pool_status(&t->pool);
}

static rondo_status read_cluster(const char *path, json_t *root, rondo_topology **topology) {
  enum { VERSION, CABLES, HOSTS, PORT, LIMITS, COMMENT, FIELDS };
  json_t *field[FIELDS];
  TRY(json_fields(root,
                  (const char *[]){"version", "cables", "hosts", "port", "limits", "comment", NULL},
                  field));
  if (!json_is_array(field[CABLES]))
    return FAIL(RONDO_INVALID, "it needs a list of \"cables\"");
  size_t cables = json_array_size(field[CABLES]);
  if (cables > GRAPH_MAX_CABLES)
    return FAIL(RONDO_TOO_LARGE, "%zu cables are past the limit of %d", cables, GRAPH_MAX_CABLES);

  TRY(topology_allocate(path, GRAPH_MAX_NODES, (int)cables, topology));
  rondo_topology *t = *topology;
  t->nodes = 1;
  t->rates = POOL_NEW(&t->pool, double, cables);
  t->addresses = POOL_NEW(&t->pool, const char *, 2 * cables);
  TRY(pool_status(&t->pool));
  if (field[PORT])
    TRY(json_bounded_int(field[PORT], "the port", 1, UINT16_MAX, &t->base_port));
  for (int cable = 0; cable < t->cables; cable++) {
    rondo_status status = read_cable(t, cable, json_array_get(field[CABLES], cable));
    if (status != RONDO_OK)
      return FAIL(status, "cable %d: %s", cable, rondo_last_error());
  }
  if (field[HOSTS])
    TRY(read_host_names(t, field[HOSTS]));
  TRY(topology_finish(t));
  return field[LIMITS] ? limits_read(&t->pool, t, field[LIMITS], &t->limits) : RONDO_OK;
}

rondo_status rondo_topology_load(const char *path, rondo_topology **topology) {
  NEED(path, topology);
  json_t *root;
  TRY(explain_bad_cluster_file(json_file_read(path, VERSION_WITH_LIMITS, MOST_VALUES, &root),
                               path));
  rondo_topology *t = NULL;
  rondo_status status = read_cluster(path, root, &t);
  json_decref(root);
  if (status != RONDO_OK) {
    rondo_topology_free(t);
    return explain_bad_cluster_file(FAIL(status, "%s: %s", path, rondo_last_error()), path);
  }
  *topology = t;
  return RONDO_OK;
}

static json_t *address_json(const rondo_topology *t, int cable, int end) {
  if (t->addresses)
    return json_string(t->addresses[2 * cable + end]);
  return json_sprintf("10.%d.%d.%d", (200 + cable / SUBNETS_PER_OCTET) % SUBNETS_PER_OCTET,
                      cable % SUBNETS_PER_OCTET, end + 1);
}

rondo_status topology_write_host_names(const rondo_topology *t, FILE *file) {
  json_t *names = json_array();
  bool is_whole = names;
  for (int rank = 0; rank < t->nodes && is_whole; rank++)
    is_whole = json_array_append_new(names, json_string(t->host_names[rank])) == 0;
  fputs("  \"hosts\": ", file);
  is_whole = is_whole && (json_dumpf(names, file, 0) == 0 || ferror(file));
  fputs(",\n", file);
  json_decref(names);
  return is_whole ? RONDO_OK : FAIL_NO_MEMORY();
}

rondo_status rondo_topology_write(const rondo_topology *topology, double bytes_per_second,
                                  FILE *file) {
  NEED(topology, file);
  const rondo_topology *t = topology;
  if (t->nodes > GRAPH_MAX_NODES || t->cables > GRAPH_MAX_CABLES)
    return FAIL(RONDO_TOO_LARGE, "a cluster file holds at most %d ranks and %d cables",
                GRAPH_MAX_NODES, GRAPH_MAX_CABLES);
  TRY(limits_write_opening(t, &t->limits, file));
  if (t->base_port)
    fprintf(file, "  \"port\": %d,\n", t->base_port);
  if (t->host_names)
    TRY(topology_write_host_names(t, file));
  fputs("  \"cables\": [", file);
  for (int cable = 0; cable < t->cables; cable++) {
    double rate = rondo_cable_rate(t, cable) > 0 ? t->rates[cable] : bytes_per_second;
    TRY(json_list_item(file, cable,
                       json_pack(rate > 0 ? "{s:[ii],s:[oo],s:o}" : "{s:[ii],s:[oo]}", "ranks",
                                 t->tails[2 * cable], t->tails[2 * cable + 1], "addresses",
                                 address_json(t, cable, 0), address_json(t, cable, 1), "rate",
                                 rate > 0 ? rate_json(rate) : NULL)));
  }
  return json_list_end(file);
}
