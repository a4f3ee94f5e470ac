#include "join/settings/secret_file.h"

#include "base/text_file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SECRET_FILE_LIMIT = 65536 };

/* A folder on the way that others may not enter protects it too. */
static bool is_public(const char *path) {
  char real[PATH_MAX];
  struct stat about;
  if (!realpath(path, real) || stat(real, &about) || !S_ISREG(about.st_mode) ||
      !(about.st_mode & S_IROTH))
    return false;
  for (char *slash; (slash = strrchr(real, '/')) != real;) {
    *slash = '\0';
    if (stat(real, &about) == 0 && !(about.st_mode & S_IXOTH))
      return false;
  }
  return true;
}

rondo_status secret_file_read(struct pool *pool, const char *path, char **secret) {
  if (is_public(path))
    return FAIL(RONDO_INVALID,
                "every user of this machine can read the secret in %s; make a new one, and give "
                "it chmod 600",
                path);
  return text_file_read(pool, path, SECRET_FILE_LIMIT, secret);
}
