#include "weight_cache.h"

#include "cli/cli.h"
#include "cli/copy/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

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

/* Reading a block changes its ctime, which spares it. */
static bool make_room(struct weight_cache *c, uint64_t bytes) {
  while (c->bytes + bytes > c->most_bytes && c->older.count > 0) {
    const struct cache_file *oldest = &c->older.items[--c->older.count];
    struct file_info now;
    if (!file_lstat(oldest->path, &now) ||
        (now.id.changed_ns == oldest->changed_ns && !unlink(oldest->path)))
      c->bytes -= oldest->bytes;
  }
  return c->bytes + bytes <= c->most_bytes;
}

/* Files in memory would take the model's room, and a file server is no faster than the cables. */
static bool suits_cache(int folder, struct statvfs *disk) {
  enum storage storage = file_storage(folder);
  return storage != STORAGE_MEMORY && storage != STORAGE_SERVER && !fstatvfs(folder, disk);
}

void weight_cache_open(struct weight_cache *c, uint64_t most_bytes) {
  *c = (struct weight_cache){.folder = -1};
  const char *path = cache_folder("llama");
  if (!path || most_bytes == 0)
    return;
  cache_folder_make(path);
  c->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  struct statvfs disk;
  if (c->folder < 0 || !suits_cache(c->folder, &disk)) {
    descriptor_close(&c->folder);
    return;
  }
  c->older = cache_folder_list(path);
  for (size_t i = 0; i < c->older.count; i++)
    c->bytes += c->older.items[i].bytes;
  uint64_t room = c->bytes + disk.f_bavail * disk.f_frsize;
  c->most_bytes = MIN(most_bytes, room - MIN(room, disk.f_blocks * disk.f_frsize / 10));
  make_room(c, 0);
}

static int open_block(const struct weight_cache *c, struct hash hash, int flags) {
  return openat(c->folder, name_of(hash).text, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                S_IRUSR | S_IWUSR);
}

bool weight_cache_read(struct weight_cache *c, struct hash hash, void *bytes, size_t length) {
  int fd = c->folder < 0 ? -1 : open_block(c, hash, O_RDONLY);
  bool is_whole =
      fd >= 0 && file_read(fd, bytes, length, 0) && hash_equal(hash, hash_bytes(bytes, length));
  if (is_whole)
    futimens(fd, NULL);
  descriptor_close(&fd);
  return is_whole;
}

void weight_cache_write(struct weight_cache *c, struct hash hash, const void *bytes,
                        size_t length) {
  if (c->folder < 0 || !make_room(c, length))
    return;
  int fd = open_block(c, hash, O_WRONLY | O_CREAT | O_TRUNC);
  if (fd >= 0 && file_write(fd, bytes, length, 0))
    c->bytes += length;
  else if (fd >= 0)
    unlinkat(c->folder, name_of(hash).text, 0);
  descriptor_close(&fd);
}
