/* A child of fork gets a copy of every socket. While it lived, neighbours would not see this
 * process die, and no port could be listened on again. So the library's sockets are marked, and
 * in a child each is replaced by one that leads nowhere.
 *
 * Invariant: a descriptor is marked exactly while it is the library's. The lock keeps a fork from
 * coming between the two. */
#include "os/descriptors.h"

#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_MARKED = 1 << 20 }; /* Linux gives out the lowest number that is free */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_marked[MOST_MARKED];
static int marked_below;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void release_lock(void) { pthread_mutex_unlock(&lock); }

/* The numbers stay taken, so that nothing of the child's own can be mistaken for one. */
static void disconnect_child(void) {
  int dead = -1;
  for (int fd = 0; fd < marked_below; fd++) {
    if (!is_marked[fd])
      continue;
    is_marked[fd] = false;
    if (dead >= 0) {
      dup3(dead, fd, O_CLOEXEC);
      continue;
    }
    close(fd); /* which makes room, even at the limit */
    int fresh = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    dead = fresh == fd ? fd : dup3(fresh, fd, O_CLOEXEC);
    if (fresh >= 0 && fresh != fd)
      close(fresh);
  }
  release_lock();
}

static void watch_forks(void) { pthread_atfork(take_lock, release_lock, disconnect_child); }

static void begin_opening(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  take_lock();
}

int descriptor_above_standard(int fd) {
  if (fd < 0 || fd > STDERR_FILENO)
    return fd;
  int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), error = errno;
  close(fd);
  errno = error;
  return moved;
}

static int end_opening(int fd) {
  fd = descriptor_above_standard(fd);
  if (fd >= 0 && fd < MOST_MARKED) {
    is_marked[fd] = true;
    marked_below = MAX(marked_below, fd + 1);
  }
  release_lock();
  return fd;
}

static int open_socket(int family, int type) {
  begin_opening();
  return end_opening(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int socket_open(int family) { return open_socket(family, SOCK_STREAM); }
int socket_open_datagram(int family) { return open_socket(family, SOCK_DGRAM); }

int socket_accept(int listener) {
  begin_opening();
  return end_opening(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

void descriptor_close(int *fd) {
  if (*fd < 0)
    return;
  int error = errno;
  take_lock();
  if (*fd < MOST_MARKED)
    is_marked[*fd] = false;
  close(*fd);
  release_lock();
  *fd = -1;
  errno = error;
}

size_t descriptor_limit(void) {
  struct rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) ? SIZE_MAX : limit.rlim_cur;
}
