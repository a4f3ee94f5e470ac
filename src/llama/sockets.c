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

#define CALLER __builtin_return_address(0)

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

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the system's are reserved */

INTERPOSED int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length) {
  if (!is_rpc(CALLER))
    return ORIGINAL(bind)(fd, address, length);
  return lead_to_agent(fd, NOTE_LISTEN, address.__sockaddr_in__);
}

INTERPOSED int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length) {
  if (!is_rpc(CALLER))
    return ORIGINAL(connect)(fd, address, length);
  return lead_to_agent(fd, NOTE_CONNECT, address.__sockaddr_in__);
}

INTERPOSED int listen(int fd, int backlog) {
  return is_rpc(CALLER) ? 0 : ORIGINAL(listen)(fd, backlog);
}

INTERPOSED int accept(int fd, __SOCKADDR_ARG address, socklen_t *restrict length) {
  return is_rpc(CALLER) ? descriptor_receive(fd) : ORIGINAL(accept)(fd, address, length);
}

INTERPOSED int setsockopt(int fd, int level, int name, const void *value, socklen_t length) {
  if (level == IPPROTO_TCP && is_rpc(CALLER))
    return 0;
  return ORIGINAL(setsockopt)(fd, level, name, value, length);
}

/* The names are only for people to read. */
INTERPOSED struct hostent *gethostbyname(const char *name) {
  static struct in_addr nowhere;
  static char *addresses[] = {(char *)&nowhere, NULL};
  static struct hostent host = {
      .h_addrtype = AF_INET, .h_length = sizeof nowhere, .h_addr_list = addresses};
  return is_rpc(CALLER) ? &host : ORIGINAL(gethostbyname)(name);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
