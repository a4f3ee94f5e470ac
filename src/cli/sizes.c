/* Lists of sizes: "8,64KiB,4MiB", or a sweep such as "8..4MiB". */
#include "cli.h"

#include <string.h>

static void add(struct sizes *sizes, size_t bytes) {
  if (sizes->count == MOST_SIZES)
    cli_exit(EXIT_USAGE, "that is more than the limit of %d sizes", MOST_SIZES);
  sizes->items[sizes->count++] = bytes;
}

void cli_sweep(struct sizes *sizes, const char *first_text, const char *last_text, int factor) {
  size_t first, last;
  cli_check(rondo_parse_size(first_text, &first));
  cli_check(rondo_parse_size(last_text, &last));
  if (first > last)
    cli_exit(EXIT_USAGE, "the sweep from %s to %s runs backwards", first_text, last_text);
  for (size_t bytes = first; bytes <= last; bytes = bytes ? bytes * factor : 1)
    add(sizes, bytes);
}

void cli_sizes(struct sizes *sizes, const char *text, int factor) {
  for (char *rest = text_format("%s", text), *item; (item = strsep(&rest, ","));) {
    char *dots = strstr(item, "..");
    if (dots)
      *dots = '\0';
    cli_sweep(sizes, item, dots ? dots + 2 : item, factor);
  }
}
