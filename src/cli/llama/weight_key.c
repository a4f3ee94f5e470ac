#include "weight_key.h"

#include "cli/cli.h"
#include "cli/storage/cache_folder.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* A crash can leave a file of zeros, which would be a key that everyone knows. */
struct key_file {
  struct weight_key key;
  struct hash checksum;
};

struct weight_key weight_key_random(void) {
  struct weight_key key;
  randombytes_buf(&key, sizeof key);
  return key;
}

static bool is_private(int fd) {
  struct stat about;
  return !fstat(fd, &about) && about.st_uid == geteuid() && !(about.st_mode & (S_IRWXG | S_IRWXO));
}

static bool read_key(int fd, struct weight_key *key) {
  struct key_file file;
  if (!is_private(fd) || !file_read(fd, &file, sizeof file, 0) ||
      !hash_equal(file.checksum, hash_bytes(&file.key, sizeof file.key)))
    return false;
  *key = file.key;
  return true;
}

static problem write_key(int fd, const char *path, const struct weight_key *key) {
  if (fchmod(fd, S_IRUSR | S_IWUSR) || !is_private(fd))
    return text_format("cannot make %s private to this user", path);
  struct key_file file = {*key, hash_bytes(key, sizeof *key)};
  return file_write(fd, &file, sizeof file, 0) ? NULL : cannot("write", path);
}

problem weight_key_load(struct weight_key *key) {
  *key = weight_key_random();
  const char *folder = cache_folder("");
  if (!folder)
    return "this user has no home folder in which to keep a key";
  cache_folder_make(folder);
  const char *path = path_join(folder, "llama-key");
  int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  int fd = open(path, flags | O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
  problem trouble = fd < 0 ? cannot("write", path) : NULL;
  if (trouble && (fd = open(path, flags | O_RDONLY)) < 0)
    return trouble;
  flock(fd, LOCK_EX); /* Where there are no locks, a race costs only one run's blocks. */
  if (read_key(fd, key))
    trouble = NULL;
  else if (!trouble)
    trouble = write_key(fd, path, key);
  descriptor_close(&fd);
  return trouble;
}

struct hash weight_hash(const struct weight_key *key, const void *bytes, size_t length) {
  struct hash hash;
  static_assert(sizeof hash == crypto_onetimeauth_poly1305_BYTES, "a hash is one tag");
  crypto_onetimeauth_poly1305((unsigned char *)&hash, bytes, length, key->bytes);
  return hash;
}
