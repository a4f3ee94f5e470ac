#include "manifest.h"

#include <string.h>
#include <sys/param.h>

static uint64_t add_text(struct manifest *m, const char *text) {
  uint64_t offset = queue_length(&m->texts);
  queue_add(&m->texts, text, strlen(text) + 1);
  return offset;
}

void manifest_add(struct manifest *m, struct entry e, const char *path, const char *target) {
  e.path = add_text(m, path);
  e.target = add_text(m, target);
  queue_add(&m->entries, &e, sizeof e);
}

void manifest_free(struct manifest *m) {
  queue_free(&m->entries);
  queue_free(&m->texts);
}

/* What is in the folder "a" comes before "a.txt", so a slash sorts below every other byte. */
static int sort_key(char byte) { return byte == '/' ? 1 : 2 * (unsigned char)byte; }

static int compare_paths(const char *a, const char *b) {
  for (; *a && *a == *b; a++)
    b++;
  return sort_key(*a) - sort_key(*b);
}

bool manifest_has(const struct manifest *m, const char *path) {
  for (size_t low = 0, high = manifest_count(m); low < high;) {
    size_t middle = low + (high - low) / 2;
    int order = compare_paths(path, entry_path(m, manifest_entry(m, middle)));
    if (order == 0)
      return true;
    if (order < 0)
      high = middle;
    else
      low = middle + 1;
  }
  return false;
}

struct totals manifest_totals(const struct manifest *m) {
  struct totals totals = {0};
  for (size_t i = 0; i < manifest_count(m); i++) {
    totals.files += S_ISREG(manifest_entry(m, i)->mode);
    totals.bytes += manifest_entry(m, i)->bytes;
  }
  return totals;
}

const char *manifest_difference(const struct manifest *a, const struct manifest *b) {
  size_t common = MIN(manifest_count(a), manifest_count(b));
  for (size_t i = 0; i < common; i++) {
    const struct entry *x = manifest_entry(a, i), *y = manifest_entry(b, i);
    if (memcmp(x, y, sizeof *x) != 0 || strcmp(entry_path(a, x), entry_path(b, y)) != 0 ||
        strcmp(entry_target(a, x), entry_target(b, y)) != 0)
      return entry_path(a, x);
  }
  return manifest_count(a) == manifest_count(b) ? NULL : "";
}
