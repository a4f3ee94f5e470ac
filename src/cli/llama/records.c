#include "records.h"

#include "cli/cli.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct sent_record {
  struct sent_record *next;
  rondo_request *request;
  struct tunnel_record record;
  char payload[];
};

bool records_check(struct record_exchange *e, rondo_status status) {
  if (status != RONDO_OK && !e->failure)
    e->failure = text_format("%s", rondo_last_error());
  return !e->failure;
}

void records_send(struct record_exchange *e, int to, struct tunnel_record record,
                  const void *payload, size_t length) {
  assert(length <= MOST_PAYLOAD);
  struct sent_record *sent = cli_alloc(1, sizeof *sent + length);
  sent->record = record;
  if (length > 0)
    memcpy(sent->payload, payload, length);
  QUEUE_PUSH(&e->sent, sent);
  records_check(e,
                rondo_isend(e->comm, &sent->record, sizeof record + length, to, 0, &sent->request));
}

/* Not rondo_test, which would fail the job once the others have left. */
static bool has_ended(struct record_exchange *e, rondo_request **request) {
  int is_done = false;
  return records_check(e, rondo_poll(request, &is_done)) && is_done;
}

const struct arrived_record *records_take(struct record_exchange *e) {
  struct arrived_record *a = &e->arrived;
  while (e->sent.first && has_ended(e, &e->sent.first->request))
    free(QUEUE_POP(&e->sent));
  if (!e->receive)
    records_check(e, rondo_ireceive(e->comm, &a->record, sizeof a->record + MOST_PAYLOAD,
                                    RONDO_ANY_RANK, 0, &e->arrival, &e->receive));
  if (!has_ended(e, &e->receive))
    return NULL;
  a->source = e->arrival.source;
  a->length = e->arrival.length - sizeof a->record;
  return a;
}
