#include "engine/signature.h"

#include "base/text_file.h"
#include "schedule/call.h"

#include <rondo.h>

#include <inttypes.h>
#include <string.h>

struct signature_text {
  char text[128];
};

static const char *const purposes[CALL_END] = {[CALL_INIT] = "rondo_init",
                                               [CALL_FINALIZE] = "rondo_finalize",
                                               [CALL_CALIBRATE] = "rondo_calibrate",
                                               [CALL_ELECT] = "an election",
                                               [CALL_SPLIT] = "rondo_split",
                                               [CALL_TRACE] = "a trace's start or stop",
                                               [CALL_GROW] = "rondo_grow"};

static bool is_uneven(const struct signature *s) {
  return s->call >= CALL_UNEVEN && s->call < CALL_INIT;
}

static struct signature_text describe(const struct signature *s) {
  struct signature_text phrase = {""};
  if (s->call < CALL_END && purposes[s->call]) {
    APPEND(phrase.text, "%s", purposes[s->call]);
    return phrase;
  }
  rondo_collective collective = is_uneven(s) ? s->call - CALL_UNEVEN : s->call;
  if (!rondo_collective_name(collective) || !rondo_type_name(s->type))
    return (struct signature_text){"something other than a collective"};

  APPEND(phrase.text, "%s%s", rondo_collective_name(collective), is_uneven(s) ? "v" : "");
  if (collective == RONDO_BARRIER)
    return phrase;
  APPEND(phrase.text, " of %" PRIu64 " %s", s->count, rondo_type_name(s->type));
  if (collective_reduces(collective) && rondo_op_name(s->op))
    APPEND(phrase.text, " with %s", rondo_op_name(s->op));
  else if (collective_reduces(collective))
    APPEND(phrase.text, " with operation %d", s->op);
  if (collective_has_root(collective))
    APPEND(phrase.text, " at root %d", s->root);
  return phrase;
}

static const char *first_difference(const struct signature *a, const struct signature *b) {
  if (a->version != b->version || a->generation != b->generation || a->sequence != b->sequence)
    return "the calls before this one";
  if (a->call != b->call)
    return "the collective";
  if (a->count != b->count)
    return "the count";
  if (a->type != b->type)
    return "the type";
  if (a->root != b->root)
    return "the root";
  if (a->op != b->op)
    return "the operation";
  if (a->detail != b->detail)
    return is_uneven(a) ? "the counts" : "the operation";
  return "the plan that each made for one call";
}

rondo_status signature_mismatch(const struct signature *ours, int rank,
                                const struct signature *theirs, int peer) {
  return FAIL(RONDO_MISMATCH, "ranks differ in %s: rank %d called %s, but rank %d called %s",
              first_difference(ours, theirs), rank, describe(ours).text, peer,
              describe(theirs).text);
}
