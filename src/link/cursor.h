/* A caller's parts, as one stream. */
#ifndef RONDO_LINK_CURSOR_H
#define RONDO_LINK_CURSOR_H

#include "base/util.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>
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
  assert(c->part < c->end && bytes <= c->part->iov_len - c->offset);
  c->offset += bytes;
  c->moved += bytes;
  return bytes;
}

/* Passes bytes that may lie in several parts. */
static inline void cursor_skip(struct cursor *c, size_t bytes) {
  while (bytes > 0) {
    size_t rest = cursor_next(c).iov_len;
    assert(rest > 0);
    bytes -= cursor_pass(c, MIN(rest, bytes));
  }
}

/* These copy at most `most` bytes out of the parts, or into them, and return how many. */
static inline size_t cursor_gather(struct cursor *c, void *to, size_t most) {
  size_t done = 0;
  for (struct iovec part; done < most && (part = cursor_next(c)).iov_len > 0;) {
    size_t bytes = MIN(part.iov_len, most - done);
    memcpy((char *)to + done, part.iov_base, bytes);
    done += cursor_pass(c, bytes);
  }
  return done;
}

static inline size_t cursor_scatter(struct cursor *c, const void *from, size_t most) {
  size_t done = 0;
  for (struct iovec part; done < most && (part = cursor_next(c)).iov_len > 0;) {
    size_t bytes = MIN(part.iov_len, most - done);
    memcpy(part.iov_base, (const char *)from + done, bytes);
    done += cursor_pass(c, bytes);
  }
  return done;
}

#endif
