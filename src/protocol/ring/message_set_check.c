/* The properties of a message set, by going through every case (Bodlaender 1985, sections 2 and
 * 5). A set is exhaustive if it holds the prefixes of its messages, and on every ring some message
 * goes far enough to have seen all the ids. */
#include "base/sized.h"
#include "base/util.h"
#include "protocol/ring/arrangement.h"
#include "protocol/ring/message_set.h"

#include <inttypes.h>

struct id_list {
  char text[2 * SET_MOST_IDS];
};

static struct id_list spell(const uint64_t *ids, size_t length) {
  struct id_list list = {""};
  for (size_t i = 0; i < length; i++) {
    list.text[2 * i] = (char)('0' + ids[i]);
    list.text[2 * i + 1] = i + 1 < length ? ',' : '\0';
  }
  return list;
}

static bool has(const rondo_message_set *set, const uint64_t *ids, size_t length) {
  return set_find(set, ids, length, 0, length) >= 0;
}

uint64_t set_count(const rondo_message_set *set, const uint64_t *ring, size_t nodes) {
  uint64_t count = 0;
  for (size_t first = 0; first < nodes; first++)
    for (size_t length = 1; length <= nodes - set->known_size; length++)
      count += set_find(set, ring, nodes, first, length) >= 0;
  return count;
}

rondo_status rondo_message_set_count(const rondo_message_set *set, const uint64_t *ids,
                                     size_t nodes, uint64_t *messages) {
  NEED(set, ids, messages);
  if (nodes < set->protocol.least_nodes || nodes > set->nodes)
    return FAIL(RONDO_INVALID, "the set is for rings of %s %zu nodes, not %zu",
                set->known_size ? "exactly" : "up to", set->nodes, nodes);
  for (size_t i = 0; i < nodes; i++) {
    if (set->ids && (ids[i] < 1 || ids[i] > set->ids))
      return FAIL(RONDO_INVALID, "the set covers the ids 1 to %zu, not %" PRIu64, set->ids, ids[i]);
    for (size_t j = 0; j < i; j++)
      if (ids[j] == ids[i])
        return FAIL(RONDO_INVALID, "duplicate id %" PRIu64 ": ids must be distinct", ids[i]);
  }
  *messages = set_count(set, ids, nodes);
  return RONDO_OK;
}

bool set_is_comparison_based(const rondo_message_set *set, char *why, size_t size) {
  for (size_t length = 1; set->ids && length <= set_longest(set); length++) {
    uint64_t ids[SET_MOST_IDS] = {0}, pattern[SET_MOST_IDS];
    first_arrangement(ids, set->ids);
    do {
      order_pattern(ids, length, pattern);
      bool present = has(set, ids, length);
      if (present != has(set, pattern, length)) {
        snprintf(why, size, "it has %s but not %s", spell(present ? ids : pattern, length).text,
                 spell(present ? pattern : ids, length).text);
        return false;
      }
    } while (next_arrangement(ids, set->ids, length));
  }
  return true;
}

static void check_prefixes(const rondo_message_set *set, rondo_message_set_report *report) {
  uint64_t ids[RONDO_LONGEST_SET_MESSAGE];
  for (size_t i = 0, length; report->exhaustive && (length = rondo_message_set_at(set, i, ids));
       i++)
    if (length > 1 && !has(set, ids, length - 1)) {
      uint64_t pattern[RONDO_LONGEST_SET_MESSAGE];
      order_pattern(ids, length - 1, pattern);
      report->exhaustive = false;
      snprintf(report->why_not_exhaustive, sizeof report->why_not_exhaustive,
               "it has %s but not its prefix %s", spell(ids, length).text,
               spell(set->ids ? ids : pattern, length - 1).text);
    }
}

static bool some_node_hears_all(const rondo_message_set *set, const uint64_t *ring, size_t nodes) {
  for (size_t first = 0; first < nodes; first++)
    if (set_find(set, ring, nodes, first, nodes - set->known_size) >= 0)
      return true;
  return false;
}

static void check_rings(const rondo_message_set *set, size_t nodes,
                        rondo_message_set_report *report) {
  uint64_t ring[SET_MOST_IDS] = {0}, rings = 0, total = 0, worst = 0;
  size_t ids = set->ids ? set->ids : nodes;
  first_arrangement(ring, ids);
  do {
    if (!starts_at_least_id(ring, nodes))
      continue;
    uint64_t count = set_count(set, ring, nodes);
    rings++;
    total += count;
    worst = MAX(worst, count);
    if (report->exhaustive && !some_node_hears_all(set, ring, nodes)) {
      report->exhaustive = false;
      snprintf(report->why_not_exhaustive, sizeof report->why_not_exhaustive,
               "on the ring %s, no node hears every id", spell(ring, nodes).text);
    }
  } while (next_arrangement(ring, ids, nodes));
  report->worst_messages = worst;
  report->mean_messages = (double)total / (double)rings;
}

rondo_status rondo_message_set_check(const rondo_message_set *set,
                                     rondo_message_set_report *report) {
  NEED(set);
  rondo_message_set_report ours = {.messages = set->keys.count,
                                   .nodes = set->nodes,
                                   .ids = set->ids,
                                   .known_size = set->known_size,
                                   .exhaustive = true};
  ours.comparison_based = set_is_comparison_based(set, ours.why_not_comparison_based,
                                                  sizeof ours.why_not_comparison_based);
  check_prefixes(set, &ours);
  for (size_t nodes = set->protocol.least_nodes; nodes <= set->nodes; nodes++)
    check_rings(set, nodes, &ours);
  return sized_write(report, &ours, sizeof ours, "rondo_message_set_report");
}
