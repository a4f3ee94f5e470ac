#include "weight_cache.h"

#include "cli/cli.h"
#include "cli/storage/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MOST_RESERVE (UINT64_C(16) << 30)

struct block_name {
  char text[2 * sizeof(struct hash) + 1];
};

static struct block_name name_of(struct hash hash) {
  struct block_name name;
  snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
  return name;
}

uint64_t weight_cache_default_size(void) {
  return 2 * (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

static bool has_room(const struct weight_cache *c, uint64_t bytes) {
  struct statvfs disk;
  if (c->bytes + bytes > c->most_bytes || fstatvfs(c->folder, &disk))
    return false;
  uint64_t reserve = MIN(MOST_RESERVE, disk.f_blocks * disk.f_frsize / 10);
  return disk.f_bavail * disk.f_frsize >= reserve + bytes;
}

/* Reading a block changes its ctime, which spares it. */
static bool make_room(struct weight_cache *c, uint64_t bytes) {
  while (!has_room(c, bytes)) {
    if (c->older.count == 0)
      return false;
    const struct cache_file *oldest = &c->older.items[--c->older.count];
    struct file_info now;
    if (!file_lstat(oldest->path, &now) ||
        (now.id.changed_ns == oldest->changed_ns && !unlink(oldest->path)))
      c->bytes -= oldest->bytes;
  }
  return true;
}

/* Files in memory would take the model's room, and a file server is no faster than the cables. */
static bool suits_cache(int folder) {
  enum storage storage = file_storage(folder);
  return storage != STORAGE_MEMORY && storage != STORAGE_SERVER;
}

void weight_cache_open(struct weight_cache *c, uint64_t most_bytes, int sharers) {
  *c = (struct weight_cache){.folder = -1, .most_bytes = most_bytes, .sharers = sharers};
  const char *path = cache_folder("llama");
  if (!path || most_bytes == 0)
    return;
  cache_folder_make(path);
  c->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (c->folder < 0 || !suits_cache(c->folder)) {
    descriptor_close(&c->folder);
    return;
  }
  c->older = cache_folder_list(path);
  for (size_t i = 0; i < c->older.count; i++)
    c->bytes += c->older.items[i].bytes;
  make_room(c, 0);
}

static int open_block(const struct weight_cache *c, struct hash hash, int flags) {
  return openat(c->folder, name_of(hash).text, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                S_IRUSR | S_IWUSR);
}

/* A second copy of the weights in the page cache would compete with a GPU that shares the memory.
 */
static void close_and_forget(int fd) {
  if (fd >= 0)
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
  descriptor_close(&fd);
}

bool weight_cache_read(struct weight_cache *c, const struct weight_key *key, struct hash hash,
                       void *bytes, size_t length) {
  int fd = c->folder < 0 ? -1 : open_block(c, hash, O_RDONLY);
  bool is_whole = fd >= 0 && file_read(fd, bytes, length, 0) &&
                  hash_equal(hash, weight_hash(key, bytes, length));
  if (is_whole)
    futimens(fd, NULL);
  close_and_forget(fd);
  return is_whole;
}

/* Pages can be forgotten only once they are on the disk. */
static void write_behind(struct weight_cache *c, int fd, struct hash hash) {
  sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
  struct hash *earlier = &c->recent[c->written++ % COUNT_OF(c->recent)];
  if (hash_is_known(*earlier))
    close_and_forget(open_block(c, *earlier, O_RDONLY));
  *earlier = hash;
}

void weight_cache_write(struct weight_cache *c, struct hash hash, const void *bytes,
                        size_t length) {
  if (c->folder < 0 || !make_room(c, length * c->sharers))
    return;
  int fd = open_block(c, hash, O_WRONLY | O_CREAT | O_TRUNC);
  if (fd >= 0 && file_write(fd, bytes, length, 0)) {
    c->bytes += length * c->sharers;
    write_behind(c, fd, hash);
  } else if (fd >= 0) {
    unlinkat(c->folder, name_of(hash).text, 0);
  }
  descriptor_close(&fd);
}
