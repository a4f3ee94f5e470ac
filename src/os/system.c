#include "os/system.h"

#include "base/util.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

double clock_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

struct host_name host_name(void) {
  struct host_name name = {""};
  gethostname(name.text, sizeof name.text);
  for (char *c = name.text; *c; c++)
    if (*c < ' ' || *c > '~')
      *c = '?';
  return name;
}

struct system_id boot_id(void) {
  enum { UUID_LENGTH = 36 };
  struct system_id id = {""};
  int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
  if (fd >= 0 && read(fd, id.text, UUID_LENGTH) != UUID_LENGTH)
    id = (struct system_id){""};
  descriptor_close(&fd);
  return id;
}

struct system_id network_stack_id(void) {
  struct system_id boot = boot_id(), id = {""};
  struct stat network;
  if (*boot.text && stat("/proc/self/ns/net", &network) == 0)
    snprintf(id.text, sizeof id.text, "%.40s %ju", boot.text, (uintmax_t)network.st_ino);
  return id;
}

int poll_for(struct pollfd *fds, size_t count, double seconds) {
  int64_t nanoseconds = seconds <= 0 || seconds > 1e6 ? 0 : (int64_t)(seconds * 1e9) + 1;
  struct timespec limit = {nanoseconds / 1000000000, nanoseconds % 1000000000};
  int ready = ppoll(fds, count, seconds > 1e6 ? NULL : &limit, NULL);
  for (size_t i = 0; ready < 0 && i < count; i++)
    fds[i].revents = 0;
  return MAX(ready, 0);
}

rondo_status bell_open(int *bell) {
  *bell = descriptor_above_standard(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  return *bell < 0 ? FAIL(RONDO_SYSTEM_ERROR, "cannot open a descriptor: %m") : RONDO_OK;
}

void bell_ring(int bell) { eventfd_write(bell, 1); }
void bell_silence(int bell) { eventfd_read(bell, &(eventfd_t){0}); }

static atomic_int own_threads;

static void forget_threads(void) { own_threads = 0; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_threads); }

rondo_status thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(thread, NULL, run, data);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (error)
    return FAIL(RONDO_SYSTEM_ERROR, "cannot start a thread: %s", strerror(error));
  own_threads++;
  pthread_setname_np(*thread, name);
  return RONDO_OK;
}

void thread_join(pthread_t thread) {
  own_threads--;
  pthread_join(thread, NULL);
}

/* The folder has a link for each thread, and the two of every folder. */
bool program_has_one_thread(void) {
  struct stat threads;
  return stat("/proc/self/task", &threads) == 0 && (int)threads.st_nlink - 2 <= own_threads + 1;
}

void thread_yield(void) { sched_yield(); }

const void *thread_identity(void) {
  static _Thread_local char mark;
  return &mark;
}

long thread_preemptions(void) {
  struct rusage usage = {0};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

static struct ucred peer_of(int fd) {
  struct ucred peer = {0, (uid_t)-1, (gid_t)-1};
  getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
  return peer;
}

int socket_peer_process(int fd) { return peer_of(fd).pid; }

static int only_own_user(int fd) {
  if (fd >= 0 && peer_of(fd).uid != geteuid()) {
    descriptor_close(&fd);
    errno = EACCES;
  }
  return fd;
}

/* An abstract address starts with a zero byte. */
static socklen_t abstract_address(const char *name, struct sockaddr_un *address) {
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "rondo/%u/%s", geteuid(), name);
  return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

int named_listen(const char *name) {
  struct sockaddr_un address;
  socklen_t length = abstract_address(name, &address);
  int fd = socket_open(AF_UNIX);
  if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, length) || listen(fd, SOMAXCONN)))
    descriptor_close(&fd);
  return fd;
}

int named_accept(int listener) { return only_own_user(socket_accept(listener)); }

int named_connect(const char *name) {
  struct sockaddr_un address;
  socklen_t length = abstract_address(name, &address);
  int fd = socket_open(AF_UNIX);
  if (fd >= 0 && connect(fd, (struct sockaddr *)&address, length))
    descriptor_close(&fd);
  return only_own_user(fd);
}

/* A message of one byte, with room for one descriptor. */
struct descriptor_message {
  struct msghdr message;
  struct iovec part;
  char byte;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void descriptor_message_init(struct descriptor_message *p) {
  *p = (struct descriptor_message){.message = {.msg_iov = &p->part,
                                               .msg_iovlen = 1,
                                               .msg_control = p->control,
                                               .msg_controllen = sizeof p->control},
                                   .part = {&p->byte, 1}};
}

bool descriptor_send(int socket, int fd) {
  struct descriptor_message carrier;
  descriptor_message_init(&carrier);
  struct cmsghdr head = {
      .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  memcpy(carrier.control, &head, sizeof head);
  memcpy(carrier.control + CMSG_LEN(0), &fd, sizeof fd);
  return sendmsg(socket, &carrier.message, MSG_NOSIGNAL) == 1;
}

int descriptor_receive(int socket) {
  struct descriptor_message carrier;
  descriptor_message_init(&carrier);
  int fd = -1;
  ssize_t got = recvmsg(socket, &carrier.message, MSG_CMSG_CLOEXEC);
  if (got == 1 && carrier.message.msg_controllen >= CMSG_LEN(sizeof fd))
    memcpy(&fd, carrier.control + CMSG_LEN(0), sizeof fd);
  else if (got >= 0)
    errno = carrier.message.msg_flags & MSG_CTRUNC ? EMFILE : EPIPE;
  return descriptor_above_standard(fd);
}

int memory_create(size_t bytes) {
  int fd = descriptor_above_standard(memfd_create("rondo", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (fd >= 0 && (fchmod(fd, 0) || ftruncate(fd, (off_t)bytes) ||
                  fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)))
    descriptor_close(&fd);
  return fd;
}

void *memory_map(int fd, size_t *bytes) {
  struct stat file;
  if (fstat(fd, &file))
    return NULL;
  *bytes = file.st_size;
  void *memory = mmap(NULL, *bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED)
    return NULL;
  madvise(memory, *bytes, MADV_DONTFORK);
  return memory;
}

void *pages_allocate(size_t bytes) {
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return NULL;
  madvise(pages, bytes, MADV_DONTFORK);
  return pages;
}

void pages_free(void *pages, size_t bytes) { munmap(pages, bytes); }

const void *module_load(const char *file, const char *symbol, const char **cause) {
  static const char anchor;
  Dl_info own;
  const char *slash = dladdr(&anchor, &own) ? strrchr(own.dli_fname, '/') : NULL;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - own.dli_fname) : 0,
           slash ? own.dli_fname : "", file);
  void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  const void *address = module ? dlsym(module, symbol) : NULL;
  if (!address)
    *cause = dlerror();
  return address;
}
