#include "os/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int open_entry(int pid, const char *entry) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, entry);
  return open(path, O_RDONLY | O_CLOEXEC);
}

/* Gives what fits as a string, with blanks for zero bytes. */
static void read_entry(int pid, const char *entry, char *text, size_t size) {
  ssize_t length = 0;
  int fd = open_entry(pid, entry);
  if (fd >= 0) {
    length = read(fd, text, size - 1);
    close(fd);
  }
  for (ssize_t i = 0; i < length; i++)
    if (!text[i])
      text[i] = ' ';
  text[length > 0 ? length : 0] = '\0';
}

int process_parent(int pid) {
  char status[256]; /* "PID (NAME) STATE PARENT ...", where the name may hold anything */
  read_entry(pid, "stat", status, sizeof status);
  const char *rest = strrchr(status, ')');
  return rest && strlen(rest) > strlen(") S") ? (int)strtol(rest + strlen(") S"), NULL, 10) : 0;
}

struct command_line process_command_line(int pid) {
  struct command_line line;
  read_entry(pid, "cmdline", line.text, sizeof line.text);
  return line;
}

bool process_started_with(int pid, const char *name, const char *value) {
  char wanted[512], chunk[4096];
  snprintf(wanted, sizeof wanted, "%s=%s", name, value);
  int fd = open_entry(pid, "environ");
  if (fd < 0)
    return false;
  bool found = false;
  const char *next = wanted; /* NULL once the entry being read differs */
  for (ssize_t length; !found && (length = read(fd, chunk, sizeof chunk)) > 0;) {
    for (const char *c = chunk; c < chunk + length && !found; c++) {
      if (!*c) {
        found = next && !*next;
        next = wanted;
      } else if (next) {
        next = *next == *c ? next + 1 : NULL;
      }
    }
  }
  close(fd);
  return found;
}
