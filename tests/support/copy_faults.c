/* Preloaded into a copier of `rondo cp`, this brings about one fault at a chosen call.
 *
 * The file ~/fault has three words: a function, a count and an action. The fault comes that many
 * watched calls after the function's first. "kill" is SIGKILL; "fail" makes the call fail; and
 * "pause" makes the file ~/paused, and waits until that is gone. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char first[32], action[32], paused[256];
static long calls_left = -1;
static bool is_counting;

__attribute__((constructor)) static void read_fault(int argc, char **argv) {
  if (argc < 3 || strcmp(argv[1], "copier") != 0 || argv[2][0] == '-')
    return;
  char path[256], count[32];
  snprintf(path, sizeof path, "%s/fault", getenv("HOME"));
  snprintf(paused, sizeof paused, "%s/paused", getenv("HOME"));
  FILE *file = fopen(path, "re");
  if (file && fscanf(file, "%31s %31s %31s", first, count, action) == 3)
    calls_left = strtol(count, NULL, 10);
  if (file)
    fclose(file);
}

static bool must_fail(const char *name) {
  if (calls_left < 0 || gettid() != getpid())
    return false;
  is_counting |= !strcmp(name, first);
  if (!is_counting || calls_left-- > 0)
    return false;
  if (!strcmp(action, "kill"))
    raise(SIGKILL);
  if (!strcmp(action, "fail")) {
    errno = EIO;
    return true;
  }
  close(creat(paused, S_IRUSR));
  while (access(paused, F_OK) == 0)
    usleep(2000);
  return false;
}

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define WATCH(type, name, parameters, arguments) \
  type name parameters { return must_fail(#name) ? -1 : NEXT(name) arguments; }

WATCH(int, mkdir, (const char *path, mode_t mode), (path, mode))
WATCH(int, chmod, (const char *file, mode_t mode), (file, mode))
WATCH(int, symlink, (const char *from, const char *to), (from, to))
WATCH(int, link, (const char *from, const char *to), (from, to))
WATCH(int, rename, (const char *old, const char *new), (old, new))
WATCH(int, unlink, (const char *name), (name))
WATCH(int, remove, (const char *filename), (filename))
WATCH(int, rmdir, (const char *path), (path))
WATCH(int, fsync, (int fd), (fd))
WATCH(int, syncfs, (int fd), (fd))
WATCH(int, fstat, (int fd, struct stat *buf), (fd, buf)) /* after each read of the source */

/* The second fault comes where the other ranks have passed the barrier, and this one has not. */
int rondo_barrier(void *comm);
int rondo_barrier(void *comm) {
  if (must_fail("barrier"))
    return 1;
  int status = NEXT(rondo_barrier)(comm);
  return must_fail("barrier") ? 1 : status;
}
