#include "join/settings/peer_loss.h"

#include "join/settings/variables.h"
#include "os/system.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>

/* The variable has a socket's name, a space and this rank's slot. A report is the state, and then
 * that space and slot. */
void peer_loss_report(enum peer_loss state) {
  static atomic_uint told;
  if (atomic_exchange(&told, state) == state)
    return;
  const char *setting = variable("RONDO_LAUNCHER_SOCKET");
  const char *slot = setting ? strchr(setting, ' ') : NULL;
  if (!slot)
    return;
  char name[64], report[16];
  snprintf(name, sizeof name, "%.*s", (int)(slot - setting), setting);
  snprintf(report, sizeof report, "%d%s", state, slot);
  int fd = named_connect(name);
  if (fd >= 0)
    send(fd, report, strlen(report), MSG_NOSIGNAL);
  descriptor_close(&fd);
}
