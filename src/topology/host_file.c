/* One grammar covers three tools' files:
 *
 *     Open MPI   [user@]host slots=N max_slots=M      ^host leaves a host out
 *     MPICH      host:N ifhn=ADDRESS binding=B user=U
 *     Slurm      n[01-04],host*N
 *
 * They differ on a host that comes twice. Open MPI adds its slots to its first line, and the others
 * keep the order. So a line in a form that only they have keeps its place, and any other is
 * gathered. */
#include "topology/host_file.h"

#include "base/ascii.h"
#include "base/text_file.h"
#include "base/util.h"
#include "topology/host_range.h"
#include "topology/topology.h"
#include "topology/wrong_format.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

enum { HOST_FILE_LIMIT = 1 << 20, MOST_MENTIONS = 2 * GRAPH_MAX_NODES, UNSTATED = -1 };

#define BLANKS " \t\v"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

/* Where a block comment ended a statement in the middle of a line. */
#define BREAK "\f"

/* What a host's slots do if it has been named before. */
enum repeat { JOINS_FIRST, JOINS_PREVIOUS, STANDS_ALONE };

/* One naming of a host. */
struct mention {
  const char *name;
  const char *interface; /* or NULL */
  int slots;
  enum repeat repeat;
  bool excludes;
};

struct reading {
  struct pool *pool;
  VECTOR(struct mention) mentions;
  int slots;
};

static bool has_one_colon(const char *text) {
  return strchr(text, ':') && strchr(text, ':') == strrchr(text, ':');
}

static bool is_made_of(const char *text, const char *characters) {
  return *text && !text[strspn(text, characters)];
}

bool is_host_address(const char *text) {
  return is_made_of(text, LETTERS DIGITS ".-:%") && !has_one_colon(text);
}

/* ---- Comments ---- */

static void blank_out(char *from, const char *to) {
  for (char *c = from; c < to; c++)
    if (*c != '\n' && *c != '\r')
      *c = ' ';
}

static bool starts_with_setting(const char *text) {
  text += strspn(text, BLANKS);
  text += strspn(text, LETTERS "-");
  return text[strspn(text, BLANKS)] == '=';
}

/* Lines keep their numbers. A block comment that is never closed stays, to be refused. */
static void remove_comments(char *text) {
  for (char *c = text; *c; c++) {
    if (*c == '#' || !strncmp(c, "//", 2)) {
      blank_out(c, c + strcspn(c, "\r\n"));
    } else if (!strncmp(c, "/*", 2)) {
      char *end = strstr(c + 2, "*/");
      if (!end)
        return;
      blank_out(c, end + 2);
      if (!starts_with_setting(end + 2))
        end[1] = *BREAK;
    }
  }
}

/* ---- Words ---- */

static rondo_status read_slots(const char *text, int *slots) {
  char *end;
  long number = strtol(text, &end, 10);
  if (end == text || *end || number < 0 || number > GRAPH_MAX_NODES)
    return FAIL(RONDO_INVALID, "'%s' is not a number of slots from 0 to %d", text, GRAPH_MAX_NODES);
  *slots = (int)number;
  return RONDO_OK;
}

static bool is_ipv6(const char *text) {
  char address[INET6_ADDRSTRLEN + 1];
  snprintf(address, sizeof address, "%.*s", (int)strcspn(text, "%"), text);
  return inet_pton(AF_INET6, address, &(struct in6_addr){0}) == 1;
}

static rondo_status normalise_address(char *address) {
  if (!is_host_address(address) || *address == '-' || (strchr(address, ':') && !is_ipv6(address)))
    return FAIL(RONDO_INVALID, "'%s' is not an IP address or a host name", address);
  for (char *c = address; *c && *c != '%'; c++) /* interface names keep their case */
    *c = ascii_lower(*c);
  return RONDO_OK;
}

static bool is_one_of(const char *word, const char *const *words) {
  while (*words && !same_word(word, *words))
    words++;
  return *words;
}

/* Cuts off the next word, which ends at one of `ends`. Returns NULL after the last. */
static char *next_word(char **cursor, const char *ends) {
  char *word = *cursor + strspn(*cursor, ends);
  char *end = word + strcspn(word, ends);
  *cursor = end + (*end != '\0');
  *end = '\0';
  return *word ? word : NULL;
}

/* ---- A line ---- */

struct host_settings {
  int slots, ceiling;
  char *interface;
};

