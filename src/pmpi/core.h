/* The drop-in is two libraries. Programs load the front (front/), which links no MPI and so cannot
 * bring one in. The front loads the core (this folder) once it has seen that the program's own MPI
 * is one that the core was compiled for. This is all that they know of each other. */
#ifndef RONDO_PMPI_CORE_H
#define RONDO_PMPI_CORE_H

#include <mpi.h>
#include <stdbool.h>

enum mpi_entry {
#define ENTRY(name, arguments) ENTRY_##name,
#include "entries.def"
  ENTRY_COUNT
};

typedef void any_function(void);

/* The core exports one of these, as rondo_pmpi_core. */
struct core {
  const char *build; /* RONDO_PMPI_BUILD, a hash of the sources; it stays the first field */

  /* To be called just after MPI has started. Returns whether the core wants to see the calls. */
  bool (*start)(void);

  /* After that; NULL for a function that it has no use for. */
  any_function *(*wrapper_of)(enum mpi_entry entry);
};

#endif
