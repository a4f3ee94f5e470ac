#include "job_report.h"

#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

enum { LINES_QUOTED = 12, MOST_LISTED = 8 };

static bool has_succeeded(const struct ended_rank *r) {
  return !r->end.is_lost && r->end.wait_status == 0;
}

bool job_report_folds(const struct outcome *o, const struct ended_rank *r) {
  return outcome_has_culprit(o) && r->end.peer_loss && !has_succeeded(r) &&
         r->end.index != o->culprit.index;
}

static const char *name_ranks(const struct texts *numbers) {
  if (numbers->count > MOST_LISTED)
    return text_format("%zu other ranks", numbers->count);
  return text_format("rank%s %s", numbers->count > 1 ? "s" : "", texts_join(numbers, ", "));
}

static int compare_numbers(const void *a, const void *b) {
  return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *describe_followers(const struct outcome *o, const struct ended_rank *ranks,
                                      int count) {
  struct texts numbers = {0};
  for (const struct ended_rank *r = ranks; r < ranks + count; r++)
    if (job_report_folds(o, r))
      texts_add(&numbers, text_format("%d", r->rank));
  if (numbers.count == 0)
    return "";
  qsort((void *)numbers.items, numbers.count, sizeof *numbers.items, compare_numbers);
  return text_format("rondo %s: %s then failed %s; --verbose shows those errors\n",
                     cli_command->name, name_ranks(&numbers),
                     o->culprit.peer_loss ? "likewise" : "because that rank was lost");
}

/* If even the culprit has lost another rank, or has waited in vain for one to join, that may be one
 * which left too soon. */
static const char *describe_early_exit(const struct outcome *o, const struct ended_rank *ranks,
                                       int count) {
  bool lacked_peer = o->culprit.peer_loss ||
                     queue_contains(&ranks[o->culprit.index].words.recent, "RONDO_CONNECT_TIMEOUT");
  for (const struct ended_rank *r = ranks; lacked_peer && r < ranks + count; r++)
    if (has_succeeded(r))
      return text_format("rondo %s: %s, perhaps before the others were done with it\n",
                         cli_command->name, rank_end_describe(&r->end));
  return "";
}

const char *job_report(const struct outcome *o, const struct ended_rank *ranks, int count,
                       bool folds) {
  const char *quote = last_words_quote(&ranks[o->culprit.index].words, LINES_QUOTED, "  | ");
  if (!o->policy.is_for_user || o->culprit.was_restarted || !*quote)
    quote = "";
  else
    quote = text_format(". It failed first, and its last lines were:\n%s", quote);
  return text_format("rondo %s: %s%s%s%s", cli_command->name, rank_end_describe(&o->culprit),
                     *quote ? quote : "\n", folds ? describe_followers(o, ranks, count) : "",
                     describe_early_exit(o, ranks, count));
}
