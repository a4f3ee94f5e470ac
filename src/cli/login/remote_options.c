#include "remote_options.h"

#include "ssh_settings.h"

#include <stdlib.h>

const char *remote_command_line(const char *program, const char *command,
                                const struct remote_options *o) {
  const char *line = text_format("%s %s", text_word(program), command), *ssh = getenv("RONDO_SSH");
  if (ssh && *ssh)
    line = text_format("RONDO_SSH=%s %s", text_word(ssh), line);
  if (o->file)
    return text_format("%s -t %s", line, text_word(o->file));
  if (o->ranks) {
    long long slots = o->per_host ? cli_number("--per-host", o->per_host, 1, MOST_RANKS) : 1;
    line = text_format("%s -n %lld", line, cli_number("-n", o->ranks, 1, MOST_RANKS) / slots);
  }
  return o->hosts ? text_format("%s --hosts %s", line, text_word(o->hosts)) : line;
}

bool is_ssh_destination(const char *text) {
  return text_is_plain(text_replace(text, '%', "")) && *destination_host(text) && *text != '@';
}

struct texts remote_read_hosts(const char *list) {
  struct texts hosts = text_split(list ? list : "", ", \t\r\n");
  for (size_t i = 0; i < hosts.count; i++)
    if (!is_ssh_destination(hosts.items[i]))
      cli_exit(EXIT_USAGE, "--hosts: '%s' is not a valid host name or address", hosts.items[i]);
  if (hosts.count >= MOST_RANKS)
    cli_exit(EXIT_USAGE, "--hosts names %zu machines; a job's limit is %d", hosts.count,
             MOST_RANKS);
  return hosts;
}
