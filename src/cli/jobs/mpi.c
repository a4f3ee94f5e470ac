/* rondo mpi: becomes an MPI program, with the drop-in for its MPI preloaded. */
#include "cli/cli.h"
#include "cli/preload.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define OPEN_MPI "libmpi.so.40"

static const struct mpi {
  const char *name;
  const char *libraries[2]; /* one of which its programs link */
  const char *variable;     /* that only its own launcher sets */
  const char *headers;
} mpis[] = {
    /* MPI 5's, which any MPI may offer */
    {"abi", {"libmpi_abi.so", "libmpi_abi.so"}, NULL, "an MPI that has mpi_abi.h"},
    {"openmpi", {OPEN_MPI, "libopen-pal"}, "OMPI_COMM_WORLD_RANK", "libopenmpi-dev"},
    {"mpich", {"libmpi.so.12", "libmpich"}, "MPI_LOCALRANKID", "libmpich-dev"},
};
static const struct mpi *const mpis_end = mpis + COUNT_OF(mpis);

static const struct mpi *named(const char *name) {
  for (const struct mpi *mpi = mpis; mpi < mpis_end; mpi++)
    if (!strcasecmp(name, mpi->name))
      return mpi;
  cli_exit(EXIT_USAGE, "--mpi is abi, openmpi or mpich, not '%s'", name);
}

static const struct mpi *linked_by(const char *program) {
  setenv("RONDO_PROGRAM", program, 1); /* so that the shell does not read it as a command */
  FILE *libraries = popen("ldd -- \"$(command -v -- \"$RONDO_PROGRAM\")\" 2>/dev/null", "r");
  unsetenv("RONDO_PROGRAM");
  const struct mpi *found = NULL;
  for (char line[PATH_MAX]; libraries && fgets(line, sizeof line, libraries);)
    for (const struct mpi *mpi = mpis; mpi < mpis_end && !found; mpi++)
      if (strstr(line, mpi->libraries[0]) || strstr(line, mpi->libraries[1]))
        found = mpi;
  if (libraries)
    pclose(libraries);
  return found;
}

/* A script loads its MPI later, so only the launcher can tell. */
static const struct mpi *detect(const char *program) {
  const struct mpi *found = program ? linked_by(program) : NULL;
  for (const struct mpi *mpi = mpis; mpi < mpis_end && !found; mpi++)
    if (mpi->variable && getenv(mpi->variable))
      found = mpi;
  if (!found)
    cli_exit(EXIT_USAGE, "cannot tell which MPI %s uses; add --mpi openmpi or --mpi mpich",
             program ? program : "the program");
  return found;
}

static void find_drop_in(const struct mpi *mpi, char path[PATH_MAX]) {
  if (!find_own_library(text_format("librondo-pmpi-%s.so", mpi->name), path))
    cli_exit(EXIT_USAGE,
             "there is no %s, since rondo was built without that MPI's headers. Install them (%s), "
             "or add their folder of .pc files to PKG_CONFIG_PATH; then repeat `pip install .` or "
             "`make install`",
             path, mpi->headers);
}

static bool find_mlx_shim(const char *library, char path[PATH_MAX]) {
  return find_own_library(text_format("rondo-mlx-for-%s", library), path);
}

static bool is_open_mpi(const char *name) {
  void *library = dlopen(name, RTLD_LAZY);
  return library && library == dlopen(OPEN_MPI, RTLD_LAZY | RTLD_NOLOAD);
}

/* MLX's own default comes only with MPI's headers. Without it, each rank would train alone. */
static const char *mlx_default(void) {
  return dlopen("libmpi.so", RTLD_LAZY) ? "libmpi.so" : OPEN_MPI;
}

/* MLX takes MPI's functions from the library that its variable names, past any that is preloaded.
 * So it is given a shim, which links the drop-in and then that library. Only the usual names have a
 * shim. A library of another name is preloaded, and then answers to its soname. */