static rondo_status read_setting(char *key, char *value, struct host_settings *settings) {
  static const char *const counts[] = {"slots", "count", "cpu", "ncpus", NULL};
  static const char *const ceilings[] = {"max_slots", "slots_max", "max_cpu", "cpu_max",
                                         "max_count", "count_max", NULL};
  /* These say how a launcher gets to the host, or where it pins a rank. */
  static const char *const launchers[] = {"user", "username", "user_name", "port", "binding", NULL};
  char name[16];
  snprintf(name, sizeof name, "%s", key);
  for (char *dash; (dash = strchr(name, '-'));)
    *dash = '_';
  if (value && is_one_of(name, counts))
    return read_slots(value, &settings->slots);
  if (value && is_one_of(name, ceilings))
    return read_slots(value, &settings->ceiling);
  if (value && same_word(name, "ifhn")) {
    if (settings->interface)
      return FAIL(RONDO_INVALID, "ifhn is there twice; a cluster file gives a host more addresses");
    settings->interface = value;
    return normalise_address(value);
  }
  if (value && is_one_of(name, launchers))
    return RONDO_OK;
  return FAIL(RONDO_INVALID, "'%s' is not a setting such as slots=2; write one host a line", key);
}

static rondo_status read_settings(char *text, struct host_settings *settings) {
  *settings = (struct host_settings){.slots = UNSTATED};
  for (char *key; (key = next_word(&text, BLANKS "="));) {
    text += strspn(text, BLANKS "=");
    TRY(read_setting(key, next_word(&text, BLANKS), settings));
  }
  return RONDO_OK;
}

/* Cuts `:N` or `*N` off. A bare IPv6 address has several colons, so it cannot take the first. */
static rondo_status read_count(char *item, struct mention *m) {
  char *mark = strchr(item, '*');
  if (!mark && *item == '[' && strstr(item, "]:"))
    mark = strstr(item, "]:") + 1;
  if (!mark && has_one_colon(item))
    mark = strchr(item, ':');
  if (!mark)
    return RONDO_OK;
  m->repeat = *mark == ':' ? STANDS_ALONE : JOINS_PREVIOUS;
  *mark = '\0';
  return read_slots(mark + 1, &m->slots);
}

/* Takes [::1] out of its brackets. A plain word in brackets is a heading in some other file. */
static char *unbracket(char *item) {
  if (*item != '[' || strchr(item, ']') != item + strlen(item) - 1)
    return item;
  if (strspn(item + 1, LETTERS) == strlen(item) - 2 && !same_word(item, "[localhost]"))
    return item;
  item[strlen(item) - 1] = '\0';
  return item + 1;
}

static rondo_status add_mention(struct reading *r, struct mention m) {
  r->slots += m.excludes ? 0 : m.slots;
  if (r->slots > GRAPH_MAX_NODES)
    return FAIL(RONDO_TOO_LARGE, "the hosts have more than %d slots", GRAPH_MAX_NODES);
  if (r->mentions.count == MOST_MENTIONS)
    return FAIL(RONDO_TOO_LARGE, "there are more than %d hosts", MOST_MENTIONS);
  VECTOR_PUSH(r->pool, &r->mentions, m);
  return pool_status(r->pool);
}

/* An item is `[^][user@]hosts[:N]`. */
static rondo_status read_item(struct reading *r, char *item, enum repeat repeat,
                              const struct host_settings *settings) {
  if (*item == '+')
    return FAIL(
        RONDO_INVALID,
        "'%s' is relative to a scheduler's allocation, which rondo cannot see; name the host",
        item);
  struct mention m = {.interface = settings->interface,
                      .slots = MAX(settings->ceiling, 1),
                      .repeat = repeat,
                      .excludes = *item == '^'};
  item = strrchr(item, '@') ? strrchr(item, '@') + 1 : item + m.excludes;
  TRY(read_count(item, &m));
  if (settings->slots != UNSTATED)
    m.slots = settings->slots;

  host_names names = {0};
  TRY(host_range_expand(r->pool, unbracket(item), GRAPH_MAX_NODES, &names));
  for (size_t i = 0; i < names.count; i++) {
    TRY(normalise_address(names.items[i]));
    m.name = names.items[i];
    TRY(add_mention(r, m));
  }
  return RONDO_OK;
}

