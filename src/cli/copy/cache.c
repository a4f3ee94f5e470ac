#include "cache.h"

#include "cli/cli.h"
#include "cli/storage/cache_folder.h"
#include "cli/storage/files.h"
#include "cli/storage/hash.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* It is part of each record's name. Change it with any record's layout, the hash or the block. */
enum { CACHE_VERSION = 1 };

enum { MOST_RECORDS = 256, MOST_BYTES = 512 << 20 };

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
  const char *folder = cache_folder("cp");
  int fd = folder ? open(record_path(folder, kind, path), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
  if (fd >= 0 && !read_record(fd, &record))
    queue_free(&record);
  descriptor_close(&fd);
  return record;
}

static void trim(const char *folder) {
  struct cache_files files = cache_folder_list(folder);
  uint64_t bytes = 0;
  for (size_t i = 0; i < files.count; i++)
    if ((bytes += files.items[i].bytes) > MOST_BYTES || i >= MOST_RECORDS)
      unlink(files.items[i].path);
}

/* It writes in place and flushes nothing, since the hash shows up a record that is torn. */
void cache_save(const char *kind, const char *path, const struct byte_queue *record) {
  const char *folder = cache_folder("cp");
  size_t length = queue_length(record);
  if (!folder || length == 0 || length > MOST_BYTES)
    return;
  cache_folder_make(folder);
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
