/* What opens a call's bytes on every link that it uses, so that neighbours can compare calls. */
#ifndef RONDO_ENGINE_SIGNATURE_H
#define RONDO_ENGINE_SIGNATURE_H

#include "base/error.h"

#include <stdint.h>

enum { SIGNATURE_VERSION = 2 };

/* A call is a rondo_collective, plus CALL_UNEVEN if it has a count for each rank; or else one of
 * those that rondo makes for a purpose of its own. */
enum {
  CALL_UNEVEN = 16,
  CALL_INIT = 32,
  CALL_FINALIZE,
  CALL_CALIBRATE,
  CALL_ELECT,
  CALL_SPLIT,
  CALL_TRACE,
  CALL_GROW,
  CALL_END
};

struct signature {
  uint8_t version, call, type, op;
  uint16_t root, generation; /* the generation and the sequence number wrap round */
  uint32_t sequence;
  uint32_t detail; /* a hash of uneven counts, or an operation's record size */
  uint64_t count;
  uint64_t plan; /* its fingerprint: each rank plans alone */
};
_Static_assert(sizeof(struct signature) == 32, "with 24 bytes of data, it fills a cache line");

/* Returns RONDO_MISMATCH, and says how the two differ. */
rondo_status signature_mismatch(const struct signature *ours, int rank,
                                const struct signature *theirs, int peer);

#endif
