#include "join/connect/local_lookup.h"

#include "link/tcp.h"
#include "os/system.h"

#include <string.h>

struct lookup_name lookup_name_of_rank(const struct connect_plan *plan, int rank) {
  unsigned char hash[crypto_generichash_BYTES_MIN];
  char hex[2 * sizeof hash + 1];
  crypto_generichash(hash, sizeof hash, (const void *)plan->job, strlen(plan->job), NULL, 0);
  struct lookup_name name;
  snprintf(name.text, sizeof name.text, "%s/%d", sodium_bin2hex(hex, sizeof hex, hash, sizeof hash),
           rank);
  return name;
}

struct lookup_name lookup_name_of_port(int port) {
  struct lookup_name name;
  snprintf(name.text, sizeof name.text, "port/%d", port);
  return name;
}

void listen_info_send(int fd, const struct listen_info *info) {
  socket_send(fd, &(struct iovec){(void *)info, sizeof *info}, 1);
  descriptor_close(&fd);
}

bool listen_info_receive(int *fd, struct listen_info *info) {
  bool is_whole = socket_receive(*fd, &(struct iovec){info, sizeof *info}, 1) == sizeof *info;
  descriptor_close(fd);
  return is_whole;
}
