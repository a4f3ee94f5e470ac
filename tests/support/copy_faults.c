/* Preloaded into a copier of `rondo cp`, this brings about one fault at a chosen call.
 *
 * The file ~/fault has three words: a function, a count and an action. The fault comes that many
 * watched calls after the function's first. "kill" is SIGKILL; "fail" makes the call fail; and
 * "pause" makes the file ~/paused, and waits until that is gone. Joining the job is not watched. */
#include <dirent.h>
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
static bool has_joined, is_counting;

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
  if (calls_left < 0 || !has_joined || gettid() != getpid())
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
#define WATCH(name, parameters, ...) \
  int name parameters { return must_fail(#name) ? -1 : NEXT(name)(__VA_ARGS__); }

WATCH(mkdir, (const char *path, mode_t mode), path, mode)
WATCH(chmod, (const char *file, mode_t mode), file, mode)
WATCH(symlink, (const char *from, const char *to), from, to)
WATCH(link, (const char *from, const char *to), from, to)
WATCH(rename, (const char *old, const char *new), old, new)
WATCH(unlink, (const char *name), name)
WATCH(remove, (const char *filename), filename)
WATCH(rmdir, (const char *path), path)
WATCH(fsync, (int fd), fd)
WATCH(syncfs, (int fd), fd)
WATCH(fstat, (int fd, struct stat *buf), fd, buf) /* after each read of the source */

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset) {
  return must_fail("pwrite") ? -1 : NEXT(pwrite)(fd, buf, n, offset);
}

typedef int filter(const struct dirent *);
typedef int order(const struct dirent **, const struct dirent **);
WATCH(scandir, (const char *dir, struct dirent ***namelist, filter *selector, order *cmp), dir,
      namelist, selector, cmp)

int rondo_init(const void *options, void *comm);
int rondo_init(const void *options, void *comm) {
  int status = NEXT(rondo_init)(options, comm);
  has_joined = true;
  return status;
}

/* Other programs load this too, so it does not link the library. */
int rondo_set_error(int status, const char *cause);
static int fail_call(void) { return NEXT(rondo_set_error)(1, "a fault in a barrier"); }

/* The second fault comes where the other ranks have passed the barrier, and this one has not. */
int rondo_barrier(void *comm);
int rondo_barrier(void *comm) {
  if (must_fail("barrier"))
    return fail_call();
  int status = NEXT(rondo_barrier)(comm);
  return must_fail("barrier") ? fail_call() : status;
}
