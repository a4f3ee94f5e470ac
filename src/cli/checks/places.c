#include "places.h"

#include "base/util.h"
#include "cli/home.h"
#include "cli/remote/job_variables.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *path_from(const char *folder, const char *name) {
  while (text_starts_with(name, "./"))
    name += 1 + strspn(name + 1, "/");
  if (!*name || !strcmp(name, "."))
    return folder;
  if (*name == '/' || !strcmp(folder, "."))
    return name;
  return text_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", name);
}

const char *path_absolute(const char *path) { return path_from(working_folder(), path); }

const char *path_above(const char *path) {
  const char *last = basename(text_format("%s", path));
  bool is_dots = !strcmp(last, ".") || !strcmp(last, "..");
  return is_dots ? path_from(path, "..") : dirname(text_format("%s", path));
}

const char *path_origin(const char *path) {
  return path_above(path_is_link(path) ? path_real(path) : path);
}

const char *path_real(const char *path) {
  char real[PATH_MAX];
  return realpath(path, real) ? text_format("%s", real) : path;
}

bool path_is_file(const char *path) {
  struct stat about;
  return !stat(path, &about) && S_ISREG(about.st_mode);
}

bool path_is_link(const char *path) {
  struct stat about;
  return !lstat(path, &about) && S_ISLNK(about.st_mode);
}

/* The way from a folder to a path in it, or NULL. Nothing counts as in the root or in NULL. */
static const char *way_from(const char *folder, const char *path) {
  const char *rest = folder && text_starts_with(path, folder) ? path + strlen(folder) : NULL;
  if (!rest || (*rest && *rest != '/'))
    return NULL;
  return path_from(".", rest + strspn(rest, "/"));
}

static const char *way_from_working_folder(const char *path) {
  static const char *named, *real;
  if (!named) {
    named = working_folder();
    real = path_real(named);
  }
  return way_from(named, path) ? way_from(named, path) : way_from(real, path);
}

const char *path_portable(const char *path) {
  const char *relative = *path == '/' ? way_from_working_folder(path) : path;
  if (!relative)
    return home_abbreviate(path);
  return *relative == '~' ? text_format("./%s", relative) : relative;
}

const char *path_key(const char *path) {
  const char *portable = path_portable(path), *rest = way_from(getenv(LAUNCHERS_HOME), portable);
  return rest ? path_from("~", rest) : portable;
}

/* People also work below /usr, as in a container's /usr/src/app. */
static bool is_users(const char *real) {
  struct stat about;
  if (getuid() != 0 && !stat(real, &about) && about.st_uid == getuid())
    return true;
  return way_from("/usr/src", real) || way_from("/usr/local/src", real);
}

bool path_is_systems(const char *path) {
  static const char *const folders[] = {"/bin", "/sbin", "/lib",  "/lib64",
                                        "/usr", "/etc",  "/snap", "/nix"};
  const char *real = path_real(path);
  for (size_t i = 0; i < COUNT_OF(folders); i++)
    if (way_from(folders[i], real))
      return !is_users(real);
  return false;
}

bool path_is_in_packages(const char *path) {
  return strstr(path, "/site-packages") || strstr(path, "/dist-packages");
}

const char *path_environment(const char *path) {
  const char *folder = path_above(path), *top = path_above(folder);
  if (!text_ends_with(folder, "bin") && !text_ends_with(folder, "lib"))
    return NULL;
  bool is_marked =
      !access(path_from(top, "pyvenv.cfg"), F_OK) || !access(path_from(top, "conda-meta"), F_OK);
  return is_marked ? top : NULL;
}

struct texts path_list(const char *folder, const char *list) {
  struct texts paths = {0};
  for (char *rest = list && *list ? text_format("%s", list) : NULL; rest;)
    texts_add(&paths, path_from(folder, strsep(&rest, ":")));
  return paths;
}
