#include "home.h"

#include "cli.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *working_folder(void) {
  char *name = get_current_dir_name();
  if (name && *name != '/') { /* as with PWD=. */
    free(name);
    name = getcwd(NULL, 0);
  }
  if (!name)
    cli_exit(EXIT_FAILED, "cannot tell which folder this is: %m");
  const char *folder = text_format("%s", name);
  free(name);
  return folder;
}

const char *home_folder(void) {
  const char *home = getenv("HOME");
  size_t length = home && *home == '/' ? strlen(home) : 0;
  while (length > 0 && home[length - 1] == '/')
    length--;
  return length > 0 ? text_format("%.*s", (int)length, home) : NULL;
}

/* What follows a folder's name in a path that is or lies in that folder; or NULL. */
static const char *rest_after(const char *folder, const char *path) {
  const char *rest = folder && text_starts_with(path, folder) ? path + strlen(folder) : NULL;
  return rest && (!*rest || *rest == '/') ? rest : NULL;
}

const char *home_abbreviate(const char *path) {
  const char *rest = rest_after(home_folder(), path);
  return rest ? text_format("~%s", rest) : path;
}

const char *home_expand(const char *path) {
  const char *rest = rest_after("~", path), *home = home_folder();
  if (rest && !home)
    cli_exit(EXIT_FAILED,
             "%s is in your home folder, but HOME does not name a home folder on this machine",
             path);
  return rest ? text_format("%s%s", home, rest) : path;
}

/* The length of the longest start of `rest` that exists in a folder. */
static size_t existing_length(const char *folder, const char *rest) {
  char *path = text_format("%s%s", folder, rest), *own_rest = path + strlen(folder);
  while (*own_rest && access(path, F_OK))
    *strrchr(own_rest, '/') = '\0';
  return strlen(own_rest);
}

const char *home_translate(const char *other_home, const char *path) {
  const char *rest = rest_after(other_home, path), *home = home_folder();
  if (!rest || !home || !strcmp(home, other_home) ||
      existing_length(other_home, rest) > existing_length(home, rest))
    return path;
  return text_format("%s%s", home, rest);
}
