#include "report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void report_send(enum record_kind kind, const char *text) {
  printf("%c%s%c", kind, text, '\0');
  fflush(stdout);
}

void report_read(struct copy_report *r, const struct byte_queue *output) {
  const char *record = queue_front(output), *end = record + queue_length(output);
  for (; memchr(record, '\0', end - record); record += strlen(record) + 1) {
    const char *text = text_format("%s", record + (*record != '\0'));
    switch (*record) {
    case RECORD_REFUSED: r->is_refused = true; break;
    case RECORD_LINKS: r->links = text; break;
    case RECORD_PLACE: r->place = text; break;
    case RECORD_LEFTOVER: texts_add_once(&r->leftovers, text); break;
    case RECORD_STAGING: texts_add(&r->staging, text); break;
    case RECORD_READY: r->is_ready = true; break;
    case RECORD_AGREED: r->has_agreed = true; break;
    case RECORD_KEEPING: r->is_keeping = true; break;
    case RECORD_UNDOING: r->cause = text; break;
    case RECORD_DONE: r->is_done = true; break;
    case RECORD_SUMMARY: r->summary = text; break;
    case RECORD_EXTRAS: r->extras.count = strtoull(text, NULL, 10); break;
    case RECORD_EXTRA: texts_add(&r->extras.paths, text); break;
    case RECORD_SPARED: texts_add(&r->spared, text); break;
    default: break;
    }
  }
}

/* A copier that keeps has seen all agree, and one that has agreed never undoes by itself. So at
 * most one of the two has begun. */
enum decision report_decide(const struct copy_report *all, int count) {
  bool any_agreed = false;
  for (int i = 0; i < count; i++) {
    if (all[i].cause)
      return UNDO_COPY;
    any_agreed |= all[i].has_agreed;
  }
  return any_agreed ? KEEP_COPY : UNDO_COPY;
}

enum holding report_holding(const struct copy_report *all, int count, int machine,
                            enum decision decision) {
  bool is_certain = all[machine].is_done || (decision == KEEP_COPY && all[machine].has_agreed);
  for (int i = 0; i < count; i++)
    is_certain |= decision == KEEP_COPY ? all[i].is_keeping : all[i].is_done && !all[i].is_ready;
  if (!is_certain)
    return HOLDS_UNKNOWN;
  return decision == KEEP_COPY ? HOLDS_NEW : HOLDS_OLD;
}
