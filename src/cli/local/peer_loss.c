#include "peer_loss.h"

#include "cli/cli.h"

#include <stdlib.h>
#include <unistd.h>

#define SECONDS_TO_WRITE 0.5 /* after a rank has connected */

int peer_loss_listen(const char *name) { return named_listen(text_format("%s-ranks", name)); }

const char *peer_loss_variable(const char *name, int slot) {
  return text_format("RONDO_LAUNCHER_SOCKET=%s-ranks %d", name, slot);
}

bool peer_loss_take(int listener, int slots, int *slot, enum peer_loss *state) {
  for (int fd; listener >= 0 && (fd = named_accept(listener)) >= 0;) {
    char report[16] = "";
    poll_for(&(struct pollfd){fd, POLLIN, 0}, 1, SECONDS_TO_WRITE);
    ssize_t length = read(fd, report, sizeof report - 1);
    close(fd);
    *state = *report - '0';
    *slot = (int)strtol(report + 1, NULL, 10);
    if (length > 1 && *slot >= 0 && *slot < slots)
      return true;
  }
  return false;
}
