/* What a rank prints as it fails. This keeps its last lines for the launcher's report, and holds
 * back errors that follow from another rank's failure, which that report folds into one line. */
#ifndef RONDO_CLI_REMOTE_LAST_WORDS_H
#define RONDO_CLI_REMOTE_LAST_WORDS_H

#include "cli/local/outcome.h"
#include "cli/queue.h"

/* It starts zeroed. */
struct last_words {
  struct byte_queue recent; /* of both streams */
  struct byte_queue errors; /* that have not been shown; the caller takes them */
  double hold_until;
  double raised_at; /* when a Python exception began; or 0 */
  bool exception_blames_peer;
  enum peer_loss peer_loss;
};

void last_words_free(struct last_words *w);

void last_words_add_output(struct last_words *w, const char *bytes, size_t length);
void last_words_add_errors(struct last_words *w, const char *bytes, size_t length);

/* By the rank's own report. */
void last_words_note_peer_loss(struct last_words *w, enum peer_loss state);

/* Whether `errors` should wait, since the rank may be about to fail for the loss of another. */
bool last_words_are_held(const struct last_words *w);

/* Fills in what they tell of an end that has just come. */
void last_words_explain(const struct last_words *w, struct rank_end *end);

/* Up to so many of the last lines, each after `margin`; or "". */
const char *last_words_quote(const struct last_words *w, size_t lines, const char *margin);

#endif
