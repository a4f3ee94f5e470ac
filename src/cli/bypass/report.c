#include "bypass.h"

#include <math.h>
#include <string.h>

enum {
  SECONDS_TO_GATHER = 3, /* for other ranks with the same bypass, so that one line names them all */
  SECONDS_TO_MAKE_A_GROUP = 120,
  MOST_NAMED = 12,
};

#define ALL_BYPASSES "torch.distributed cannot use rondo's back end"
#define GROUP_BYPASSES "that group's traffic bypasses rondo"

static const struct {
  const char *cause, *effect, *fix;
} messages[BYPASS_COUNT] = {
    [BYPASS_NO_PACKAGE] = {"Python has PyTorch but lacks rondo", ALL_BYPASSES,
                           "Install rondo's package into that Python with pip."},
    [BYPASS_NO_AUTOLOAD] = {"TORCH_DEVICE_BACKEND_AUTOLOAD keeps PyTorch from loading rondo",
                            ALL_BYPASSES, "Unset that variable."},
    [BYPASS_GLOO] = {"the program has made a real Gloo group", GROUP_BYPASSES,
                     "Make groups with init_process_group or new_group, and keep rondo's package "
                     "up to date; or give --replace none if Gloo is meant."},
    [BYPASS_NCCL] =
        {"the program has made a real NCCL group", GROUP_BYPASSES,
         "Give --replace gloo,nccl, or name the back end \"gloo\" for those tensors; or "
         "give --replace none if NCCL is meant."},
    [BYPASS_NO_GROUP] = {"the program has loaded PyTorch but made no process group",
                         "each rank works alone",
                         "To train one model on CPUs, give Trainer use_cpu=True, Accelerate "
                         "cpu=True, or Lightning strategy=\"ddp\" and num_nodes."},
};

struct rank {
  const char *machine;
  unsigned bypasses;
};

struct bypass_report {
  bool warns, has_stats, replaces_gloo;
  unsigned found; /* on any rank */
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
  *r = (struct bypass_report){warns, has_stats, strstr(replace, "gloo"), .rank_count = ranks};
  return r;
}

static bool has(const struct bypass_report *r, int rank, enum bypass kind) {
  return rank >= 0 && rank < r->rank_count && (r->ranks[rank].bypasses & bypass_bit(kind));
}

void bypass_report_add(struct bypass_report *r, int rank, const char *machine, unsigned bypasses) {
  for (enum bypass kind = 0; kind < BYPASS_COUNT; kind++)
    if ((bypasses & bypass_bit(kind)) && !has(r, rank, kind) && r->kinds[kind].ranks++ == 0)
      r->kinds[kind].due =
          clock_now() + (kind == BYPASS_NO_GROUP ? SECONDS_TO_MAKE_A_GROUP : SECONDS_TO_GATHER);
  r->found |= bypasses;
  r->ranks[rank] = (struct rank){machine, r->ranks[rank].bypasses | bypasses};
}

/* ---- Naming the ranks ---- */

static const char *join(const struct texts *list) {
  const char *text = "";
  for (size_t i = 0; i < list->count && i < MOST_NAMED; i++)
    text = text_format("%s%s%s", text, i > 0 ? ", " : "", list->items[i]);
  return list->count > MOST_NAMED ? text_format("%s and more", text) : text;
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
      texts_add_once(&machines, r->ranks[rank].machine);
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

static bool holds(const struct bypass_report *r, enum bypass kind) {
  if (kind == BYPASS_NO_GROUP)
    return r->found == bypass_bit(kind) && r->kinds[kind].ranks == r->rank_count;
  return r->kinds[kind].ranks > 0;
}

static bool is_due(const struct bypass_report *r, enum bypass kind, double now) {
  bool is_settled = kind != BYPASS_NO_GROUP && r->kinds[kind].ranks == r->rank_count;
  return !isinf(r->kinds[kind].due) && (is_settled || now >= r->kinds[kind].due);
}

static const char *warn(struct bypass_report *r, double now) {
  const char *lines = "";
  for (enum bypass kind = 0; r->warns && kind < BYPASS_COUNT; kind++) {
    if (kind == BYPASS_GLOO && !r->replaces_gloo)
      continue;
    if (!holds(r, kind) || !is_due(r, kind, now) || follows_from_another(r, kind))
      continue;
    r->kinds[kind].due = INFINITY;
    lines = text_format("%srondo %s: on %s, %s, so %s. %s\n", lines, cli_command->name,
                        name_ranks(r, kind), messages[kind].cause, messages[kind].effect,
                        messages[kind].fix);
  }
  return lines;
}

const char *bypass_report_news(struct bypass_report *r) { return warn(r, clock_now()); }

const char *bypass_report_end(struct bypass_report *r, bool has_succeeded) {
  if (!has_succeeded) /* it may have failed before it could make a group */
    r->kinds[BYPASS_NO_GROUP].ranks = 0;
  const char *causes = "";
  for (enum bypass kind = 0; r->has_stats && kind < BYPASS_NO_GROUP; kind++)
    if (holds(r, kind))
      causes = text_format("%s  On %s, %s.\n", causes, name_ranks(r, kind), messages[kind].cause);
  const char *warnings = warn(r, INFINITY);
  if (!*causes)
    return warnings;
  return text_format("%srondo %s: the statistics lack the traffic that bypassed rondo:\n%s",
                     warnings, cli_command->name, causes);
}
