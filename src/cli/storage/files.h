/* What copies and caches ask of the file system. */
#ifndef RONDO_CLI_STORAGE_FILES_H
#define RONDO_CLI_STORAGE_FILES_H

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* NULL, or words for the user. */
typedef const char *problem;

/* Such as "cannot read PATH: " and errno's text. */
problem cannot(const char *verb, const char *path);

/* Recognises a file under any name, from any machine that sees it. */
struct file_id {
  uint64_t disk; /* names a machine's own disk; 0 for a file system that others may mount too */
  uint64_t inode;
  uint64_t changed_ns; /* the ctime, which no program can set back */
};

bool is_same_file(struct file_id a, struct file_id b);

struct file_info {
  struct file_id id;
  uint64_t device, mount; /* a rename must stay within both */
  uint64_t bytes;
  struct timespec modified;
  uint32_t mode, user, group, names;
};

/* As stat and lstat, but never from a network file system's cache. They set errno if they fail. */
bool file_stat(const char *path, struct file_info *info);
bool file_lstat(const char *path, struct file_info *info);

enum storage {
  STORAGE_DISK, /* where the first write through a new memory map sets the ctime */
  STORAGE_ZFS,  /* a disk of which that is not known */
  STORAGE_MEMORY,
  STORAGE_SERVER,
  STORAGE_OTHER,
};
enum storage file_storage(int fd);

/* Whether any program has the file open for writing. The kernel may not tell, as for another user's
 * file or one on NFS. */
enum writers { WRITERS_NONE, WRITERS_SOME, WRITERS_UNKNOWN };
enum writers file_writers(int fd, enum storage storage);

static inline uint64_t time_in_ns(struct timespec t) {
  return (uint64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

/* How long ago that ctime was. */
double seconds_since(uint64_t changed_ns);

/* For how long after that ctime another change could be given the same one. */
double seconds_of_tick(uint64_t changed_ns);

/* All of the bytes, or they set errno. It is ENODATA if the file ends first. */
bool file_read(int fd, void *bytes, size_t length, uint64_t offset);
bool file_write(int fd, const void *bytes, size_t length, uint64_t offset);

/* Follows links. */
bool is_folder(const char *path);

/* Whether both are there, with one real path. */
bool is_same_place(const char *a, const char *b);

/* Whether `path` is `folder` or lies below it. Both are absolute, without links. */
bool path_is_within(const char *path, const char *folder);

/* With one slash between. */
const char *path_join(const char *folder, const char *name);

/* Sets errno if the result is too long. */
__attribute__((format(printf, 2, 3))) bool path_format(char path[PATH_MAX], const char *format,
                                                       ...);

/* Succeeds on a file system that keeps no modes. */
bool file_set_mode(const char *path, mode_t mode);

/* The mtime and the mode. Succeeds on a file system that keeps neither. */
bool file_set_attributes(const char *path, mode_t mode, struct timespec modified);

/* Removes what it can of all that is in a folder. */
void folder_empty(const char *path);

/* Waits until one file or folder is on the disk, or all of its file system. */
bool file_flush(const char *path, bool whole_disk);

#endif
