#include "findings.h"

#include "base/util.h"
#include "os/descriptors.h"
#include "places.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <isa-l/crc64.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* By key. It lasts as long as the command, as the findings do. */
struct findings_index {
  json_t *places, *uses;
};

const char *findings_add(struct findings *list, struct finding finding) {
  if (!list->index) {
    list->index = lasting_alloc(1, sizeof *list->index);
    *list->index = (struct findings_index){json_object(), json_object()};
  }
  struct findings_index *index = list->index;
  json_int_t uses = json_integer_value(json_object_get(index->uses, finding.key));
  json_object_set_new_nocheck(index->uses, finding.key, json_integer(uses + 1));
  if (uses > 0)
    finding.key = text_format("%s #%lld", finding.key, uses);
  json_object_set_new_nocheck(index->places, finding.key, json_integer((json_int_t)list->count));
  LASTING_PUSH(list, finding);
  return finding.key;
}

const struct finding *findings_get(const struct findings *list, const char *key) {
  const json_t *place = list->index ? json_object_get(list->index->places, key) : NULL;
  return place ? &list->items[json_integer_value(place)] : NULL;
}

/* ---- Files ---- */

/* A larger file is judged by its size and by blocks that are spread evenly over it. The first has a
 * compiled program's build ID, which the linker has made from all the rest. */
enum { BLOCK_BYTES = 64 << 10, MOST_BLOCKS = 512, SAMPLED_BLOCKS = 64 };

static bool add_block(uint64_t *sum, int fd, uint64_t block) {
  static unsigned char bytes[BLOCK_BYTES];
  ssize_t length = pread(fd, bytes, sizeof bytes, (off_t)(block * BLOCK_BYTES));
  if (length > 0)
    *sum = crc64_ecma_refl(*sum, bytes, length);
  return length >= 0;
}

/* Or NULL, with errno set. */
static const char *checksum(int fd, uint64_t size) {
  uint64_t sum = 0, blocks = divide_up(size, BLOCK_BYTES);
  bool is_whole = blocks <= MOST_BLOCKS;
  for (uint64_t i = 0; i < (is_whole ? blocks : SAMPLED_BLOCKS); i++)
    if (!add_block(&sum, fd, is_whole ? i : scale(blocks - 1, i, SAMPLED_BLOCKS - 1)))
      return NULL;
  return text_format("%" PRIu64 " %" PRIx64, size, sum);
}

struct finding finding_of_error(const char *key, const char *path, int error) {
  bool is_absent = error == ENOENT || error == ENOTDIR;
  return (struct finding){key, is_absent ? FOUND_NOTHING : FOUND_UNUSABLE, path_portable(path),
                          .identity = strerror(error)};
}

struct finding finding_of_contents(const char *key, enum finding_kind kind, const char *path) {
  struct stat about;
  if (stat(path, &about))
    return finding_of_error(key, path, errno);
  if (!S_ISREG(about.st_mode)) /* what a pipe holds is for the job */
    return finding_of_error(key, path, ENOENT);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  const char *sum = fd < 0 ? NULL : checksum(fd, about.st_size);
  struct finding finding = sum ? (struct finding){key, kind, path_portable(path), .identity = sum}
                               : finding_of_error(key, path, errno);
  descriptor_close(&fd);
  return finding;
}

/* ---- From a checker to the launcher ---- */

void findings_write(const struct findings *list, FILE *file) {
  for (const struct finding *f = list->items; f < list->items + list->count; f++)
    fprintf(file, "%c%d%s%c%s%c%s%c", 'a' + f->kind, f->is_from_job, f->key, 0, f->path, 0,
            f->identity, 0);
}

static const char *take_string(struct byte_queue *bytes) {
  const char *text = text_format("%.*s", (int)queue_length(bytes), queue_front(bytes));
  queue_drop(bytes, MIN(strlen(text) + 1, queue_length(bytes)));
  return text;
}

struct findings findings_read(struct byte_queue *bytes, const char *machine) {
  struct findings list = {0};
  while (queue_length(bytes) > 0) {
    struct finding finding = {.kind = *queue_front(bytes) - 'a', .machine = machine};
    queue_drop(bytes, 1);
    const char *marked_key = take_string(bytes);
    finding.is_from_job = *marked_key == '1';
    finding.key = marked_key + (*marked_key != '\0');
    finding.path = take_string(bytes);
    finding.identity = take_string(bytes);
    findings_add(&list, finding);
  }
  queue_free(bytes);
  return list;
}
