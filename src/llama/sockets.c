/* ggml's RPC has no authentication, so it gets no TCP socket. Whenever its library binds or
 * connects one, that becomes a connection to this machine's agent, which carries the stream. Every
 * other caller's sockets are left alone, such as llama-server's own and rondo's. */
#include "ggml.h"
#include "hooks.h"
#include "notes.h"
#include "os/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

static const void *rpc_library;

static const void *library_of(const void *code) {
  Dl_info library;
  return dladdr(code, &library) ? library.dli_fbase : NULL;
}

void sockets_take_over(const void *function) { rpc_library = library_of(function); }

static bool is_rpc(const void *caller) { return rpc_library && library_of(caller) == rpc_library; }

static int lead_to_agent(int fd, enum llama_note_kind kind, const struct sockaddr_in *address) {
  int agent = note_open(getenv(LLAMA_AGENT_SOCKET),
                        &(struct llama_note){kind, .port = ntohs(address->sin_port)});
  int result = agent < 0 || dup3(agent, fd, O_CLOEXEC) < 0 ? -1 : 0;
  descriptor_close(&agent);
  return result;
}

/* These go by other names in C, since glibc declares the addresses as unions of its own. */
INTERPOSED int our_bind(int fd, const void *address, socklen_t length) __asm__("bind");
INTERPOSED int our_connect(int fd, const void *address, socklen_t length) __asm__("connect");
INTERPOSED int our_listen(int fd, int backlog) __asm__("listen");
INTERPOSED int our_accept(int fd, void *address, socklen_t *length) __asm__("accept");
INTERPOSED int our_setsockopt(int fd, int level, int name, const void *value,
                              socklen_t length) __asm__("setsockopt");
INTERPOSED struct hostent *our_gethostbyname(const char *name) __asm__("gethostbyname");

#define SYSTEMS(name) ((__typeof__(&our_##name))dlsym(RTLD_NEXT, #name))

int our_bind(int fd, const void *address, socklen_t length) {
  return is_rpc(CALLER) ? lead_to_agent(fd, NOTE_LISTEN, address)
                        : SYSTEMS(bind)(fd, address, length);
}

int our_connect(int fd, const void *address, socklen_t length) {
  return is_rpc(CALLER) ? lead_to_agent(fd, NOTE_CONNECT, address)
                        : SYSTEMS(connect)(fd, address, length);
}

int our_listen(int fd, int backlog) { return is_rpc(CALLER) ? 0 : SYSTEMS(listen)(fd, backlog); }

int our_accept(int fd, void *address, socklen_t *length) {
  return is_rpc(CALLER) ? descriptor_receive(fd) : SYSTEMS(accept)(fd, address, length);
}

int our_setsockopt(int fd, int level, int name, const void *value, socklen_t length) {
  if (level == IPPROTO_TCP && is_rpc(CALLER))
    return 0;
  return SYSTEMS(setsockopt)(fd, level, name, value, length);
}

/* The names are only for people to read. TCP itself would refuse this address. */
struct hostent *our_gethostbyname(const char *name) {
  static struct in_addr nowhere = {INADDR_BROADCAST};
  static char *addresses[] = {(char *)&nowhere, NULL};
  static struct hostent host = {
      .h_addrtype = AF_INET, .h_length = sizeof nowhere, .h_addr_list = addresses};
  return is_rpc(CALLER) ? &host : SYSTEMS(gethostbyname)(name);
}
