#include "host_blocks.h"

#include "base/text_file.h"
#include "machine_names.h"
#include "ssh_settings.h"

#include <fnmatch.h>
#include <string.h>

enum { LONGEST_FILE = 1 << 24 };

static void add_patterns(struct texts *patterns, const char *list) {
  struct texts listed = text_split(list, ",");
  for (size_t i = 0; i < listed.count; i++)
    if (*listed.items[i] != '!' && strcmp(listed.items[i], "*") != 0)
      texts_add_once(patterns, listed.items[i]);
}

static void read_line(struct texts *patterns, const char *line) {
  struct texts words = text_split(text_before(line, '#'), " \t=\"'");
  for (size_t i = 1; i < words.count; i++) {
    const char *before = words.items[i - 1];
    bool is_criterion = !strcasecmp(words.items[0], "Match") &&
                        (!strcasecmp(before, "host") || !strcasecmp(before, "originalhost"));
    if (is_criterion || !strcasecmp(words.items[0], "Host"))
      add_patterns(patterns, words.items[i]);
  }
}

static const struct texts *all_patterns(void) {
  static struct texts patterns;
  static bool has_read;
  struct texts files = has_read ? (struct texts){0} : ssh_configuration_files();
  has_read = true;
  for (size_t i = 0; i < files.count; i++) {
    char *text;
    if (text_file_read(&lasting_pool, files.items[i], LONGEST_FILE, &text) == RONDO_OK)
      for (const char *line; (line = text_next_line(&text));)
        read_line(&patterns, line);
  }
  return &patterns;
}

struct texts host_blocks_names(void) {
  const struct texts *patterns = all_patterns();
  struct texts names = {0};
  for (size_t i = 0; i < patterns->count; i++) {
    const char *name = text_replace(text_replace(patterns->items[i], '*', "x"), '?', "x");
    if (text_is_plain(name))
      texts_add_once(&names, name);
  }
  return names;
}

const char *host_blocks_find(const char *machine) {
  if (!text_is_plain(machine) || strchr(machine, '@')) /* it comes from that machine */
    return NULL;
  const struct texts *patterns = all_patterns();
  const char *const forms[] = {machine, text_before(machine, '.')};
  for (size_t f = 0; f < sizeof forms / sizeof *forms; f++)
    for (size_t i = 0; i < patterns->count; i++)
      if (!fnmatch(patterns->items[i], forms[f], 0) && ssh_has_block_for(forms[f]))
        return forms[f];
  for (size_t i = 0; i < patterns->count; i++)
    if (text_is_plain(patterns->items[i]) && name_means(patterns->items[i], machine))
      return patterns->items[i];
  return NULL;
}
