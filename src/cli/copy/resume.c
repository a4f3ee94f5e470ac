#include "resume.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What is now a folder may have been staged as a link, which leads to files that are not ours. */
static bool is_left_file(const char *path, struct stat *about) {
  char real[PATH_MAX];
  return lstat(path, about) == 0 && S_ISREG(about->st_mode) && realpath(path, real) &&
         !strcmp(path, real);
}

/* It is a part that was never taken up, or was staged by itself or with any folder above it. */
static bool find_left_file(const struct manifest *m, size_t index, const char *leftover,
                           char path[PATH_MAX], struct stat *about) {
  if (staged_part_path(path, leftover, m, index) && is_left_file(path, about))
    return true;
  for (size_t move = index;; move = manifest_entry(m, move)->parent) {
    if (staged_entry_path(path, leftover, m, index, move) && is_left_file(path, about))
      return true;
    if (move == 0)
      return false;
  }
}

/* A part is cut to whole blocks, so that each block of a basis comes from one file. */
static void collect_file(struct copy_destination *d, size_t index, const char *leftover) {
  char left[PATH_MAX], part[PATH_MAX];
  struct stat about;
  if (!find_left_file(d->manifest, index, leftover, left, &about))
    return;
  uint64_t whole = manifest_entry(d->manifest, index)->bytes, had = about.st_size;
  uint64_t bytes = had >= whole ? whole : had - had % BLOCK_BYTES;
  if (bytes > d->placements[index].resumed_bytes && destination_locate_part(d, index, part) &&
      file_set_mode(left, S_IRUSR | S_IWUSR) && truncate(left, (off_t)bytes) == 0 &&
      rename(left, part) == 0)
    d->placements[index].resumed_bytes = bytes;
}

void resume_collect(struct copy_destination *d) {
  for (size_t l = 0; l < d->leftovers.count; l++)
    for (size_t i = 0; i < manifest_count(d->manifest); i++)
      if (manifest_entry(d->manifest, i)->bytes > 0 && destination_volume(d, i) &&
          !d->placements[i].is_spared)
        collect_file(d, i, d->leftovers.items[l]);
}

void resume_discard_rest(const struct copy_destination *d) {
  for (size_t l = 0; l < d->leftovers.count; l++)
    staging_remove_leftover(d->leftovers.items[l]);
}
