#include "cache.h"

#include "cli/cli.h"
#include "cli/home.h"
#include "files.h"
#include "hash.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It is part of each record's name. Change it with any record's layout, the hash or the block. */
enum { CACHE_VERSION = 1 };

enum { MOST_RECORDS = 256, MOST_BYTES = 512 << 20 };

/* NULL if the user has no place for one. */
static const char *cache_folder(void) {
  const char *chosen = getenv("XDG_CACHE_HOME"), *home = home_folder();
  if (chosen && *chosen == '/')
    return text_format("%s/rondo/cp", chosen);
  return home ? text_format("%s/.cache/rondo/cp", home) : NULL;
}

/* Machines that share a home keep their records apart. */
static const char *record_path(const char *folder, const char *kind, const char *path) {
  const char *key = text_format("%s:%s", host_name().text, path);
  return text_format("%s/%s-%d-%016" PRIx64, folder, kind, CACHE_VERSION,
                     hash_bytes(key, strlen(key)).low);
}

/* A file holds the record's hash, and then the record. */
static bool read_record(int fd, struct byte_queue *record) {
  struct hash stated;
  off_t length = lseek(fd, 0, SEEK_END) - (off_t)sizeof stated;
  if (length <= 0 || length > MOST_BYTES)
    return false;
  *record = (struct byte_queue){cli_alloc(length, 1), .end = length, .capacity = length};
  return file_read(fd, &stated, sizeof stated, 0) &&
         file_read(fd, record->memory, length, sizeof stated) &&
         hash_equal(stated, hash_bytes(record->memory, length));
}

struct byte_queue cache_load(const char *kind, const char *path) {
  struct byte_queue record = {0};
  const char *folder = cache_folder();
  int fd = folder ? open(record_path(folder, kind, path), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
  if (fd >= 0 && !read_record(fd, &record))
    queue_free(&record);
  descriptor_close(&fd);
  return record;
}

struct cache_file {
  const char *path;
  uint64_t saved_ns, bytes;
};

static int newest_first(const void *a, const void *b) {
  return COMPARE(((const struct cache_file *)b)->saved_ns,
                 ((const struct cache_file *)a)->saved_ns);
}

static void trim(const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing)
    return;
  VECTOR(struct cache_file) files = {0};
  struct file_info info;
  for (const struct dirent *child; (child = readdir(listing));) {
    const char *path = text_format("%s/%s", folder, child->d_name);
    if (file_lstat(path, &info) && S_ISREG(info.mode))
      LASTING_PUSH(&files, (struct cache_file){path, info.id.changed_ns, info.bytes});
  }
  closedir(listing);
  if (files.count > 0)
    qsort(files.items, files.count, sizeof *files.items, newest_first);
  uint64_t bytes = 0;
  for (size_t i = 0; i < files.count; i++)
    if ((bytes += files.items[i].bytes) > MOST_BYTES || i >= MOST_RECORDS)
      unlink(files.items[i].path);
}

static void make_folders(const char *path) {
  for (const char *end = path; *end;) {
    end = strchrnul(end + 1, '/');
    const char *folder = text_format("%.*s", (int)(end - path), path);
    if (!is_folder(folder))
      mkdir(folder, S_IRWXU);
  }
}

/* It writes in place and flushes nothing, since the hash shows up a record that is torn. */
void cache_save(const char *kind, const char *path, const struct byte_queue *record) {
  const char *folder = cache_folder();
  size_t length = queue_length(record);
  if (!folder || length == 0 || length > MOST_BYTES)
    return;
  make_folders(folder);
  const char *file = record_path(folder, kind, path);
  int fd = open(file, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (fd < 0)
    return;
  struct hash hash = hash_bytes(queue_front(record), length);
  if (!file_write(fd, &hash, sizeof hash, 0) ||
      !file_write(fd, queue_front(record), length, sizeof hash) ||
      ftruncate(fd, (off_t)(sizeof hash + length)))
    unlink(file);
  close(fd);
  trim(folder);
}
