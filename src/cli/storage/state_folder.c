#include "state_folder.h"

#include "cli/home.h"
#include "cli/storage/cache_folder.h"
#include "cli/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

static const char *state_folder(void) {
  const char *home = getenv(LOGINS_HOME) ? getenv(LOGINS_HOME) : home_folder();
  return text_format("%s/.local/state/rondo", home ? home : "");
}

const char *state_path(const char *name) { return text_format("%s/%s", state_folder(), name); }

int state_open(const char *name, bool creates) {
  if (creates)
    cache_folder_make(state_folder());
  return open(state_path(name), O_RDWR | O_CLOEXEC | (creates ? O_CREAT : 0), S_IRUSR | S_IWUSR);
}
