#include "files.h"

#include "cli/text.h"
#include "os/system.h"

#include <fcntl.h>
#include <ftw.h>
#include <isa-l/crc64.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum { ZFS_MAGIC = 0x2fc12fc1, MOST_OPEN_FOLDERS = 16, NS_A_SECOND = 1000000000 };

problem cannot(const char *verb, const char *path) {
  const char *cause = strerror(errno);
  return text_format("cannot %s %s: %s", verb, path, cause);
}

/* Machines that were installed from one image have equal inodes and times on different disks. A
 * network file system gives each machine a device of its own, but all the same inodes and times. */
bool is_same_file(struct file_id a, struct file_id b) {
  return a.inode == b.inode && (a.disk && b.disk ? a.disk == b.disk : a.changed_ns == b.changed_ns);
}

enum storage file_storage(int fd) {
  struct statfs about;
  switch (fstatfs(fd, &about) ? 0 : (uint32_t)about.f_type) {
  case EXT4_SUPER_MAGIC:
  case XFS_SUPER_MAGIC:
  case BTRFS_SUPER_MAGIC:
  case F2FS_SUPER_MAGIC: return STORAGE_DISK;
  case ZFS_MAGIC: return STORAGE_ZFS;
  case TMPFS_MAGIC: return STORAGE_MEMORY;
  case NFS_SUPER_MAGIC:
  case CIFS_SUPER_MAGIC:
  case SMB2_SUPER_MAGIC: return STORAGE_SERVER;
  default: return STORAGE_OTHER;
  }
}

/* The kernel refuses a read lease on a file that is open for writing, with EAGAIN. */
enum writers file_writers(int fd, enum storage storage) {
  if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0)
    return WRITERS_NONE;
  return errno == EAGAIN && storage != STORAGE_SERVER ? WRITERS_SOME : WRITERS_UNKNOWN;
}

double seconds_since(uint64_t changed_ns) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (double)(int64_t)(time_in_ns(now) - changed_ns) / NS_A_SECOND;
}

/* The kernel stamps a change at most 10 ms early, and FAT rounds that down to 2 s. */
double seconds_of_tick(uint64_t changed_ns) { return changed_ns % NS_A_SECOND ? 0.02 : 2.02; }

bool file_read(int fd, void *bytes, size_t length, uint64_t offset) {
  for (size_t done = 0; done < length;) {
    ssize_t part = pread(fd, (char *)bytes + done, length - done, (off_t)(offset + done));
    if (part == 0)
      errno = ENODATA;
    if (part <= 0)
      return false;
    done += part;
  }
  return true;
}

bool file_write(int fd, const void *bytes, size_t length, uint64_t offset) {
  for (size_t done = 0; done < length;) {
    ssize_t part = pwrite(fd, (const char *)bytes + done, length - done, (off_t)(offset + done));
    if (part < 0)
      return false;
    done += part;
  }
  return true;
}

/* A device's number means something only to one running kernel, which containers share. */
static uint64_t name_disk(const char *path, int flags, uint64_t device) {
  static uint64_t last_device, last_name;
  if (device == last_device)
    return last_name;
  int file = open(path, O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0));
  enum storage storage = file_storage(file);
  struct system_id boot = boot_id();
  bool is_own = *boot.text && storage != STORAGE_SERVER && storage != STORAGE_OTHER;
  last_device = file >= 0 ? device : 0;
  last_name = is_own ? crc64_ecma_refl(device, (const void *)boot.text, sizeof boot.text) : 0;
  descriptor_close(&file);
  return last_name;
}

static bool describe(const char *path, int flags, struct file_info *info) {
  struct statx x;
  if (statx(AT_FDCWD, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS | STATX_MNT_ID, &x))
    return false;
  uint64_t device = makedev(x.stx_dev_major, x.stx_dev_minor);
  *info = (struct file_info){
      .id = {name_disk(path, flags, device), x.stx_ino,
             (uint64_t)x.stx_ctime.tv_sec * NS_A_SECOND + x.stx_ctime.tv_nsec},
      .device = device,
      .mount = x.stx_mask & STATX_MNT_ID ? x.stx_mnt_id : 0,
      .bytes = x.stx_size,
      .modified = {x.stx_mtime.tv_sec, x.stx_mtime.tv_nsec},
      .mode = x.stx_mode,
      .user = x.stx_uid,
      .group = x.stx_gid,
      .names = x.stx_nlink,
  };
  return true;
}

bool file_stat(const char *path, struct file_info *info) { return describe(path, 0, info); }

bool file_lstat(const char *path, struct file_info *info) {
  return describe(path, AT_SYMLINK_NOFOLLOW, info);
}

bool is_folder(const char *path) {
  struct stat about;
  return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool is_same_place(const char *a, const char *b) {
  char real_a[PATH_MAX], real_b[PATH_MAX];
  return realpath(a, real_a) && realpath(b, real_b) && !strcmp(real_a, real_b);
}

bool path_is_within(const char *path, const char *folder) {
  size_t length = strcmp(folder, "/") ? strlen(folder) : 0;
  return !strncmp(path, folder, length) && (path[length] == '/' || path[length] == '\0');
}

const char *path_join(const char *folder, const char *name) {
  size_t length = strlen(folder);
  while (length > 0 && folder[length - 1] == '/')
    length--;
  return text_format("%.*s/%s", (int)length, folder, name);
}

bool path_format(char path[PATH_MAX], const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  bool fits = vsnprintf(path, PATH_MAX, format, arguments) < PATH_MAX;
  va_end(arguments);
  if (!fits)
    errno = ENAMETOOLONG;
  return fits;
}

bool file_set_mode(const char *path, mode_t mode) {
  return chmod(path, mode & ALLPERMS) == 0 || errno == EPERM || errno == ENOTSUP || errno == ENOSYS;
}

bool file_set_attributes(const char *path, mode_t mode, struct timespec modified) {
  const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, modified};
  utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
  return file_set_mode(path, mode);
}

static int remove_one(const char *path, __attribute__((unused)) const struct stat *about,
                      __attribute__((unused)) int kind, struct FTW *place) {
  if (place->level > 0)
    remove(path);
  return 0;
}

void folder_empty(const char *path) {
  nftw(path, remove_one, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

/* A folder that may be written but not read cannot be flushed, and nor can any on some systems. */
bool file_flush(const char *path, bool whole_disk) {
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    return errno == EACCES;
  bool is_flushed = (whole_disk ? syncfs(fd) : fsync(fd)) == 0 || errno == EINVAL;
  close(fd);
  return is_flushed;
}
