/* What commands write: files, JSON and figures. */
#include "cli.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct output {
  const char *path;
  FILE *file; /* once there is something to write */
};

static FILE *file_of(struct output *output) {
  if (!output->file && !(output->file = fopen(output->path, "we")))
    cli_exit(EXIT_USAGE, "cannot write %s: %m", output->path);
  return output->file;
}

static ssize_t output_write(void *output, const char *bytes, size_t count) {
  FILE *file = file_of(output);
  if (fwrite(bytes, 1, count, file) != count || fflush(file))
    cli_exit(EXIT_FAILED, "cannot write %s: %m", ((struct output *)output)->path);
  return (ssize_t)count;
}

static int output_close(void *output) { return fclose(file_of(output)); }

bool cli_is_stdout(const char *path) { return path && !strcmp(path, "-"); }

void cli_check_output(const char *path) {
  if (!path || cli_is_stdout(path))
    return;
  struct stat about;
  bool exists = stat(path, &about) == 0;
  if (exists && S_ISDIR(about.st_mode))
    cli_exit(EXIT_USAGE, "cannot write %s: it is a directory", path);
  if ((!exists && errno != ENOENT) ||
      access(exists ? path : dirname(text_format("%s", path)), W_OK))
    cli_exit(EXIT_USAGE, "cannot write %s: %m", path);
}

FILE *cli_create(const char *path) {
  cli_check_output(path);
  if (!path)
    return NULL;
  if (cli_is_stdout(path)) {
    cli_progress_end();
    return stdout;
  }
  struct output *output = lasting_alloc(1, sizeof *output);
  output->path = path;
  FILE *file = fopencookie(output, "w",
                           (cookie_io_functions_t){.write = output_write, .close = output_close});
  if (!file)
    cli_exit(EXIT_FAILED, "out of memory");
  return file;
}

void cli_close(FILE *file, const char *path) {
  if (file && (fflush(file) || ferror(file) || (file != stdout && fclose(file))))
    cli_exit(EXIT_FAILED, "cannot write %s: %m", path);
}

void cli_print_json(json_t *object) {
  if (cli_json && !cli_files_on_stdout) {
    if (!object)
      cli_exit(EXIT_FAILED, "cannot make JSON: a name is not UTF-8, or memory ran out");
    json_dumpf(object, stdout, JSON_REAL_PRECISION(15));
    putchar('\n');
  }
  json_decref(object);
}

struct label cli_label(void (*format)(double, char *, size_t), double value) {
  struct label label;
  format(value, label.text, sizeof label.text);
  return label;
}
