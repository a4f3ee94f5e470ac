#include "dhcp_states.h"

#include "cli/process.h"
#include "os/system.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SECONDS_TO_ANSWER 1.0

static const char *read_in_time(int fd) {
  const char *text = "";
  char part[1024];
  for (double end = clock_now() + SECONDS_TO_ANSWER; clock_now() < end;) {
    poll_for(&(struct pollfd){fd, POLLIN, 0}, 1, end - clock_now());
    ssize_t length = read(fd, part, sizeof part);
    if (length == 0)
      break;
    if (length > 0)
      text = text_format("%s%.*s", text, (int)length, part);
  }
  return text;
}

/* Any user may ask this. */
struct texts dhcp_states_ask(void) {
  if (access("/run/NetworkManager", F_OK) != 0)
    return (struct texts){0};
  int ends[STREAMS];
  pid_t pid = fork_piped(SIGKILL, ends);
  if (pid == 0) {
    setenv("LC_ALL", "C", 1);
    execlp("nmcli", "nmcli", "--terse", "--fields", "DEVICE,STATE", "device", NULL);
    _exit(EXIT_CANNOT_RUN);
  }
  const char *text = read_in_time(ends[STDOUT_FILENO]);
  kill(pid, SIGKILL);
  waitpid(pid, NULL, 0);
  for (int stream = 0; stream < STREAMS; stream++)
    close(ends[stream]);
  return text_split(text, "\n");
}

const char *dhcp_state_of(const struct texts *states, const char *port) {
  for (size_t i = 0; i < states->count; i++) {
    if (!strcmp(states->items[i], text_format("%s:connecting (getting IP configuration)", port)))
      return DHCP_WAITING;
    if (!strcmp(states->items[i], text_format("%s:disconnected", port)))
      return DHCP_STOPPED;
  }
  return NULL;
}
