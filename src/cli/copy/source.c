#include "source.h"

#include "cli/remote/channel.h"
#include "cli/remote/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static problem cannot_read(const char *path, int error) {
  return text_format("cannot read %s: %s", path, strerror(error));
}

problem source_open(struct source_tree *s, const char *path, bool follows_links) {
  int how = FTS_NOCHDIR | FTS_COMFOLLOW | (follows_links ? FTS_LOGICAL : FTS_PHYSICAL);
  *s = (struct source_tree){.top_length = strlen(path), .fd = -1};
  s->top_length -= s->top_length > 0 && path[s->top_length - 1] == '/';
  s->walk = fts_open((char *[]){(char *)path, NULL}, how, NULL);
  return s->walk ? NULL : cannot_read(path, errno);
}

void source_close(struct source_tree *s) {
  close_once(&s->fd);
  if (s->walk)
    fts_close(s->walk);
}

static const FTSENT *walk_on(FTS *walk) {
  for (FTSENT *at; (at = fts_read(walk));) {
    if (at->fts_level > 0 && text_starts_with(at->fts_name, STAGING_PREFIX))
      fts_set(walk, at, FTS_SKIP);
    else if (at->fts_info != FTS_DP)
      return at;
  }
  return NULL;
}

static problem open_entry(struct source_tree *s, uint64_t *bytes) {
  const char *path = s->at->fts_path;
  switch (s->at->fts_info) {
  case FTS_D: return NULL;
  case FTS_F:
    *bytes = s->at->fts_statp->st_size;
    s->fd = open(path, O_RDONLY | O_CLOEXEC);
    return s->fd < 0 ? cannot_read(path, errno) : NULL;
  case FTS_SL: {
    ssize_t length = readlink(path, s->link, sizeof s->link);
    *bytes = length;
    return length < 0 ? cannot_read(path, errno) : NULL;
  }
  case FTS_SLNONE: return text_format("the link %s leads nowhere", path);
  case FTS_DC: return text_format("the link %s leads to a folder that it is in", path);
  case FTS_DEFAULT: return text_format("%s is not a file, a folder or a link", path);
  default: return cannot_read(path, s->at->fts_errno);
  }
}

problem source_next(struct source_tree *s, struct entry *entry) {
  close_once(&s->fd);
  s->done = 0;
  s->at = walk_on(s->walk);
  if (!s->at)
    return NULL;
  uint64_t bytes = 0;
  problem why = open_entry(s, &bytes);
  if (why)
    return why;
  const char *path = s->at->fts_level == 0 ? "" : s->at->fts_path + s->top_length;
  const struct stat *about = s->at->fts_statp;
  entry->head = (struct entry_head){bytes, about->st_mtim.tv_sec, about->st_mtim.tv_nsec,
                                    about->st_mode, strlen(path)};
  if (snprintf(entry->path, sizeof entry->path, "%s", path) >= (int)sizeof entry->path)
    return cannot_read(s->at->fts_path, ENAMETOOLONG);
  return NULL;
}

static bool has_changed(const struct source_tree *s) {
  const struct stat *before = s->at->fts_statp;
  struct stat now;
  return fstat(s->fd, &now) || now.st_size != before->st_size ||
         now.st_mtim.tv_sec != before->st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != before->st_mtim.tv_nsec;
}

problem source_read(struct source_tree *s, char *bytes, size_t length) {
  size_t got = 0;
  if (s->at->fts_info == FTS_SL) {
    memcpy(bytes, s->link + s->done, length);
    s->done += length;
    return NULL;
  }
  for (ssize_t part = 1; got < length && part > 0; got += part) {
    part = read(s->fd, bytes + got, length - got);
    if (part < 0)
      return cannot_read(s->at->fts_path, errno);
  }
  if (got < length || has_changed(s))
    return text_format("%s changed while it was being copied", s->at->fts_path);
  return NULL;
}

problem source_measure(const char *path, bool follows_links, struct totals *totals) {
  struct source_tree s;
  struct entry entry = {0};
  *totals = (struct totals){0};
  problem why = source_open(&s, path, follows_links);
  while (!why && !(why = source_next(&s, &entry)) && s.at) {
    totals->entries++;
    totals->wire_bytes += sizeof entry.head + entry.head.path_length + entry.head.bytes;
    if (S_ISREG(entry.head.mode)) {
      totals->files++;
      totals->file_bytes += entry.head.bytes;
    }
  }
  source_close(&s);
  return why;
}
