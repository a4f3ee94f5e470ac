#include "cache_folder.h"

#include "cli/cli.h"
#include "cli/home.h"
#include "cli/storage/files.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

const char *cache_folder(const char *name) {
  const char *chosen = getenv("XDG_CACHE_HOME"), *home = home_folder();
  if (chosen && *chosen == '/')
    return text_format("%s/rondo/%s", chosen, name);
  return home ? text_format("%s/.cache/rondo/%s", home, name) : NULL;
}

void cache_folder_make(const char *path) {
  for (const char *end = path; *end;) {
    end = strchrnul(end + 1, '/');
    const char *folder = text_format("%.*s", (int)(end - path), path);
    if (!is_folder(folder))
      mkdir(folder, S_IRWXU);
  }
}

static int newest_first(const void *a, const void *b) {
  return COMPARE(((const struct cache_file *)b)->changed_ns,
                 ((const struct cache_file *)a)->changed_ns);
}

struct cache_files cache_folder_list(const char *folder) {
  struct cache_files files = {0};
  DIR *listing = opendir(folder);
  if (!listing)
    return files;
  struct file_info info;
  for (const struct dirent *child; (child = readdir(listing));) {
    const char *path = text_format("%s/%s", folder, child->d_name);
    if (file_lstat(path, &info) && S_ISREG(info.mode))
      LASTING_PUSH(&files, (struct cache_file){path, info.id.changed_ns, info.bytes});
  }
  closedir(listing);
  if (files.count > 0)
    qsort(files.items, files.count, sizeof *files.items, newest_first);
  return files;
}
