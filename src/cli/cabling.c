#include "cabling.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *cabling_port(const rondo_topology *t, int cable, int end) {
  const char *address = rondo_cable_address(t, cable, end);
  const char *zone = address ? strchr(address, '%') : NULL;
  return zone ? zone + 1 : NULL;
}

bool cabling_is_design(const rondo_topology *t) {
  return rondo_topology_cables(t) > 0 && !rondo_cable_address(t, 0, 0);
}

bool cabling_is_inside(const rondo_topology *t, int cable) {
  const char *near = rondo_cable_address(t, cable, 0);
  return near && !strcmp(near, rondo_cable_address(t, cable, 1));
}

json_t *cabling_cable_json(const rondo_topology *t, int cable) {
  json_t *object =
      json_pack("{s:[ii]}", "ranks", rondo_cable_node(t, cable, 0), rondo_cable_node(t, cable, 1));
  if (rondo_cable_address(t, cable, 0))
    json_object_set_new(
        object, "addresses",
        json_pack("[ss]", rondo_cable_address(t, cable, 0), rondo_cable_address(t, cable, 1)));
  if (cabling_port(t, cable, 0) && cabling_port(t, cable, 1))
    json_object_set_new(object, "ports",
                        json_pack("[ss]", cabling_port(t, cable, 0), cabling_port(t, cable, 1)));
  if (rondo_cable_rate(t, cable) > 0)
    json_object_set_new(object, "bytes_per_s", json_real(rondo_cable_rate(t, cable)));
  return object;
}

/* As when the command is repeated, or several machines share the folder. */
static bool holds_just(const char *path, const char *text, size_t length) {
  char *held = cli_alloc(length + 1, 1);
  FILE *file = fopen(path, "re");
  bool is_same = file && fread(held, 1, length + 1, file) == length && !memcmp(held, text, length);
  if (file)
    fclose(file);
  free(held);
  return is_same;
}

/* Another machine that shares the folder may be in the middle of writing it. */
static bool comes_to_hold(const char *path, const char *text, size_t length) {
  enum { TRIES = 5, PAUSE_US = 50000 };
  for (int try = 1; try < TRIES && !holds_just(path, text, length); try++)
    usleep(PAUSE_US);
  return holds_just(path, text, length);
}

/* People edit cluster files, so an existing one is never replaced. */
static void create(const char *path, const char *text, size_t length, bool may_be_there) {
  FILE *file = cli_is_stdout(path) ? stdout : fopen(path, "wxe");
  bool exists = !file && errno == EEXIST;
  if (exists && may_be_there && comes_to_hold(path, text, length))
    return;
  if (exists)
    cli_exit(EXIT_USAGE, "cannot create %s: %s; remove it, or choose another name", path,
             strerror(EEXIST));
  if (!file)
    cli_exit(EXIT_USAGE, "cannot create %s: %m", path);
  fwrite(text, 1, length, file);
  cli_close(file, path);
}

void cabling_write(const rondo_topology *t, const char *path, double rate) {
  char *text = NULL;
  size_t length = 0;
  FILE *memory = open_memstream(&text, &length);
  if (!memory)
    cli_exit(EXIT_FAILED, "out of memory");
  cli_check(rondo_topology_write(t, rate, memory));
  cli_close(memory, path);
  create(path, text, length, rondo_topology_host(t, 0) != NULL);
  free(text);
}
