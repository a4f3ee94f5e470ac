/* Everything that only Linux spells this way. */
#ifndef RONDO_OS_SYSTEM_H
#define RONDO_OS_SYSTEM_H

#include "base/error.h"
#include "os/descriptors.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>

/* Seconds, on a clock that never jumps. */
double clock_now(void);

/* This machine's name, with ? for what is not printable ASCII. */
struct host_name {
  char text[HOST_NAME_MAX + 1];
};
struct host_name host_name(void);

/* Differs after each start of the machine. Empty, with errno set, if the system will not say. */
struct system_id {
  char text[64];
};
struct system_id boot_id(void);

/* Likewise, and the same just for processes that have the same network devices. Clones share their
 * names and machine ids, and containers their boot id. */
struct system_id network_stack_id(void);

/* poll() for up to `seconds`, which may be INFINITY. A signal just ends it early. */
int poll_for(struct pollfd *fds, size_t count, double seconds);

/* A descriptor that one thread makes readable to wake another. */
rondo_status bell_open(int *bell);
void bell_ring(int bell);
void bell_silence(int bell);

/* Starts a thread that takes none of the host program's signals. */
rondo_status thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data);

void thread_join(pthread_t thread);
void thread_yield(void);

/* Whether the process has only one thread beside those of thread_start. */
bool program_has_one_thread(void);

/* Differs between any two threads that are alive. */
const void *thread_identity(void);

/* How often this thread has lost its core, or yielded it, to another. */
long thread_preemptions(void);

/* Sockets by which processes of one user on one machine find each other. A name needs no file, and
 * is gone with its listener. The other end of each is checked to be this user's. */
int named_listen(const char *name);
int named_accept(int listener);
int named_connect(const char *name);

/* The process that made the other end of a local socket, or 0. */
int socket_peer_process(int fd);

/* Passes a descriptor over a local socket. Receiving gives it, or -1. Both set errno on failure. */
bool descriptor_send(int socket, int fd);
int descriptor_receive(int socket);

/* Zeroed memory with no name, which lasts as long as a descriptor or a mapping of it. Its size
 * cannot change. Returns a descriptor, or -1 and errno. */
int memory_create(size_t bytes);

/* Maps all of it, for this process and not for its children. Returns NULL and errno on failure. */
void *memory_map(int fd, size_t *bytes);

/* Zeroed pages that a child of fork does not get, or NULL. */
void *pages_allocate(size_t bytes);
void pages_free(void *pages, size_t bytes);

/* Loads a library from the folder that this one is in, for good, and gives one of its symbols. On
 * failure it returns NULL, and sets `cause`. */
const void *module_load(const char *file, const char *symbol, const char **cause);

/* Tells the processor that this is a turn of a loop that waits on memory. */
static inline void processor_relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

#endif