static void redirect_mlx(const char *program) {
  const char *library = getenv("MLX_MPI_LIBNAME");
  char shim[PATH_MAX];
  if (!find_mlx_shim(library ? library : mlx_default(), shim)) {
    if (!library || strstr(library, "/rondo-mlx-for-") || linked_by(program))
      return;
    if (!is_open_mpi(library) || !find_mlx_shim(OPEN_MPI, shim)) {
      fprintf(stderr,
              "rondo: MLX_MPI_LIBNAME is '%s', which does not load as Open MPI's " OPEN_MPI
              "; MLX will run without rondo\n",
              library);
      return;
    }
    preload(library, PRELOAD_LAST);
  }
  setenv("MLX_MPI_LIBNAME", shim, 1);
}

/* A launcher would pass the drop-in on to some ranks only, and those would wait for the rest. */
static void refuse_launcher(const char *program) {
  static const char *const launchers[] = {"mpirun", "mpiexec", "orterun", "srun"};
  const char *name = strrchr(program, '/') ? strrchr(program, '/') + 1 : program;
  for (size_t i = 0; i < COUNT_OF(launchers); i++)
    if (!strcmp(text_before(name, '.'), launchers[i]))
      cli_exit(EXIT_USAGE, "put the launcher first: %s -n 9 rondo mpi -- PROGRAM", name);
}

static void describe_cabling(const char *topology, const char *bandwidth) {
  if (topology) {
    rondo_topology_free(cli_topology(topology));
    cli_export_topology(topology);
  }
  if (bandwidth) {
    cli_check(rondo_parse_rate(bandwidth, &(double){0}));
    setenv("RONDO_BANDWIDTH", bandwidth, 1);
  }
}

static int run(int argc, const char **argv) {
  const char *topology = NULL, *bandwidth = NULL, *name = NULL;
  int stats = 0, watch = 0, print = 0;
  const struct poptOption options[] = {
      CLI_TOPOLOGY(&topology),
      CLI_TEXT("bandwidth", 0, &bandwidth, "RATE",
               "a cable's rate for planning, such as 10Gbit (default: RONDO_BANDWIDTH)"),
      CLI_FLAG("stats", &stats,
               "at the end, show the program's MPI traffic, and how much of it rondo carried"),
      CLI_FLAG("watch", &watch, "show the same statistics, but pass every call to MPI"),
      CLI_TEXT("mpi", 0, &name, "NAME",
               "the program's MPI: openmpi, mpich, or abi for the standard ABI (default: detected "
               "from the program)"),
      CLI_FLAG("print", &print, "print the path of the drop-in library, and run nothing"),
      POPT_TABLEEND};
  struct words program = cli_parse(argc, argv, options, 0, argc);
  if (program.count == 0 && !print)
    cli_exit(EXIT_USAGE, "name a program to run");
  if (program.count > 0)
    refuse_launcher(program.items[0]);
  describe_cabling(topology, bandwidth);
  char path[PATH_MAX];
  const struct mpi *mpi = name ? named(name) : detect(program.count ? program.items[0] : NULL);
  find_drop_in(mpi, path);
  if (print) {
    puts(path);
    return 0;
  }
  if (watch)
    setenv("RONDO_MPI_WATCH", "1", 1);
  if (stats || watch)
    setenv("RONDO_STATS", "1", 1);
  setenv("RONDO_MPI_PROCESS", text_format("%d", getpid()), 1); /* which is to start MPI */
  preload(path, PRELOAD_LAST);
  if (mpi == named("openmpi"))
    redirect_mlx(program.items[0]);
  execvp(program.items[0], (char **)program.items);
  cli_exit(EXIT_USAGE, "cannot run %s: %m", program.items[0]);
}

const struct command mpi_command = {
    .name = "mpi",
    .summary = "Run an MPI program with rondo's collectives, under mpirun or srun",
    .description = "Runs an unchanged MPI program with rondo's drop-in library preloaded. The\n"
                   "drop-in takes over the collectives that it can speed up, and passes all other\n"
                   "calls to MPI.\n",
    .usage = "[-t TOPOLOGY] [--bandwidth RATE] [--stats | --watch] -- PROGRAM...",
    .example = "--stats -- ./my-mpi-program",
    .launcher = "mpirun -n 9 ",
    .runs_program = true,
    .run = run,
};
