/* Which launcher started this process. */
#ifndef RONDO_JOIN_SETTINGS_LAUNCHER_H
#define RONDO_JOIN_SETTINGS_LAUNCHER_H

#include "base/error.h"

/* The names of a launcher's variables. It may lack any but the first. */
struct launcher {
  const char *rank;
  const char *size;       /* without it, rondo cannot read the launcher */
  const char *size_here;  /* the ranks on this machine */
  const char *sign;       /* must be set too, since the other names are not this launcher's alone */
  const char *start;      /* differs from one start to the next, even with the same rank and size */
  const char *job[3];     /* the same on all ranks; together, they tell this job from others */
  const char *daemons[2]; /* the programs that start its ranks on other machines */
  const char *name;
};

enum launcher_kind {
  LAUNCHER_HAND,
  LAUNCHER_RONDO_RUN,
  LAUNCHER_TORCHRUN,
  LAUNCHER_OPEN_MPI,
  LAUNCHER_HYDRA,
  LAUNCHER_WORLD_SIZE, /* torchrun's variables, from a script or another tool */
  LAUNCHER_HYDRA_PORT,
  LAUNCHER_SLURM_STEP,
  LAUNCHER_SLURM,
  LAUNCHER_PMIX,
  /* Others follow, which need no special care. */
  NO_LAUNCHER = -1
};

extern const struct launcher launchers[];

struct found_launcher {
  enum launcher_kind kind;
  int starter;              /* the process that set its variables, or 0 if that cannot be seen */
  enum launcher_kind outer; /* the innermost of the other launchers, if `kind` is LAUNCHER_HAND */
};

/* Finds the innermost launcher. Fails if it cannot be told from another. */
rondo_status launcher_find(struct found_launcher *found);

#endif
