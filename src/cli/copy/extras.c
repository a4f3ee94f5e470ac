#include "extras.h"

#include <stdlib.h>

enum { MOST_PATHS = 100 };

static problem find_in_folder(const struct copy_destination *d, size_t index,
                              struct extras *found) {
  char folder[PATH_MAX], path[PATH_MAX];
  struct dirent **children;
  int count = destination_locate(d, index, folder) ? scan_folder(folder, &children) : -1;
  if (count < 0)
    return cannot("look for entries that the source lacks in", folder);
  const char *below = entry_path(d->manifest, manifest_entry(d->manifest, index));
  for (int i = 0; i < count; i++) {
    const char *name = children[i]->d_name;
    bool is_copied = path_format(path, "%s/%s", below, name) && manifest_find(d->manifest, path);
    if (!is_copied && found->count++ < MOST_PATHS)
      texts_add(&found->paths, text_format("%s%s/%s", d->top, below, name));
    free(children[i]);
  }
  free(children);
  return NULL;
}

problem extras_find(const struct copy_destination *d, struct extras *found) {
  problem first = NULL;
  for (size_t i = 0; i < manifest_count(d->manifest); i++) {
    const struct copy_placement *at = &d->placements[i];
    problem why = S_ISDIR(at->old.mode) && !at->is_source ? find_in_folder(d, i, found) : NULL;
    first = first ? first : why;
  }
  return first;
}
