/* Allocation, lists and handles. */
#include "internal.h"

#include <search.h>
#include <stdio.h>

void die(const char *why) {
  fprintf(stderr, "stand-in driver: %s\n", why);
  abort();
}

static void *allocated(void *memory) {
  if (!memory)
    die("out of memory");
  return memory;
}

void *zeroed(size_t bytes) { return allocated(calloc(1, bytes)); }

static size_t list_index(const struct list *list, const void *item) {
  size_t i = 0;
  while (i < list->count && list->items[i] != item)
    i++;
  return i;
}

void list_append(struct list *list, void *item) {
  if (list->count == list->room) {
    list->room = 2 * list->room + 2;
    list->items = allocated(realloc(list->items, list->room * sizeof(void *)));
  }
  list->items[list->count++] = item;
}

void list_merge(struct list *list, const struct list *other) {
  FOR_EACH (void, item, *other)
    if (list_index(list, item) == list->count)
      list_append(list, item);
}

void list_remove(struct list *list, const void *item) {
  size_t i = list_index(list, item);
  if (i < list->count)
    memmove(&list->items[i], &list->items[i + 1], (--list->count - i) * sizeof(void *));
}

void list_clear(struct list *list) {
  free(list->items);
  *list = (struct list){0};
}

static void *handles[HANDLE_KINDS];

static int by_address(const void *a, const void *b) {
  return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *handle_open(enum handle_kind kind, size_t bytes) {
  void *handle = zeroed(bytes);
  allocated(tsearch(handle, &handles[kind], by_address));
  return handle;
}

void handle_close(enum handle_kind kind, void *handle) {
  tdelete(handle, &handles[kind], by_address);
}

bool handle_is(enum handle_kind kind, const void *handle) {
  return handle && tfind(handle, &handles[kind], by_address);
}
