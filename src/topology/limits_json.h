/* The list of "limits" in cluster files and profiles. The format is in docs/reference/files.md. */
#ifndef RONDO_TOPOLOGY_LIMITS_JSON_H
#define RONDO_TOPOLOGY_LIMITS_JSON_H

#include "topology/topology.h"

#include <jansson.h>

/* The version of either format that brought the list. A file without one keeps version 1, which
 * earlier releases read. */
enum { VERSION_WITH_LIMITS = 2 };

/* Adds the list's limits to `limits`. An end that the list names leaves the limit that it had. */
rondo_status limits_read(struct pool *pool, const rondo_topology *t, json_t *list,
                         struct limits *limits);

/* Writes a file's opening brace, its version, and the list if it has any. */
rondo_status limits_write_opening(const rondo_topology *t, const struct limits *limits, FILE *file);

/* A rate as text with its unit, as in "25Gbit". */
rondo_status rate_read(json_t *text, double *bytes_per_second);
json_t *rate_json(double bytes_per_second);

#endif
