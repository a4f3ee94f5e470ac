#include "protocol/relay/parcel.h"

#include "base/util.h"

#include <assert.h>
#include <stdlib.h>

/* Class c has room for 2^c bytes and this many more, so that a few ports fit behind a payload whose
 * length is a power of two. */
enum { SLACK = 64 };

_Static_assert(offsetof(struct parcel, body) ==
                   offsetof(struct parcel, head) + sizeof(struct parcel_head),
               "the body follows the head as on the wire");
_Static_assert(offsetof(struct parcel, body) % 16 == 0, "numbers are reduced where they lie");

struct parcel *parcel_new(struct parcel_store *store, const struct parcel_head *head) {
  size_t body = parcel_wire_bytes(head) - sizeof *head;
  size_t size_class = log2_up(MAX(body, 2 * SLACK) - SLACK);
  assert(size_class < PARCEL_CLASSES);
  struct parcel *parcel = store->spare[size_class];
  if (parcel)
    store->spare[size_class] = STAILQ_NEXT(parcel, entry);
  else
    parcel = malloc(sizeof *parcel + ((size_t)1 << size_class) + SLACK);
  if (!parcel) {
    store->failed = true;
    return NULL;
  }
  parcel->size_class = size_class;
  parcel->head = *head;
  return parcel;
}

void parcel_recycle(struct parcel_store *store, struct parcel *parcel) {
  STAILQ_NEXT(parcel, entry) = store->spare[parcel->size_class];
  store->spare[parcel->size_class] = parcel;
}

void parcel_recycle_all(struct parcel_store *store, struct parcel_queue *queue) {
  while (!STAILQ_EMPTY(queue))
    parcel_recycle(store, parcel_pop(queue));
}

void parcel_store_clear(struct parcel_store *store) {
  for (int size_class = 0; size_class < PARCEL_CLASSES; size_class++)
    while (store->spare[size_class]) {
      struct parcel *parcel = store->spare[size_class];
      store->spare[size_class] = STAILQ_NEXT(parcel, entry);
      free(parcel);
    }
}

struct parcel *parcel_pop(struct parcel_queue *queue) {
  struct parcel *parcel = STAILQ_FIRST(queue);
  if (parcel)
    STAILQ_REMOVE_HEAD(queue, entry);
  return parcel;
}
