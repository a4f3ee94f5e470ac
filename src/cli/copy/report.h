/* What each copier tells `rondo cp` on its standard output, and what follows from it when some have
 * died. A copier sends each record before it does what the record announces. */
#ifndef RONDO_CLI_COPY_REPORT_H
#define RONDO_CLI_COPY_REPORT_H

#include "cli/queue.h"
#include "cli/text.h"
#include "destination.h"

/* A record is one of these letters, a text and a zero byte. */
enum record_kind {
  RECORD_STAGING = 's', /* the path of a staging folder */
  RECORD_READY = 'r',   /* it has staged all; no machine installs before every one has said so */
  RECORD_AGREED = 'a',  /* it knows that every machine has installed the copy */
  RECORD_KEEPING = 'k', /* it knows that every machine knows that */
  RECORD_UNDOING = 'u', /* with the cause */
  RECORD_DONE = 'd',    /* it has kept or undone the copy, and its staging folders are gone */
  RECORD_SUMMARY = 'm', /* from the root: what to print if the copy is kept */
  RECORD_EXTRAS = 'n',  /* how many extras the machine has */
  RECORD_EXTRA = 'x',   /* the path of one */
};

void report_send(enum record_kind kind, const char *text);

/* All that one machine has said. It starts zeroed. */
struct copy_report {
  struct texts staging;
  struct extras extras;
  bool is_ready, has_agreed, is_keeping, is_done;
  const char *cause, *summary; /* or NULL */
};

void report_read(struct copy_report *r, const struct byte_queue *output);

/* What the machines that are not done must do, so that all end alike. */
enum decision report_decide(const struct copy_report *all, int count);

enum holding { HOLDS_OLD, HOLDS_NEW, HOLDS_UNKNOWN };

/* What a machine holds once that decision has been carried out wherever it could be. */
enum holding report_holding(const struct copy_report *all, int count, int machine,
                            enum decision decision);

#endif
