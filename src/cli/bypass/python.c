#include "python.h"

#include "bypass.h"
#include "cli/cli.h"
#include "cli/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct proc_path {
  char text[64];
};

static struct proc_path proc_path(pid_t pid, const char *entry) {
  struct proc_path path;
  snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, entry);
  return path;
}

static bool has_line_with(struct proc_path path, const char *text) {
  FILE *file = fopen(path.text, "re");
  if (!file)
    return false;
  char line[PATH_MAX];
  bool found = false;
  while (!found && fgets(line, sizeof line, file))
    found = strstr(line, text);
  fclose(file);
  return found;
}

static bool names_python(const char *path) { return text_starts_with(basename(path), "python"); }

bool python_is_interpreter(pid_t pid) {
  char program[PATH_MAX];
  ssize_t length = readlink(proc_path(pid, "exe").text, program, sizeof program - 1);
  program[length > 0 ? length : 0] = '\0';
  return names_python(program);
}

bool python_has_loaded_torch(pid_t pid) {
  return has_line_with(proc_path(pid, "maps"), "/libtorch_python.so");
}

bool python_has_loaded_rondo(pid_t pid) {
  return has_line_with(proc_path(pid, "maps"), "/librondo");
}

/* ---- Threads ---- */

int python_count_threads(pid_t pid) {
  struct stat folder; /* which has a link for each thread, beside the usual two */
  return stat(proc_path(pid, "task").text, &folder) ? 0 : (int)folder.st_nlink - 2;
}

static unsigned find_group_of(pid_t pid, pid_t thread) {
  static const struct {
    const char *name;
    enum bypass bypass;
  } signs[] = {{"gloo_tcp_loop", BYPASS_GLOO}, /* already while the group connects */
               {"pt_gloo_runloop", BYPASS_GLOO},
               {"pt_nccl_watchdg", BYPASS_NCCL}};
  char entry[32], name[16] = "";
  snprintf(entry, sizeof entry, "task/%d/comm", thread);
  process_read(pid, entry, name, sizeof name);
  for (size_t i = 0; i < COUNT_OF(signs); i++)
    if (text_starts_with(name, signs[i].name))
      return bypass_bit(signs[i].bypass);
  return 0;
}

unsigned python_find_groups(pid_t pid) {
  DIR *threads = opendir(proc_path(pid, "task").text);
  if (!threads)
    return 0;
  unsigned found = 0;
  for (pid_t thread; (thread = process_next(threads));)
    found |= find_group_of(pid, thread);
  closedir(threads);
  return found;
}

/* ---- The package ---- */

enum { SECONDS_TO_ANSWER = 5, EXIT_NO_PACKAGE = 80, EXIT_NO_AUTOLOAD = 81 };

/* It imports neither package. An interpreter that does not find PyTorch is not set up as the
 * rank's is, so it can tell nothing. */
static const char *check_script(void) {
  return text_format("import os\n"
                     "from importlib.util import find_spec\n"
                     "if find_spec('torch'):\n"
                     "  if not find_spec('_rondo_autoload'): os._exit(%d)\n"
                     "  if os.getenv('TORCH_DEVICE_BACKEND_AUTOLOAD', '1') != '1': os._exit(%d)\n",
                     EXIT_NO_PACKAGE, EXIT_NO_AUTOLOAD);
}

/* Only for a child that is about to run a program, since it frees nothing. */
static struct texts read_strings(struct proc_path path) {
  struct texts strings = {0};
  FILE *file = fopen(path.text, "re");
  for (char *next = NULL; file && getdelim(&next, &(size_t){0}, '\0', file) > 0; next = NULL)
    texts_add(&strings, next);
  return strings;
}

/* A Python in a container has other files than ours, and nothing of it may run outside. */
static bool shares_our_files(pid_t pid) {
  struct stat ours, theirs;
  return !stat("/proc/self/ns/mnt", &ours) && !stat(proc_path(pid, "ns/mnt").text, &theirs) &&
         ours.st_ino == theirs.st_ino;
}

/* Such as -I and -s, which change where Python looks for packages. */
static bool is_plain_option(const char *word) {
  return word && word[0] == '-' && word[1] && !word[1 + strspn(word + 1, "bBEIOPqsSu")];
}

/* The interpreter is named as the rank named it, since only that path leads into a venv. */
static void execute_check(pid_t pid) {
  struct texts words = read_strings(proc_path(pid, "cmdline")), command = {0};
  struct texts variables = read_strings(proc_path(pid, "environ"));
  if (!words.count || !variables.count || !names_python(words.items[0]) || !shares_our_files(pid))
    return;
  for (size_t i = 0; i == 0 || is_plain_option(words.items[i]); i++)
    texts_add(&command, words.items[i]);
  TEXTS_ADD(&command, "-c", check_script());
  int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
    dup2(nothing, stream);
  restore_signals();
  alarm(SECONDS_TO_ANSWER);
  environ = (char **)variables.items;
  if (!chdir(proc_path(pid, "cwd").text))
    execvp(command.items[0], (char **)command.items);
  const char *first_folder = getenv("PWD"); /* for a relative path, if the rank has moved since */
  if (first_folder && !chdir(first_folder))
    execvp(command.items[0], (char **)command.items);
}

unsigned python_check_package(pid_t pid) {
  pid_t child = fork(); /* not fork_tied, whose failure would end the job */
  if (child == 0) {
    execute_check(pid);
    _exit(EXIT_CANNOT_RUN);
  }
  int status;
  if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
    return 0;
  switch (WEXITSTATUS(status)) {
  case EXIT_NO_PACKAGE: return bypass_bit(BYPASS_NO_PACKAGE);
  case EXIT_NO_AUTOLOAD: return bypass_bit(BYPASS_NO_AUTOLOAD);
  default: return 0;
  }
}
