/* What the commands share: options, errors and output. */
#ifndef RONDO_CLI_CLI_H
#define RONDO_CLI_CLI_H

#include "base/util.h"
#include "os/system.h"
#include "text.h"

#include <rondo.h>

#include <jansson.h>
#include <popt.h>
#include <stdbool.h>

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };
enum { MOST_RANKS = 1024 };

struct command {
  const char *name;
  const char *summary;
  const char *description; /* whole lines for --help, or NULL */
  const char *usage;       /* what follows the name */
  const char *example;     /* likewise */
  const char *launcher;    /* what comes before the example, or NULL */
  bool runs_program;       /* options end at the first other word */
  bool is_internal;        /* so --help leaves it out */
  int (*run)(int argc, const char **argv);
};

/* The command that is running. */
extern const struct command *cli_command;

/* The words that are not options. */
struct words {
  int count;
  const char **items; /* ends with NULL */
};

/* Reads the options, and between `fewest` and `most` other words. Handles --help. */
struct words cli_parse(int argc, const char **argv, const struct poptOption *options, int fewest,
                       int most);

enum { CLI_IS_OUTPUT = 1 };

#define CLI_TEXT(name, letter, place, value, help) \
  { name, letter, POPT_ARG_STRING, place, 0, help, value }
#define CLI_FLAG(name, place, help) \
  { name, 0, POPT_ARG_NONE, place, 0, help, NULL }
#define CLI_OUTPUT(name, letter, place, help) \
  { name, letter, POPT_ARG_STRING, place, CLI_IS_OUTPUT, help, "FILE" }
#define CLI_JSON CLI_FLAG("json", &cli_json, "print the result as JSON")
#define CLI_ALGORITHM(place)                \
  CLI_TEXT("algorithm", 'a', place, "NAME", \
           "use this algorithm (default: the fastest by prediction)")
#define CLI_MACHINE_LIMIT(place)                                                                \
  CLI_TEXT("machine-limit", 0, place, "RATE,...",                                               \
           "the most that all of a machine's cables carry together: one rate, or one for each " \
           "machine (default: from the profile or the cluster file, if any)")
#define CLI_TOPOLOGY(place) \
  CLI_TEXT("topology", 't', place, "TOPOLOGY", "a shape such as torus:3x3, or a cluster file")

/* Prints "rondo COMMAND: message" on standard error and exits. */
__attribute__((noreturn, format(printf, 2, 3))) void cli_exit(int status, const char *format, ...);

/* Exits with the library's last error, unless `status` is RONDO_OK. */
void cli_check(rondo_status status);

/* Zeroed memory that the caller frees, or an exit. It is for what is made again and again. */
void *cli_alloc(size_t count, size_t size);

/* Reads a whole number in [least, most], or exits. `what` names it in the message. */
long long cli_number(const char *what, const char *text, long long least, long long most);

/* Reads numbers from 0 to `most` that commas or white space part, or exits. */
uint64_t *cli_numbers(const char *what, const char *text, long long most, size_t *count);

rondo_type cli_type(const char *text);

static inline bool cli_reduces(rondo_collective c) {
  return c == RONDO_ALLREDUCE || c == RONDO_REDUCE_SCATTER || c == RONDO_REDUCE;
}

static inline bool cli_has_root(rondo_collective c) {
  return c == RONDO_BROADCAST || c == RONDO_REDUCE || c == RONDO_GATHER || c == RONDO_SCATTER;
}

/* Of a bound from the machines' limits, and the bound from all rates, which includes it. */
static inline bool cli_limits_decide(double machine_bound, double bound) {
  return machine_bound > 0 && machine_bound >= bound * (1 - 1e-6);
}

enum { MOST_SIZES = 256 };
struct sizes {
  int count;
  size_t items[MOST_SIZES];
};

/* Adds sizes from `first` up to `last`, each `factor` times the one before; or exits. */
void cli_sweep(struct sizes *sizes, const char *first, const char *last, int factor);

/* Adds a list of sizes and sweeps, such as "8,1KiB..4MiB"; or exits. */
void cli_sizes(struct sizes *sizes, const char *text, int factor);

/* Sorts the values. */
double cli_median(double *values, size_t count);

/* Whether a -t value names a cluster file and not a shape. */
bool cli_is_file(const char *topology);

/* Whether it is "auto", which leaves the cabling to discovery. Accepts NULL. */
bool cli_is_auto(const char *topology);

/* Builds the topology that a -t value names, or exits. */
rondo_topology *cli_topology(const char *text);

/* The nodes of the topology that a -t value names, or an exit if they are too many for a job. */
int cli_count_ranks(const char *name);

/* Prints the topology's remark on standard error, if it has one. */
void cli_remark(const rondo_topology *topology);

/* Sets a variable, unless the value is NULL. */
void cli_export(const char *name, const char *value);

/* Puts a -t value in the environment, for ranks to read. Accepts NULL. */
void cli_export_topology(const char *text);

/* Opens a file for writing, where "-" is standard output, and closes it. The file is not touched
 * until its first bytes come, so a refusal leaves it as it was. Any failure exits. A NULL path
 * gives NULL, which may be closed too. */
FILE *cli_create(const char *path);
void cli_close(FILE *file, const char *path);

/* If there is a path, makes a call that writes to `file` and returns a status. */
#define CLI_WRITE(path, file, call)    \
  do {                                 \
    if (path) {                        \
      FILE *(file) = cli_create(path); \
      cli_check(call);                 \
      cli_close(file, path);           \
    }                                  \
  } while (0)

bool cli_is_stdout(const char *path); /* accepts NULL */

/* Exits if such a file plainly cannot be written, so that no work is wasted. Accepts NULL. */
void cli_check_output(const char *path);

/* If standard error is a terminal and the command takes a while, shows this text there, with the
 * time so far. End it before printing. */
__attribute__((format(printf, 1, 2))) void cli_progress(const char *format, ...);
void cli_progress_end(void);

/* Standard output gets a table, or JSON with --json; or neither, if a CLI_OUTPUT is "-". */
extern int cli_json, cli_files_on_stdout;
static inline bool cli_prints_table(void) { return !cli_json && !cli_files_on_stdout; }

/* Prints an object if JSON is what standard output gets, and frees it. */
void cli_print_json(json_t *object);

/* A short text, returned by value: printf("%s", cli_size(4096).text). */
struct label {
  char text[32];
};
struct label cli_label(void (*format)(double, char *, size_t), double value);

/* In the units that the options accept. */
#define cli_size(bytes) cli_label(rondo_format_size, (double)(bytes))
#define cli_time(seconds) cli_label(rondo_format_time, seconds)
#define cli_rate(bytes_per_second) cli_label(rondo_format_rate, bytes_per_second)

#endif
