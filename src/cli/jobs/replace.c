#include "replace.h"

#include "cli/text.h"

#include <string.h>
#include <strings.h>

#define SEPARATORS ", \t\r\n"

const char *replace_choose(const char *option, const char *variable) {
  if (!option && (!variable || !*variable))
    return "gloo";
  const char *source = option ? "--replace" : "RONDO_REPLACE", *list = option ? option : variable;
  int words = 0, gloo = 0, none = 0;
  char *rest = text_format("%s", list);
  for (const char *word; (word = strtok_r(rest, SEPARATORS, &rest)); words++) {
    if (!strcasecmp(word, "nccl"))
      cli_exit(EXIT_USAGE, "%s: rondo cannot stand in for NCCL yet; give gloo or none", source);
    gloo += !strcasecmp(word, "gloo");
    none += !strcasecmp(word, "none");
  }
  if (words == 0 || (gloo != words && none != words))
    cli_exit(EXIT_USAGE, "%s must be either gloo or none, not '%s'", source, list);
  return gloo ? "gloo" : "none";
}
