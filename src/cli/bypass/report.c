#include "report.h"

#include "bypass.h"
#include "cli/cli.h"
#include "cli/remote/text.h"

#include <math.h>
#include <string.h>

enum {
  SECONDS_TO_GATHER = 3, /* for other ranks with the same bypass, so that one line names them all */
  MOST_NAMED = 12,
};

static const struct {
  const char *cause, *cure;
} wordings[BYPASS_COUNT] = {
    [BYPASS_NO_PACKAGE] = {"Python has PyTorch but lacks rondo",
                           "Install rondo's package into that Python with pip."},
    [BYPASS_NO_AUTOLOAD] = {"TORCH_DEVICE_BACKEND_AUTOLOAD keeps PyTorch from loading rondo",
                            "Unset that variable."},
    [BYPASS_GLOO] = {"the program has made a real Gloo group",
                     "Make groups with init_process_group or new_group, and keep rondo's package "
                     "up to date; or give --replace none if Gloo is meant."},
    [BYPASS_NCCL] =
        {"the program has made a real NCCL group",
         "Name the back end \"rondo\" for those tensors, or give --replace none if NCCL "
         "is meant."},
};

struct rank {
  const char *machine;
  unsigned bypasses;
};

struct bypass_report {
  bool warns, has_stats;
  struct {
    int ranks;
    double due; /* infinite once the user has been warned */
  } kinds[BYPASS_COUNT];
  int rank_count;
  struct rank ranks[];
};

struct bypass_report *bypass_report_new(int ranks, const char *replace, const char *stats) {
  bool warns = strcmp(replace, "none") != 0;
  bool has_stats = stats && *stats && strcmp(stats, "0") != 0;
  if (ranks < 2 || (!warns && !has_stats))
    return NULL;
  struct bypass_report *r = lasting_alloc(1, sizeof *r + ranks * sizeof *r->ranks);
  *r = (struct bypass_report){warns, has_stats, .rank_count = ranks};
  return r;
}

static bool has(const struct bypass_report *r, int rank, enum bypass kind) {
  return rank >= 0 && rank < r->rank_count && (r->ranks[rank].bypasses & bypass_bit(kind));
}

void bypass_report_add(struct bypass_report *r, int rank, const char *machine, unsigned bypasses) {
  for (enum bypass kind = 0; kind < BYPASS_COUNT; kind++)
    if ((bypasses & bypass_bit(kind)) && !has(r, rank, kind) && r->kinds[kind].ranks++ == 0)
      r->kinds[kind].due = cli_now() + SECONDS_TO_GATHER;
  r->ranks[rank] = (struct rank){machine, r->ranks[rank].bypasses | bypasses};
}

/* ---- Naming the ranks ---- */

static const char *join(const struct texts *list) {
  const char *text = "";
  for (size_t i = 0; i < list->count && i < MOST_NAMED; i++)
    text = text_format("%s%s%s", text, i > 0 ? ", " : "", list->items[i]);
  return list->count > MOST_NAMED ? text_format("%s and more", text) : text;
}

static void add_once(struct texts *list, const char *text) {
  for (size_t i = 0; i < list->count; i++)
    if (!strcmp(list->items[i], text))
      return;
  texts_add(list, text);
}

/* Such as "ranks 0-3, 6 (node0, node1, node3)". */
static const char *name_ranks(const struct bypass_report *r, enum bypass kind) {
  struct texts ranges = {0}, machines = {0};
  for (int rank = 0, first = 0; rank < r->rank_count; rank++) {
    if (!has(r, rank, kind))
      continue;
    if (!has(r, rank - 1, kind))
      first = rank;
    if (!has(r, rank + 1, kind))
      texts_add(&ranges,
                first < rank ? text_format("%d-%d", first, rank) : text_format("%d", rank));
    if (r->ranks[rank].machine)
      add_once(&machines, r->ranks[rank].machine);
  }
  const char *ranks = text_format("rank%s %s", r->kinds[kind].ranks > 1 ? "s" : "", join(&ranges));
  return machines.count ? text_format("%s (%s)", ranks, join(&machines)) : ranks;
}

/* ---- Lines ---- */

/* A PyTorch that has not loaded rondo uses Gloo as a matter of course. */
static bool follows_from_another(const struct bypass_report *r, enum bypass kind) {
  return kind == BYPASS_GLOO &&
         r->kinds[BYPASS_NO_PACKAGE].ranks + r->kinds[BYPASS_NO_AUTOLOAD].ranks > 0;
}

static const char *warn(struct bypass_report *r, double now) {
  const char *lines = "";
  for (enum bypass kind = 0; r->warns && kind < BYPASS_COUNT; kind++) {
    int ranks = r->kinds[kind].ranks;
    double due = r->kinds[kind].due;
    if (ranks == 0 || isinf(due) || (ranks < r->rank_count && now < due) ||
        follows_from_another(r, kind))
      continue;
    r->kinds[kind].due = INFINITY;
    lines = text_format("%srondo %s: on %s, %s, so %s bypasses rondo. %s\n", lines,
                        cli_command->name, name_ranks(r, kind), wordings[kind].cause,
                        kind < BYPASS_GLOO ? "torch.distributed" : "that group's traffic",
                        wordings[kind].cure);
  }
  return lines;
}

const char *bypass_report_news(struct bypass_report *r) { return warn(r, cli_now()); }

const char *bypass_report_end(struct bypass_report *r) {
  const char *causes = "";
  for (enum bypass kind = 0; r->has_stats && kind < BYPASS_COUNT; kind++)
    if (r->kinds[kind].ranks > 0)
      causes = text_format("%s  On %s, %s.\n", causes, name_ranks(r, kind), wordings[kind].cause);
  const char *warnings = warn(r, INFINITY);
  if (!*causes)
    return warnings;
  return text_format("%srondo %s: the statistics lack the traffic that bypassed rondo:\n%s",
                     warnings, cli_command->name, causes);
}
