#include "base/pool.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

struct pool_block {
  struct pool_block *previous, *next;
  max_align_t payload[];
};

static bool fits(size_t count, size_t item_size) {
  return count <= (PTRDIFF_MAX - sizeof(struct pool_block)) / item_size;
}

/* Points the neighbours of a new or moved block at it. */
static void *link_block(struct pool *pool, struct pool_block *block) {
  if (block->previous)
    block->previous->next = block;
  else
    pool->blocks = block;
  if (block->next)
    block->next->previous = block;
  return block->payload;
}

/* The tables of a large plan are read all over, and otherwise spend much of their time in page
 * faults and translation misses. */
static void prefer_huge_pages(void *start, size_t bytes) {
  const size_t huge_page = 2 << 20, skipped = -(uintptr_t)start % huge_page;
  if (bytes >= 2 * huge_page)
    madvise((char *)start + skipped, (bytes - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
}

void *pool_alloc(struct pool *pool, size_t count, size_t item_size) {
  struct pool_block *block =
      fits(count, item_size) ? calloc(1, sizeof *block + count * item_size) : NULL;
  if (!block) {
    pool->failed = true;
    return NULL;
  }
  prefer_huge_pages(block, count * item_size);
  block->next = pool->blocks;
  return link_block(pool, block);
}

void *pool_grow(struct pool *pool, void *items, size_t *capacity, size_t item_size) {
  size_t larger = *capacity + *capacity / 2 + 16;
  if (!items) {
    items = pool_alloc(pool, larger, item_size);
    *capacity = items ? larger : 0;
    return items;
  }
  void *old = (char *)items - offsetof(struct pool_block, payload);
  struct pool_block *block =
      fits(larger, item_size) ? realloc(old, sizeof *block + larger * item_size) : NULL;
  if (!block) {
    pool->failed = true;
    return items;
  }
  *capacity = larger;
  return link_block(pool, block);
}

char *pool_printf(struct pool *pool, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it errs on a file that is built twice */
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);

  char *text = POOL_NEW(pool, char, size);
  if (text) {
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
  }
  return text;
}

void pool_free(struct pool *pool) {
  /* The pool itself may live in one of its blocks. */
  struct pool_block *block = pool->blocks;
  *pool = (struct pool){0};
  while (block) {
    struct pool_block *next = block->next;
    free(block);
    block = next;
  }
}
