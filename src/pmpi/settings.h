/* What a rank reads for itself when MPI starts. */
#ifndef RONDO_PMPI_SETTINGS_H
#define RONDO_PMPI_SETTINGS_H

#include "call.h"

#include <stdint.h>

/* All that is a rank's own and yet decides whether rondo gets a call. Ranks compare each of these,
 * and the choice reads no other setting. The rest act inside rondo, which compares them itself. */
#define COMMON_SETTINGS(X)                                                                     \
  X(cabling, "cablings (RONDO_TOPOLOGY, RONDO_CLUSTER)")        /* a hash; 0 for none */       \
  X(transport, "values of RONDO_TRANSPORT")                     /* from 1; 0 for none */       \
  X(long_bytes, "cable rates (RONDO_BANDWIDTH, RONDO_CLUSTER)") /* a barrier adds little */    \
  X(least_bytes, "values of RONDO_MPI_MIN_SIZE")                /* in a call worth handling */ \
  X(reproducible, "values of RONDO_REPRODUCIBLE") /* then no reduction is too small */         \
  X(only_watches, "values of RONDO_MPI_WATCH")                                                 \
  X(bypasses, "ways round the drop-in (another profiling tool)")

enum { TRANSPORT_MPI = 1 };

struct common_settings {
#define FIELD(name, what) uint64_t name;
  COMMON_SETTINGS(FIELD)
#undef FIELD
};

struct drop_in_settings {
  struct common_settings common;
  rondo_options options;
  rondo_topology *topology; /* of MPI_COMM_WORLD, or NULL */
  double start_timeout;     /* of the presence check */
  bool every_rank_is_promised, states_least_bytes;
};

/* Even if it fails, the presence check's settings can be used, and the topology must be freed. */
rondo_status settings_read(struct drop_in_settings *settings);

/* What differs, in the plural; or NULL. */
const char *common_settings_difference(const struct common_settings *a,
                                       const struct common_settings *b);

/* Whether a variable is set, and not to 0. */
bool is_switched_on(const char *variable);

#define REFUSE(...)                              \
  do {                                           \
    char text[640];                              \
    snprintf(text, sizeof text, __VA_ARGS__);    \
    return rondo_set_error(RONDO_INVALID, text); \
  } while (0)

#endif