/* The length of a list's first item, which ends at a comma outside brackets, or at a blank. */
static size_t item_length(const char *list) {
  size_t length = 0;
  for (bool in_range = false; list[length] && !strchr(BLANKS, list[length]); length++) {
    if (list[length] == ',' && !in_range)
      break;
    if (list[length] == '[' || list[length] == ']')
      in_range = list[length] == '[';
  }
  return length;
}

/* Moves past an item, and past the comma and blanks that may follow it. */
static char *skip_item(char *item, bool *has_comma) {
  char *end = item + item_length(item);
  *has_comma = *end == ',';
  return *has_comma ? end + 1 + strspn(end + 1, BLANKS) : end;
}

static rondo_status read_statement(struct reading *r, char *text) {
  if (!strncmp(text, "/*", 2))
    return FAIL(RONDO_INVALID, "this comment is never closed");
  int items = 0;
  char *rest = text;
  for (bool more = true; more && *rest; items++)
    rest = skip_item(rest, &more);
  struct host_settings settings;
  TRY(read_settings(rest, &settings));

  size_t before = r->mentions.count;
  for (int i = 0; i < items; i++) {
    char *item = text;
    text = skip_item(text, &(bool){0});
    item[item_length(item)] = '\0';
    if (items > 1 && is_made_of(item, DIGITS))
      return FAIL(RONDO_INVALID, "'%s' is a number, not a host", item);
    bool is_slurms = items > 1 || (*item != '[' && strchr(item, '['));
    TRY(read_item(r, item, is_slurms ? JOINS_PREVIOUS : JOINS_FIRST, &settings));
  }
  if (settings.interface && r->mentions.count > before + 1)
    return FAIL(RONDO_INVALID, "several hosts cannot share one ifhn; write one host a line");
  return RONDO_OK;
}

static rondo_status read_line(struct reading *r, char *line) {
  for (char *statement; (statement = strsep(&line, BREAK));)
    if (*text_trim(statement))
      TRY(read_statement(r, text_trim(statement)));
  return RONDO_OK;
}

/* ---- The whole file ---- */

/* Where a host's data goes: to its line's ifhn, or that of another of its lines, or else to its
 * name. NULL if the file leaves the host out. */
static const char *address_of(const struct reading *r, const struct mention *m) {
  const char *interface = m->interface;
  for (size_t i = 0; i < r->mentions.count; i++) {
    const struct mention *other = &r->mentions.items[i];
    if ((!other->excludes && !other->interface) || strcmp(other->name, m->name) != 0)
      continue;
    if (other->excludes)
      return NULL;
    if (!interface)
      interface = other->interface;
  }
  return interface ? interface : m->name;
}

static void add_slots(struct pool *pool, struct host_file *file, struct listed_host host,
                      enum repeat repeat) {
  size_t count = file->hosts.count;
  file->slots += host.slots;
  for (size_t i = 0; i < count && repeat != STANDS_ALONE; i++) {
    bool is_previous = i + 1 == count;
    if ((is_previous || repeat == JOINS_FIRST) &&
        !strcmp(file->hosts.items[i].address, host.address)) {
      file->hosts.items[i].slots += host.slots;
      file->gathers_lines |= !is_previous;
      return;
    }
  }
  VECTOR_PUSH(pool, &file->hosts, host);
}

rondo_status host_file_read(struct pool *pool, const char *path, struct host_file *file) {
  char *text, *line, sample[FORMAT_SAMPLE_SIZE];
  TRY(text_file_read(pool, path, HOST_FILE_LIMIT, &text));
  remove_comments(text);
  snprintf(sample, sizeof sample, "%s", text + strspn(text, BLANKS BREAK "\r\n"));
  struct reading r = {.pool = pool};
  for (int number = 1; (line = text_next_line(&text)); number++) {
    rondo_status status = read_line(&r, line);
    if (status != RONDO_OK) {
      error_set("%s, line %d: %s", path, number, rondo_last_error());
      return explain_bad_host_file(status, sample);
    }
  }

  *file = (struct host_file){0};
  for (size_t i = 0; i < r.mentions.count; i++) {
    const struct mention *m = &r.mentions.items[i];
    const char *address = address_of(&r, m);
    if (address && m->slots > 0)
      add_slots(pool, file, (struct listed_host){address, m->slots}, m->repeat);
  }
  TRY(pool_status(pool));
  return file->slots ? RONDO_OK : FAIL(RONDO_INVALID, "%s names no hosts that have slots", path);
}
