/* The MPI functions that programs find in the drop-in. Each jumps along its route: to the core's
 * wrapper if the core serves the caller's MPI, and otherwise to where it would have gone anyway.
 *
 * That MPI may be any, with ints or pointers for handles. So arguments pass through as whole
 * machine words, which every one of them fills or fits in, and mpi.h's types are not used. */
#include "arguments.h"
#include "fortran.h"
#include "loader.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

static const char *const names[ENTRY_COUNT] = {
#define ENTRY(name, arguments) "MPI_" #name,
#include "entries.def"
};

static any_function *_Atomic routes[ENTRY_COUNT]; /* NULL until a call has looked for it */

static _Thread_local const void *last_caller __attribute__((tls_model("initial-exec")));

static void *first_mpi;  /* that the program started */
static bool has_several; /* then a route depends on the caller, and is not kept */
static bool has_seen_init;
static void *served_mpi;
static const struct core *serving_core; /* if it wants to see calls */

static any_function *find_route(enum mpi_entry entry, const void *caller) {
  void *mpi = mpi_of(caller);
  any_function *route = original(mpi, names[entry]);
  if (serving_core && mpi == served_mpi && serving_core->wrapper_of(entry))
    route = serving_core->wrapper_of(entry);
  if (!has_several)
    routes[entry] = route;
  return route;
}

/* The search has a function of its own, so that a call with a route saves no registers. */
#define ENTRY(name, arguments)                                                                  \
  typedef int name##_function(ARGUMENTS_##arguments(uintptr_t));                                \
  EXPORT name##_function enter_##name __asm__("MPI_" #name);                                    \
                                                                                                \
  __attribute__((noinline)) static int search_##name(ARGUMENTS_##arguments(uintptr_t)) {        \
    return ((name##_function *)find_route(ENTRY_##name, last_caller))(ARGUMENTS_##arguments()); \
  }                                                                                             \
                                                                                                \
  int enter_##name(ARGUMENTS_##arguments(uintptr_t)) {                                          \
    any_function *route = atomic_load_explicit(&routes[ENTRY_##name], memory_order_relaxed);    \
    if (route)                                                                                  \
      return ((name##_function *)route)(ARGUMENTS_##arguments());                               \
    last_caller = CALLER;                                                                       \
    return search_##name(ARGUMENTS_##arguments());                                              \
  }
#include "entries.def"

static any_function *own_function(const char *name) {
  static any_function *const functions[ENTRY_COUNT] = {
#define ENTRY(name, arguments) (any_function *)enter_##name,
#include "entries.def"
  };
  for (int entry = 0; entry < ENTRY_COUNT; entry++)
    if (strcmp(name, names[entry]) == 0)
      return functions[entry];
  if (strcmp(name, "MPI_Init") == 0)
    return (any_function *)MPI_Init;
  return strcmp(name, "MPI_Init_thread") == 0 ? (any_function *)MPI_Init_thread : NULL;
}

__attribute__((constructor)) static void take_fortran_calls(void) {
  fortran_redirect(own_function);
}

/* Scripts and their helpers inherit the drop-in, and have nothing to report. */
static bool should_have_started_mpi(void) {
  const char *launched = getenv("RONDO_MPI_PROCESS");
  struct rusage children;
  getrusage(RUSAGE_CHILDREN, &children);
  bool ran_alone = children.ru_maxrss == 0;
  return mpi_of(NULL) || (launched && strtol(launched, NULL, 10) == getpid() && ran_alone);
}

__attribute__((destructor)) static void report_if_bypassed(void) {
  const char *stats = getenv("RONDO_STATS");
  if (has_seen_init || !stats || !*stats || strcmp(stats, "0") == 0 || !should_have_started_mpi())
    return;
  fprintf(
      stderr,
      "rondo: the drop-in never saw MPI_Init in %s, so it handled and counted nothing. A program "
      "bypasses the drop-in if it links MPI statically, calls PMPI_Init, uses sessions, or takes "
      "MPI's functions from dlsym, as MLX does if a script overwrites MLX_MPI_LIBNAME.\n",
      program_invocation_short_name);
}

/* One call of MPI_Init or MPI_Init_thread. */
struct init_call {
  void *mpi;
  const struct core *core;
  any_function *function;
};

/* The core is loaded first, so that ranks come to the presence check together. A profiling tool
 * further on gets the call only if it will get the collectives too. */
static struct init_call begin(const void *caller, const char *name, const char *profiling_name) {
  has_seen_init = true;
  take_fortran_calls(); /* the bindings may have been loaded since */
  struct init_call start = {.mpi = mpi_of(caller)};
  start.function = original(start.mpi, name);
  start.core = core_for(start.mpi);
  if (start.core)
    start.function = original(start.mpi, profiling_name);
  return start;
}

static int end(const struct init_call *start, int code) {
  if (!first_mpi)
    first_mpi = start->mpi;
  has_several |= start->mpi != first_mpi;
  if (code == MPI_SUCCESS && start->core && start->core->start()) {
    served_mpi = start->mpi;
    serving_core = start->core;
  }
  for (int entry = 0; entry < ENTRY_COUNT; entry++)
    routes[entry] = NULL;
  return code;
}

EXPORT int MPI_Init(int *argc, char ***argv) {
  struct init_call start = begin(CALLER, "MPI_Init", "PMPI_Init");
  return end(&start, ((__typeof__(MPI_Init) *)start.function)(argc, argv));
}

EXPORT int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  struct init_call start = begin(CALLER, "MPI_Init_thread", "PMPI_Init_thread");
  __typeof__(MPI_Init_thread) *init = (__typeof__(MPI_Init_thread) *)start.function;
  return end(&start, init(argc, argv, required, provided));
}
