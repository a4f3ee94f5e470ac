#include "last_words.h"

#include "cli/cli.h"

#include <string.h>

enum {
  MOST_RECENT = 4 << 10,
  MOST_HELD = 64 << 10,
  SECONDS_TO_EXIT = 8, /* for a program that has failed */
};

#define SECONDS_TO_PRINT_EXCEPTION 0.5

void last_words_free(struct last_words *w) {
  queue_free(&w->recent);
  queue_free(&w->errors);
  *w = (struct last_words){0};
}

void last_words_add_output(struct last_words *w, const char *bytes, size_t length) {
  size_t kept = MIN(length, MOST_RECENT);
  queue_add(&w->recent, bytes + length - kept, kept);
  for (char *byte = w->recent.memory + w->recent.end; kept-- > 0;) /* they are quoted as a string */
    if (!*--byte)
      *byte = ' ';
  queue_keep_last(&w->recent, MOST_RECENT);
}

static bool has_just_raised(const struct last_words *w) {
  return w->raised_at && clock_now() < w->raised_at + SECONDS_TO_EXIT;
}

/* Gloo, NCCL and PyTorch's store report nothing to the launcher, so their words must do. */
static bool blames_peer(const struct byte_queue *errors) {
  static const char *const signs[] = {"Connection closed by peer", "gloo/transport/tcp/pair.cc",
                                      "ncclRemoteError", "DistNetworkError"};
  for (size_t i = 0; i < COUNT_OF(signs); i++)
    if (queue_contains(errors, signs[i]))
      return true;
  return false;
}

void last_words_add_errors(struct last_words *w, const char *bytes, size_t length) {
  last_words_add_output(w, bytes, length);
  queue_add(&w->errors, bytes, length);
  if (!has_just_raised(w) && queue_contains(&w->errors, "Traceback (most recent call last)")) {
    w->raised_at = clock_now();
    w->exception_blames_peer = false;
    w->hold_until = MAX(w->hold_until, w->raised_at + SECONDS_TO_PRINT_EXCEPTION);
  }
  if (has_just_raised(w) && blames_peer(&w->errors)) {
    w->exception_blames_peer = true;
    w->hold_until = w->raised_at + SECONDS_TO_EXIT;
  }
}

void last_words_note_peer_loss(struct last_words *w, enum peer_loss state) {
  w->peer_loss = state;
  w->hold_until = state ? clock_now() + SECONDS_TO_EXIT : 0;
}

bool last_words_are_held(const struct last_words *w) {
  return clock_now() < w->hold_until && queue_length(&w->errors) < MOST_HELD;
}

void last_words_explain(const struct last_words *w, struct rank_end *end) {
  end->has_raised = has_just_raised(w);
  end->peer_loss = w->peer_loss;
  if (!end->peer_loss && end->has_raised && w->exception_blames_peer)
    end->peer_loss = PEER_LOSS_UNHANDLED;
  end->at = end->has_raised ? w->raised_at : clock_now();
}

const char *last_words_quote(const struct last_words *w, size_t lines, const char *margin) {
  struct texts all =
      text_split(text_format("%.*s", (int)queue_length(&w->recent), queue_front(&w->recent)), "\n");
  const char *text = "";
  for (size_t i = all.count - MIN(all.count, lines); i < all.count; i++) {
    struct texts drawings = text_split(all.items[i], "\r"); /* of a progress bar */
    if (drawings.count > 0)
      text = text_format("%s%s%s\n", text, margin, drawings.items[drawings.count - 1]);
  }
  return text;
}
