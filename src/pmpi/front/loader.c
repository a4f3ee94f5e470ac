#include "loader.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_UNDEFINED_SYMBOL = 127 };

/* A soname stands for a binary interface: the handles, constants and structs of mpi.h. */
static const char *const sonames[] = {RONDO_PMPI_SONAMES};

static char own_folder[PATH_MAX];

/* LD_PRELOAD may hold a relative path, and the program may change its folder before MPI_Init. */
__attribute__((constructor)) static void find_own_folder(void) {
  Dl_info own;
  char path[PATH_MAX];
  if (dladdr(own_folder, &own) && realpath(own.dli_fname, path))
    snprintf(own_folder, sizeof own_folder, "%s", dirname(path));
}

static void *if_loaded(const char *library) { return dlopen(library, RTLD_LAZY | RTLD_NOLOAD); }

static void *library_at(const void *address) {
  Dl_info found;
  if (!address || !dladdr(address, &found))
    return NULL;
  return if_loaded(found.dli_fname);
}

/* Profiling tools define only MPI_ names; so do the stubs that serial programs link for an MPI.
 * The handle is never closed, so that the functions found through it stay. */
static void *mpi_in(void *scope) {
  void *function = dlsym(scope, "PMPI_Comm_rank");
  if (!function)
    function = dlsym(scope, "MPI_Comm_rank");
  return library_at(function);
}

/* Closes `library`, which may be NULL. */
static void *mpi_linked_by(void *library) {
  if (!library)
    return NULL;
  void *mpi = mpi_in(library);
  dlclose(library);
  return mpi;
}

static const struct link_map *map_of(void *library) {
  struct link_map *map = NULL;
  dlinfo(library, RTLD_DI_LINKMAP, &map);
  return map;
}

static void *only_mpi(void) {
  void *only = NULL;
  const struct link_map *library = map_of(dlopen(NULL, RTLD_LAZY));
  for (; library; library = library->l_next) {
    void *mpi = mpi_linked_by(if_loaded(library->l_name));
    if (mpi && only && mpi != only)
      return NULL;
    if (mpi)
      only = mpi;
  }
  return only;
}

static bool was_loaded_before(void *first, void *second) {
  const struct link_map *later = map_of(second);
  for (const struct link_map *library = map_of(first); library; library = library->l_next)
    if (library == later)
      return true;
  return false;
}

/* The loader's own order: the global scope, as it was when the caller came; and then the libraries
 * that came with the caller, as with a Python module. A tail call hides the caller, but there is
 * rarely a choice. */
void *mpi_of(const void *caller) {
  void *global = mpi_in(RTLD_DEFAULT);
  void *own = mpi_linked_by(library_at(caller));
  if (own && (!global || was_loaded_before(own, global)))
    return own;
  if (global)
    return global;
  return only_mpi();
}

static bool is_hidden_by_another(void *mpi) {
  void *global = mpi_in(RTLD_DEFAULT);
  return global && global != mpi;
}

any_function *original(void *mpi, const char *name) {
  void *function = NULL;
  if (!is_hidden_by_another(mpi))
    function = dlsym(RTLD_NEXT, name);
  if (!function && mpi)
    function = dlsym(mpi, name);
  if (!function) {
    fprintf(stderr,
            "rondo: the drop-in cannot tell where the program's %s is; run without the drop-in\n",
            name);
    _exit(EXIT_UNDEFINED_SYMBOL);
  }
  dlerror(); /* our misses are not the program's */
  return (any_function *)function;
}

static const char *soname_of(void *mpi) {
  for (size_t i = 0; mpi && i < sizeof sonames / sizeof *sonames; i++) {
    void *library = if_loaded(sonames[i]);
    if (library)
      dlclose(library);
    if (library == mpi)
      return sonames[i];
  }
  return NULL;
}

#define STAND_ASIDE(format, ...) \
  fprintf(stderr, "rondo: " format "; MPI will run all collectives\n", __VA_ARGS__)

/* Each soname has a core that asks for it. The loader meets that with the library that it has
 * loaded already, and RTLD_NOW checks that this has all that the core needs. */
const struct core *core_for(void *mpi) {
  const char *mpi_path = "an MPI that is not a separate shared library";
  if (mpi)
    mpi_path = map_of(mpi)->l_name;
  const char *soname = soname_of(mpi);
  if (!soname) {
    STAND_ASIDE("this drop-in is for %s's %s, but the program runs on %s", RONDO_PMPI_MPI,
                sonames[0], mpi_path);
    return NULL;
  }
  if (is_hidden_by_another(mpi)) {
    STAND_ASIDE("the program has loaded another MPI beside %s", mpi_path);
    return NULL;
  }
  char path[PATH_MAX + NAME_MAX];
  snprintf(path, sizeof path, "%s/rondo-%s-for-%s", own_folder, RONDO_PMPI_MPI, soname);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    STAND_ASIDE("the drop-in cannot serve %s: %s", mpi_path, dlerror());
    return NULL;
  }
  const struct core *core = dlsym(library, "rondo_pmpi_core");
  if (!core || strcmp(core->build, RONDO_PMPI_BUILD) != 0) {
    STAND_ASIDE("%s is from another build than the drop-in beside it", path);
    return NULL;
  }
  return core;
}
