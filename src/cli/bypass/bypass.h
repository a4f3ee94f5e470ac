/* The ways in which a launched PyTorch program's traffic may go past rondo. The supervisor of the
 * ranks finds them with watch.h, and the launcher tells the user with report.h. */
#ifndef RONDO_CLI_BYPASS_BYPASS_H
#define RONDO_CLI_BYPASS_BYPASS_H

enum bypass {
  BYPASS_NO_PACKAGE,  /* the rank's Python has PyTorch, but not rondo */
  BYPASS_NO_AUTOLOAD, /* it has both, but PyTorch is told to load no back ends */
  BYPASS_GLOO,        /* the rank has made a real Gloo group */
  BYPASS_NCCL,
  BYPASS_NO_GROUP, /* presumed of every PyTorch program, until one rank shows some kind of group */
  BYPASS_COUNT
};

/* Sets of them are bits. One more bit says that the rank has loaded rondo. */
enum { USES_RONDO = 1 << BYPASS_COUNT };

static inline unsigned bypass_bit(enum bypass bypass) { return 1U << bypass; }

#endif
