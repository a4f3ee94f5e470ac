#include "server_names.h"

#include "cli/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define RANK "rank "

const char *server_name(const struct server_report *servers, int count, int rank) {
  for (int other = 0; other < count; other++)
    if (other != rank && !strcmp(servers[other].host, servers[rank].host))
      return text_format("%s (rank %d)", servers[rank].host, rank);
  return servers[rank].host;
}

const char *name_servers_in(const struct server_report *servers, int count, const char *text) {
  const char *word = strstr(text, RANK);
  if (!word)
    return text;
  char *rest = (char *)word + strlen(RANK);
  long rank = isdigit((unsigned char)*rest) ? strtol(rest, &rest, 10) : count;
  bool is_named = rank < count && *servers[rank].host;
  const char *name = is_named ? server_name(servers, count, (int)rank) : "";
  return text_format("%.*s%s%s", (int)((is_named ? word : rest) - text), text, name,
                     name_servers_in(servers, count, rest));
}

const char *agent_socket_name(const char *command_socket, int rank) {
  return text_format("%s-%d", command_socket, rank);
}
