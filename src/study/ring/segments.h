/* The nested segments of Theorem 3.2 in Abrahamson, Adler, Higham and Kirkpatrick (1988). Each
 * segment of one level holds two of the next. The whole ring is level 0. */
#ifndef RONDO_STUDY_RING_SEGMENTS_H
#define RONDO_STUDY_RING_SEGMENTS_H

#include <stddef.h>

static inline size_t segment_length(size_t nodes, int level) {
  return level == 0 ? nodes : nodes / (((size_t)3 << level) - 2);
}

/* The last level. A segment may have one node more than its length, and the paper overlooks that
 * two of them may then not fit in one of the level before. The nesting stops short of that. */
static inline int segment_levels(size_t nodes) {
  int level = 0;
  while (segment_length(nodes, level) > 2 && segment_length(nodes, level + 1) > 0 &&
         2 * (segment_length(nodes, level + 1) + 1) <= segment_length(nodes, level))
    level++;
  return level;
}

#endif
