#include "cli.h"

#include <rondo/transport.h>

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct command *cli_command;
int cli_json, cli_files_on_stdout;

void cli_exit(int status, const char *format, ...) {
  /* One write, so that the messages of several ranks do not mix. */
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  cli_progress_end();
  fflush(stdout);
  fprintf(stderr, "rondo %s: %s\n", cli_command->name, message);
  /* A failing command leaves its memory to the system, so exit-time leak checks are skipped. */
  _exit(status);
}

/* For the command's copies of `base` and `os`. */
void error_set(const char *format, ...) {
  char text[ERROR_TEXT_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  rondo_set_error(RONDO_SYSTEM_ERROR, text);
}

void cli_check(rondo_status status) {
  if (status != RONDO_OK)
    cli_exit(status == RONDO_INVALID || status == RONDO_TOO_LARGE ? EXIT_USAGE : EXIT_FAILED, "%s",
             rondo_last_error());
}

void *cli_alloc(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory)
    cli_exit(EXIT_FAILED, "out of memory");
  return memory;
}

/* popt's parsers, and their copies of option values, last as long as the process. */
static VECTOR(void *) parsers;
static struct texts option_values;

static void keep_values(const struct poptOption *options) {
  for (; options->longName || options->shortName || options->arg; options++) {
    cli_files_on_stdout += options->val == CLI_IS_OUTPUT && cli_is_stdout(*(char **)options->arg);
    if (options->argInfo == POPT_ARG_INCLUDE_TABLE)
      keep_values(options->arg);
    else if (options->argInfo == POPT_ARG_STRING || options->argInfo == POPT_ARG_ARGV)
      texts_add(&option_values, *(char **)options->arg);
  }
}

struct words cli_parse(int argc, const char **argv, const struct poptOption *options, int fewest,
                       int most) {
  int help = 0;
  const struct poptOption all[] = {
      {NULL, 0, POPT_ARG_INCLUDE_TABLE, (void *)options, 0, NULL, NULL},
      {"help", 'h', POPT_ARG_NONE, &help, 0, "show this help", NULL},
      POPT_TABLEEND};
  const char *usage = text_format("rondo %s %s", cli_command->name, cli_command->usage);
  poptContext parser =
      poptGetContext("rondo", argc - 1, argv + 1, all,
                     POPT_CONTEXT_KEEP_FIRST | POPT_CONTEXT_NO_EXEC |
                         (cli_command->runs_program ? POPT_CONTEXT_POSIXMEHARDER : 0));
  LASTING_PUSH(&parsers, parser);
  poptSetOtherOptionHelp(parser, usage);
  int result = CLI_IS_OUTPUT;
  while (result == CLI_IS_OUTPUT)
    result = poptGetNextOpt(parser);
  if (result < -1)
    cli_exit(EXIT_USAGE, "%s: %s; try --help", poptBadOption(parser, 0), poptStrerror(result));
  keep_values(options);
  if (help) {
    printf("%s\n\n", cli_command->summary);
    if (cli_command->description)
      printf("%s\n", cli_command->description);
    poptPrintHelp(parser, stdout, 0);
    printf("\nExample:\n  %srondo %s %s\n", cli_command->launcher ? cli_command->launcher : "",
           cli_command->name, cli_command->example);
    exit(0);
  }

  static const char *none[] = {NULL};
  struct words words = {0, poptPeekArg(parser) ? poptGetArgs(parser) : none};
  while (words.items[words.count])
    words.count++;
  if (words.count > most)
    cli_exit(EXIT_USAGE, "unexpected '%s'; usage: %s", words.items[most], usage);
  if (words.count < fewest)
    cli_exit(EXIT_USAGE, "usage: %s", usage);
  return words;
}

long long cli_number(const char *what, const char *text, long long least, long long most) {
  char *end;
  errno = 0;
  long long number = strtoll(text, &end, 10);
  if (errno || end == text || *end || number < least || number > most)
    cli_exit(EXIT_USAGE, "%s must be a whole number from %lld to %lld, not '%s'", what, least, most,
             text);
  return number;
}

uint64_t *cli_numbers(const char *what, const char *text, long long most, size_t *count) {
  static const char blanks[] = " \t\r\n", byte_order_mark[] = "\xEF\xBB\xBF";
  /* As in --ids "$(cat FILE)". */
  text += strncmp(text, byte_order_mark, strlen(byte_order_mark)) ? 0 : strlen(byte_order_mark);
  uint64_t *numbers = lasting_alloc(strlen(text), sizeof *numbers);
  char *item = lasting_alloc(strlen(text) + 1, 1);
  for (*count = 0; *(text += strspn(text, blanks)); text += *text == ',') {
    size_t length = strcspn(text, ", \t\r\n");
    *(char *)mempcpy(item, text, length) = '\0';
    numbers[(*count)++] = cli_number(what, item, 0, most);
    text += length + strspn(text + length, blanks);
  }
  if (*count == 0)
    cli_exit(EXIT_USAGE, "%s is missing: the list is empty", what);
  return numbers;
}

rondo_type cli_type(const char *text) {
  for (rondo_type type = 0; rondo_type_name(type); type++)
    if (!strcasecmp(text, rondo_type_name(type)))
      return type;
  cli_exit(EXIT_USAGE, "unknown type '%s'; they are u8 to u64, i8 to i64, f16, bf16, f32 and f64",
           text);
}

static int by_value(const void *a, const void *b) {
  return COMPARE(*(const double *)a, *(const double *)b);
}

double cli_median(double *values, size_t count) {
  qsort(values, count, sizeof *values, by_value);
  return values[count / 2];
}

bool cli_is_file(const char *topology) {
  if (cli_is_auto(topology))
    return false;
  return strchr(topology, '/') || strcasestr(topology, ".json") ||
         (!strchr(topology, ':') && !access(topology, F_OK));
}

bool cli_is_auto(const char *topology) { return topology && !strcasecmp(topology, "auto"); }

rondo_topology *cli_topology(const char *text) {
  if (!text)
    cli_exit(EXIT_USAGE, "name a topology, as in -t torus:3x3");
  if (cli_is_auto(text))
    cli_exit(EXIT_USAGE, "only a running job can discover its cabling; give -t a shape, or a file "
                         "from rondo discover --write");
  rondo_topology *topology;
  cli_check(cli_is_file(text) ? rondo_topology_load(text, &topology)
                              : rondo_topology_parse(text, &topology));
  return topology;
}

int cli_count_ranks(const char *name) {
  rondo_topology *topology = cli_topology(name);
  int nodes = rondo_topology_nodes(topology);
  rondo_topology_free(topology);
  if (nodes > MOST_RANKS)
    cli_exit(EXIT_USAGE, "%s has %d nodes; a job's limit is %d", name, nodes, MOST_RANKS);
  return nodes;
}

void cli_remark(const rondo_topology *topology) {
  if (rondo_topology_remark(topology))
    fprintf(stderr, "rondo %s: %s\n", cli_command->name, rondo_topology_remark(topology));
}

void cli_export(const char *name, const char *value) {
  if (value)
    setenv(name, value, 1);
}

void cli_export_topology(const char *text) {
  if (!text)
    return;
  bool is_file = cli_is_file(text) || cli_is_auto(text);
  unsetenv(is_file ? "RONDO_TOPOLOGY" : "RONDO_CLUSTER");
  if (is_file)
    unsetenv("RONDO_HOSTFILE");
  setenv(is_file ? "RONDO_CLUSTER" : "RONDO_TOPOLOGY", text, 1);
}
