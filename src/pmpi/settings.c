#include "settings.h"

#include <dlfcn.h>
#include <fenv.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

/* A call gains from more cables when it keeps one busy for longer than a few hops take. A long call
 * is LONG_FACTOR times that. */
enum { LEAST_BYTES = 16 << 10, LONG_FACTOR = 64 };
#define LEAST_SECONDS 100e-6

/* Ranks leave MPI_Init together, and a job with a rank missing waits this long once. */
#define START_TIMEOUT 5.0

bool is_switched_on(const char *variable) {
  const char *value = getenv(variable);
  return value && *value && strcmp(value, "0") != 0;
}

static rondo_status read_presence_settings(struct drop_in_settings *s) {
  s->every_rank_is_promised = is_switched_on("RONDO_MPI_EVERY_RANK");
  s->start_timeout = START_TIMEOUT;
  const char *stated = getenv("RONDO_MPI_START_TIMEOUT");
  if (!stated || !*stated)
    return RONDO_OK;
  double seconds;
  if (rondo_parse_time(stated, &seconds) != RONDO_OK)
    REFUSE("RONDO_MPI_START_TIMEOUT: %s", rondo_last_error());
  s->start_timeout = seconds;
  return RONDO_OK;
}

static rondo_status read_options(struct drop_in_settings *s) {
  s->options.size = sizeof s->options;
  rondo_status status = rondo_options_from_variables(&s->options);
  s->common.only_watches = is_switched_on("RONDO_MPI_WATCH");
  s->options.stats = NULL; /* the drop-in keeps its own */
  return status;
}

static rondo_status read_transport(struct drop_in_settings *s) {
  static const char *const names[] = {"mpi", "tcp", "shm"};
  const char *name = s->options.transport;
  for (size_t i = 0; name && i < sizeof names / sizeof *names; i++)
    if (!strcasecmp(name, names[i]))
      s->common.transport = i + 1;
  if (name && !s->common.transport)
    REFUSE("under MPI, RONDO_TRANSPORT is mpi, tcp or shm, not '%s'", name);
  return RONDO_OK;
}

static uint64_t mix(uint64_t hash, uint64_t value) { return (hash ^ value) * 0x100000001b3; }

static uint64_t hash_cabling(const rondo_topology *t) {
  uint64_t hash = mix(0xcbf29ce484222325, rondo_topology_nodes(t));
  for (int cable = 0; cable < rondo_topology_cables(t); cable++)
    hash = mix(mix(hash, rondo_cable_node(t, cable, 0)), rondo_cable_node(t, cable, 1));
  return hash;
}

static rondo_status read_cabling(struct drop_in_settings *s) {
  const rondo_options *o = &s->options;
  if (o->cluster && o->topology)
    REFUSE("set RONDO_CLUSTER or RONDO_TOPOLOGY, not both");
  rondo_status status = RONDO_OK;
  if (o->cluster && strcasecmp(o->cluster, "auto") != 0)
    status = rondo_topology_load(o->cluster, &s->topology);
  else if (o->topology)
    status = rondo_topology_parse(o->topology, &s->topology);
  if (s->topology)
    s->common.cabling = hash_cabling(s->topology);
  return status;
}

static rondo_status choose_sizes(struct drop_in_settings *s) {
  double rate = s->options.bandwidth;
  for (int cable = 0; s->topology && cable < rondo_topology_cables(s->topology); cable++)
    rate = MAX(rate, rondo_cable_rate(s->topology, cable));
  size_t least = (size_t)MAX(LEAST_BYTES, MIN(rate * LEAST_SECONDS, INT32_MAX));
  s->common.long_bytes = LONG_FACTOR * least;
  const char *stated = getenv("RONDO_MPI_MIN_SIZE");
  s->states_least_bytes = stated && *stated;
  if (s->states_least_bytes && rondo_parse_size(stated, &least) != RONDO_OK)
    REFUSE("RONDO_MPI_MIN_SIZE: %s", rondo_last_error());
  s->common.least_bytes = least;
  s->common.reproducible = s->options.reproducible != 0;
  return RONDO_OK;
}

/* The start of the library whose definition of a function the program gets; or NULL. */
static const void *library_of(const char *function) {
  Dl_info found;
  void *address = dlsym(RTLD_DEFAULT, function);
  if (!address || !dladdr(address, &found))
    return NULL;
  return found.dli_fbase;
}

/* A rank may pass through the drop-in's MPI_Init, and yet make its collectives behind its back.
 * That is safe only if all do. */
static rondo_status find_bypasses(struct drop_in_settings *s) {
  static const char *const names[] = {
#define FUNCTION(name, arguments) "MPI_" #name,
#include "functions.def"
  };
  uint64_t hash = 0;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    hash = mix(hash, 1 + (library_of(names[i]) != library_of("MPI_Init")));
  s->common.bypasses = hash;
  dlerror(); /* our misses are not the program's */
  return RONDO_OK;
}

rondo_status settings_read(struct drop_in_settings *settings) {
  static rondo_status (*const steps[])(struct drop_in_settings *) = {
      read_presence_settings, read_options, read_transport,
      read_cabling,           choose_sizes, find_bypasses};
  /* Each rank's program may round in its own way, or trap. */
  fenv_t programs;
  fegetenv(&programs);
  fesetenv(FE_DFL_ENV);
  rondo_status status = RONDO_OK;
  for (size_t i = 0; i < sizeof steps / sizeof *steps && status == RONDO_OK; i++)
    status = steps[i](settings);
  fesetenv(&programs);
  return status;
}

const char *common_settings_difference(const struct common_settings *a,
                                       const struct common_settings *b) {
#define COMPARE(name, what) \
  if (a->name != b->name)   \
    return what;
  COMMON_SETTINGS(COMPARE)
#undef COMPARE
  return NULL;
}
