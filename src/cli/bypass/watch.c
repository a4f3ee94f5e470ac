/* A program that bypasses rondo runs none of rondo's code, so it has to be watched from outside.
 *
 * A search of /proc finds the Pythons below the ranks that have loaded PyTorch. None escapes it,
 * since the import alone lasts for several searches. Each is checked once for rondo's package.
 *
 * A real Gloo or NCCL group shows by the names of its threads. A short job's group may last for
 * only some tens of milliseconds, so there are several looks between two searches. Those only count
 * the threads, unless the count has changed. The pauses grow with the job's age, so that a long job
 * is left almost alone. A group on rondo starts threads too, and shows by rondo's library. */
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

/* ---- What /proc shows of a process. One that has gone shows nothing. ---- */

static bool has_loaded(pid_t pid, const char *library) {
  FILE *file = fopen(process_path(pid, "maps").text, "re");
  if (!file)
    return false;
  char line[PATH_MAX];
  bool found = false;
  while (!found && fgets(line, sizeof line, file))
    found = strstr(line, library);
  fclose(file);
  return found;
}

static bool names_python(const char *path) { return text_starts_with(basename(path), "python"); }

static bool is_python(pid_t pid) {
  char program[PATH_MAX];
  ssize_t length = readlink(process_path(pid, "exe").text, program, sizeof program - 1);
  program[length > 0 ? length : 0] = '\0';
  return names_python(program);
}

/* ---- Threads ---- */

static int count_threads(pid_t pid) {
  struct stat folder; /* which has a link for each thread, beside the usual two */
  return stat(process_path(pid, "task").text, &folder) ? 0 : (int)folder.st_nlink - 2;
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

/* The set of bypasses that the names of its threads show. */
static unsigned find_groups(pid_t pid) {
  DIR *threads = opendir(process_path(pid, "task").text);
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
static struct texts read_strings(struct process_path path) {
  struct texts strings = {0};
  FILE *file = fopen(path.text, "re");
  for (char *next = NULL; file && getdelim(&next, &(size_t){0}, '\0', file) > 0; next = NULL)
    texts_add(&strings, next);
  return strings;
}

/* A Python in a container has other files than ours, and nothing of it may run outside. */
static bool shares_our_files(pid_t pid) {
  struct stat ours, theirs;
  return !stat("/proc/self/ns/mnt", &ours) && !stat(process_path(pid, "ns/mnt").text, &theirs) &&
         ours.st_ino == theirs.st_ino;
}

/* Such as -I and -s, which change where Python looks for packages. */
static bool is_plain_option(const char *word) {
  return word && word[0] == '-' && word[1] && !word[1 + strspn(word + 1, "bBEIOPqsSu")];
}

/* The interpreter is named as the rank named it, since only that path leads into a venv. */
static void execute_check(pid_t pid) {
  struct texts words = read_strings(process_path(pid, "cmdline")), command = {0};
  struct texts variables = read_strings(process_path(pid, "environ"));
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
  if (!chdir(process_path(pid, "cwd").text))
    execvp(command.items[0], (char **)command.items);
  const char *first_folder = getenv("PWD"); /* for a relative path, if the rank has moved since */
  if (first_folder && !chdir(first_folder))
    execvp(command.items[0], (char **)command.items);
}

/* The set of bypasses that keep its PyTorch from loading rondo. It starts the same interpreter with
 * the same environment, and waits for the answer, which takes some tens of milliseconds. */
static unsigned check_package(pid_t pid) {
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

/* ---- Searching ---- */

#define LEAST_PAUSE 0.1 /* between two searches */
#define MOST_PAUSE 1.0
#define PAUSE_PER_AGE 0.01

enum {
  LOOKS_PER_SEARCH = 10,
  NAME_CHECKS = 3, /* a thread takes its name only once it runs */
};

static void note(struct watch *w, struct torch_process *p, unsigned bypasses) {
  if (bypasses & ~p->found)
    w->report(w->context, p->slot, bypasses);
  p->found |= bypasses;
}

static bool is_watched(const struct watch *w, pid_t pid) {
  for (int i = 0; i < w->count; i++)
    if (w->processes[i].pid == pid)
      return true;
  return false;
}

/* -1 for a process that belongs to none of the ranks. */
static int find_slot(pid_t pid, const pid_t *ranks, int slots) {
  for (; pid > 1; pid = process_parent(pid))
    for (int slot = 0; slot < slots; slot++)
      if (ranks[slot] == pid)
        return slot;
  return -1;
}

/* Returns whether it has waited for an interpreter. */
static bool consider(struct watch *w, pid_t pid, const pid_t *ranks, int slots) {
  if (!is_python(pid) || is_watched(w, pid))
    return false;
  int slot = find_slot(pid, ranks, slots);
  if (slot < 0 || !has_loaded(pid, "/libtorch_python.so")) /* early in `import torch` */
    return false;
  struct torch_process *p = &w->processes[w->count++];
  *p = (struct torch_process){pid, slot, .has_nccl_front = has_loaded(pid, "/rondo/libnccl.so")};
  if (is_watched(w, process_parent(pid))) /* as a DataLoader's worker, it has its parent's Python */
    return false;
  note(w, p, check_package(pid) | bypass_bit(BYPASS_NO_GROUP));
  return true;
}

/* Returns whether it got to the end. It gives way after each wait, since the caller has signals and
 * output to pass on. */
static bool search(struct watch *w, const pid_t *ranks, int slots) {
  const int capacity = COUNT_OF(w->processes);
  DIR *all = opendir("/proc");
  if (!all)
    return true;
  bool has_waited = false;
  for (pid_t pid; !has_waited && w->count < capacity && (pid = process_next(all));)
    has_waited = consider(w, pid, ranks, slots);
  closedir(all);
  return !has_waited;
}

/* Forgets the processes that have gone. */
static void look_at_threads(struct watch *w, bool reads_all_names) {
  int kept = 0;
  for (struct torch_process *p = w->processes; p < w->processes + w->count; p++) {
    int threads = count_threads(p->pid);
    p->name_checks = threads == p->threads ? MAX(p->name_checks - 1, 0) : NAME_CHECKS;
    p->threads = threads;
    if (p->name_checks > 0 || reads_all_names)
      note(w, p, find_groups(p->pid) & ~(p->has_nccl_front ? bypass_bit(BYPASS_NCCL) : 0));
    if (p->name_checks > 0 && !(p->found & USES_RONDO) && has_loaded(p->pid, "/librondo"))
      note(w, p, USES_RONDO);
    if (threads > 0)
      w->processes[kept++] = *p;
  }
  w->count = kept;
}

double watch_look(struct watch *w, const pid_t *ranks, int slots) {
  double now = clock_now();
  if (now < w->look_at)
    return w->look_at - now;
  if (w->began == 0)
    w->began = now;
  double pause = MIN(MAX(PAUSE_PER_AGE * (now - w->began), LEAST_PAUSE), MOST_PAUSE);
  bool has_searched = now >= w->search_at && search(w, ranks, slots);
  if (has_searched)
    w->search_at = clock_now() + pause;
  look_at_threads(w, has_searched);
  now = clock_now();
  w->look_at = w->count > 0 ? MIN(now + pause / LOOKS_PER_SEARCH, w->search_at) : w->search_at;
  return MAX(w->look_at - now, 0);
}
