#include "ssh_settings.h"

#include "cli/cli.h"
#include "cli/home.h"
#include "cli/process.h"
#include "cli/queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A destination that no block is meant for. It is an address, so ssh looks no name up. */
#define ANY_HOST "100::"

const char *ssh_program(void) {
  const char *command = getenv("RONDO_SSH");
  return command && *command ? command : "ssh";
}

struct texts ssh_words(void) {
  struct texts words = {0};
  TEXTS_ADD(&words, "sh", "-c", text_format("exec %s \"$@\"", ssh_program()), "ssh");
  return words;
}

struct texts lines_printed_by(const struct texts *words, int stream) {
  enum { SECONDS_TO_ANSWER = 5 };
  int ends[STREAMS];
  pid_t pid = fork_piped(SIGKILL, ends);
  if (pid == 0) {
    execvp(words->items[0], (char **)words->items);
    _exit(EXIT_CANNOT_RUN);
  }
  close(ends[STDIN_FILENO]);
  struct byte_queue printed[STREAMS] = {0};
  double deadline = clock_now() + SECONDS_TO_ANSWER;
  while (ends[stream] >= 0 && clock_now() < deadline) {
    struct pollfd fds[] = {{-1, 0, 0}, {ends[1], POLLIN, 0}, {ends[2], POLLIN, 0}};
    poll_for(fds, STREAMS, deadline - clock_now());
    for (int i = STDOUT_FILENO; i < STREAMS; i++)
      if (fds[i].revents && !queue_read(&printed[i], ends[i]))
        descriptor_close(&ends[i]);
  }
  kill(pid, SIGKILL);
  waitpid(pid, NULL, 0);
  const struct byte_queue *q = &printed[stream];
  const char *text = text_format("%.*s", (int)queue_length(q), queue_front(q));
  for (int i = STDOUT_FILENO; i < STREAMS; i++) {
    descriptor_close(&ends[i]);
    queue_free(&printed[i]);
  }
  return text_split(text, "\r\n");
}

const struct texts *ssh_fixed_settings(void) {
  static struct texts lines;
  if (lines.count == 0 && getenv("RONDO_SSH")) {
    struct texts words = ssh_words();
    TEXTS_ADD(&words, "-F", "/dev/null", "-G", ANY_HOST);
    lines = lines_printed_by(&words, STDOUT_FILENO);
  }
  return &lines;
}

struct texts ssh_configuration_files(void) {
  struct texts words = ssh_words();
  TEXTS_ADD(&words, "-v", "-G", ANY_HOST);
  struct texts log = lines_printed_by(&words, STDERR_FILENO);
  return settings_values(&log, "debug1: Reading configuration data");
}

const struct texts *ssh_settings(const char *destination) {
  static struct answer {
    const char *destination;
    struct texts lines;
    struct answer *next;
  } * answers;
  for (const struct answer *a = answers; a; a = a->next)
    if (!strcmp(a->destination, destination))
      return &a->lines;
  struct answer *a = lasting_alloc(1, sizeof *a);
  struct texts words = ssh_words();
  TEXTS_ADD(&words, "-G", "--", destination);
  *a = (struct answer){text_format("%s", destination), lines_printed_by(&words, STDOUT_FILENO),
                       answers};
  answers = a;
  return &a->lines;
}

struct texts settings_values(const struct texts *settings, const char *keyword) {
  struct texts values = {0};
  size_t length = strlen(keyword);
  for (size_t i = 0; i < settings->count; i++)
    if (!strncasecmp(settings->items[i], keyword, length) && settings->items[i][length] == ' ')
      texts_add(&values, settings->items[i] + length + 1);
  return values;
}

const char *settings_value(const struct texts *settings, const char *keyword) {
  struct texts values = settings_values(settings, keyword);
  return values.count > 0 ? values.items[0] : "";
}

const char *ssh_host_name(const char *destination) {
  const char *name = ssh_setting(destination, "HostName");
  return *name ? name : destination_host(destination);
}

const char *ssh_expand_path(const char *destination, const char *path) {
  const char *home = home_folder() ? home_folder() : "", *done = "";
  if (text_starts_with(path, "~/"))
    path = text_format("%%d%s", path + 1);
  for (const char *token; (token = strchr(path, '%')) && token[1]; path = token + 2) {
    const char *value = token[1] == 'd'   ? home
                        : token[1] == 'h' ? ssh_host_name(destination)
                                          : text_format("%.2s", token);
    done = text_format("%s%.*s%s", done, (int)(token - path), path, value);
  }
  return text_format("%s%s", done, path);
}

bool ssh_uses_proxy(const char *destination) {
  return *ssh_setting(destination, "ProxyJump") || *ssh_setting(destination, "ProxyCommand");
}

/* Some lines have the destination in them, whatever the configuration. */
static bool is_particular(const char *line, const char *host) {
  if (text_starts_with(line, "hostname "))
    return strcasecmp(line + strlen("hostname "), host) != 0;
  return !text_starts_with(line, "host ") && !text_starts_with(line, "controlpath ") &&
         !texts_has(ssh_settings(ANY_HOST), line);
}

bool ssh_has_block_for(const char *destination) {
  const struct texts *settings = ssh_settings(destination);
  for (size_t i = 0; i < settings->count; i++)
    if (is_particular(settings->items[i], destination_host(destination)))
      return true;
  return false;
}

const char *destination_host(const char *destination) {
  const char *mark = strrchr(destination, '@');
  return mark ? mark + 1 : destination;
}
