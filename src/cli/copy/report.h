/* What each copier tells `rondo cp` on its standard output, and what follows from it when some have
 * died. A copier sends each record before it does what the record announces. */
#ifndef RONDO_CLI_COPY_REPORT_H
#define RONDO_CLI_COPY_REPORT_H

#include "cli/queue.h"
#include "cli/text.h"
#include "extras.h"

/* The variables that give a copier its role. One that has neither only passes bytes on. */
#define COPIER_SENDS "RONDO_COPIER_SENDS"
#define COPIER_RECEIVES "RONDO_COPIER_RECEIVES"

/* A record is one of these letters, a text and a zero byte. */
enum record_kind {
  RECORD_REFUSED = 'f',  /* from the root: the source cannot be copied */
  RECORD_LINKS = 'l',    /* from the root: the notice of the source's links */
  RECORD_PLACE = 'p',    /* the path of the copy on this machine */
  RECORD_STAGING = 's',  /* the path of a staging folder */
  RECORD_READY = 'r',    /* it has staged all; no machine installs before every one has said so */
  RECORD_AGREED = 'a',   /* it knows that every machine has installed the copy */
  RECORD_KEEPING = 'k',  /* it knows that every machine knows that */
  RECORD_UNDOING = 'u',  /* with the cause */
  RECORD_LEFTOVER = 'o', /* the path of a staging folder that stays for a later copy */
  RECORD_DONE = 'd',    /* it has kept or undone the copy, and its other staging folders are gone */
  RECORD_SUMMARY = 'm', /* from the root: the figures of the copy, in JSON */
  RECORD_EXTRAS = 'n',  /* how many extras the machine has */
  RECORD_EXTRA = 'x',   /* the path of one */
  RECORD_SPARED = 'j',  /* the path in the copy of a job's file that differs, and stays */
};

void report_send(enum record_kind kind, const char *text);

/* All that one machine has said. It starts zeroed. */
struct copy_report {
  struct texts staging, leftovers, spared;
  struct extras extras;
  bool is_refused, is_ready, has_agreed, is_keeping, is_done;
  const char *links, *place, *cause, *summary; /* or NULL */
};

void report_read(struct copy_report *r, const struct byte_queue *output);

/* What the machines that are not done must do, so that all end alike. */
enum decision report_decide(const struct copy_report *all, int count);

enum holding { HOLDS_OLD, HOLDS_NEW, HOLDS_UNKNOWN };

/* What a machine holds once that decision has been carried out wherever it could be. */
enum holding report_holding(const struct copy_report *all, int count, int machine,
                            enum decision decision);

#endif
