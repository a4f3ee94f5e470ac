/* A caller's parts, as one stream. */
#ifndef RONDO_LINK_CURSOR_H
#define RONDO_LINK_CURSOR_H

#include <stddef.h>
#include <sys/uio.h>

struct cursor {
  const struct iovec *part, *end;
  size_t offset, moved;
};

/* The rest of the next part, which is empty only at the end. */
static inline struct iovec cursor_next(struct cursor *c) {
  for (; c->part < c->end; c->part++, c->offset = 0)
    if (c->offset < c->part->iov_len)
      return (struct iovec){(char *)c->part->iov_base + c->offset, c->part->iov_len - c->offset};
  return (struct iovec){NULL, 0};
}

static inline size_t cursor_pass(struct cursor *c, size_t bytes) {
  c->offset += bytes;
  c->moved += bytes;
  return bytes;
}

#endif
