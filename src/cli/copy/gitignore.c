#include "gitignore.h"

#include "cli/cli.h"
#include "cli/process.h"
#include "cli/queue.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Running git ---- */

static void read_to_end(int ends[STREAMS], struct byte_queue *output, struct byte_queue *errors) {
  struct pollfd fds[] = {{ends[STDOUT_FILENO], POLLIN, 0}, {ends[STDERR_FILENO], POLLIN, 0}};
  close(ends[STDIN_FILENO]);
  while (fds[0].fd >= 0 || fds[1].fd >= 0) {
    poll(fds, COUNT_OF(fds), -1);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
      if (fds[i].revents && !queue_read(i == 0 ? output : errors, fds[i].fd))
        descriptor_close(&fds[i].fd);
  }
}

static problem run_git(const char *folder, const char *const *words, struct byte_queue *output) {
  struct texts command = {0};
  TEXTS_ADD(&command, "git", "-C", folder);
  texts_add_all(&command, words);
  int ends[STREAMS], status = 0;
  pid_t pid = fork_piped(SIGKILL, ends);
  if (pid == 0) {
    unsetenv("GIT_DIR"); /* which a hook that starts rondo would have */
    unsetenv("GIT_WORK_TREE");
    unsetenv("GIT_INDEX_FILE");
    execvp("git", (char **)command.items);
    _exit(EXIT_CANNOT_RUN);
  }
  struct byte_queue errors = {0};
  read_to_end(ends, output, &errors);
  waitpid(pid, &status, 0);
  const char *cause =
      WEXITSTATUS(status) == EXIT_CANNOT_RUN
          ? "git is not installed"
          : text_before(text_format("%.*s", (int)queue_length(&errors), queue_front(&errors)),
                        '\n');
  queue_free(&errors);
  return status ? cause : NULL;
}

#define LIST_IGNORED "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"

/* git also names a folder that merely has nothing else in it, and then goes on to name what is
 * there. A job may need that folder for its logs, so it is not left out. */
static struct texts read_answer(struct byte_queue *answer) {
  struct texts paths = {0};
  size_t length = queue_length(answer);
  queue_add(answer, "\0", 2);
  for (const char *path = queue_front(answer), *end = path + length, *next; path < end;
       path = next) {
    next = path + strlen(path) + 1;
    bool is_a_folder = *path && next[-2] == '/';
    if (!is_a_folder || !text_starts_with(next, path))
      texts_add(&paths, text_format("/%.*s", (int)strlen(path) - is_a_folder, path));
  }
  queue_free(answer);
  return paths;
}

/* git is left to find the repository, since it would trust another user's that was named to it. */
static problem list_ignored(const char *folder, struct texts *paths) {
  struct byte_queue answer = {0};
  problem why = run_git(folder, (const char *[]){LIST_IGNORED, NULL}, &answer);
  *paths = read_answer(&answer);
  return why;
}

/* git reads no .gitignore without a repository, so it gets an empty one. */
static problem list_ignored_without_repository(const char *folder, struct texts *paths) {
  const char *temporary = getenv("TMPDIR");
  char *empty = text_format("%s/rondo-XXXXXX", temporary && *temporary == '/' ? temporary : "/tmp");
  if (!mkdtemp(empty))
    return cannot("make", empty);
  const char *const create[] = {"init", "--quiet", "--bare", "--template=", NULL};
  const char *const list[] = {"--git-dir", empty, "--work-tree=.", LIST_IGNORED, NULL};
  struct byte_queue answer = {0};
  problem why = run_git(empty, create, &answer);
  why = why ? why : run_git(folder, list, &answer);
  *paths = read_answer(&answer);
  folder_empty(empty);
  rmdir(empty);
  return why;
}

/* ---- Which folders to ask about ---- */

static bool holds(const char *folder, const char *name) {
  char path[PATH_MAX];
  return path_format(path, "%s/%s", folder, name) && access(path, F_OK) == 0;
}

static int by_text(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* `paths` start at a folder from which `inside` leads to the source's folder `below`. */
static void add_answer(struct gitignore *g, struct texts paths, const char *inside,
                       const char *below) {
  texts_add(&g->asked, text_format("%s", below));
  for (size_t i = 0; i < paths.count; i++)
    if (path_is_within(paths.items[i], inside))
      texts_add(&g->ignored, text_format("%s%s", below, paths.items[i] + strlen(inside)));
  if (g->ignored.count > 0)
    qsort(g->ignored.items, g->ignored.count, sizeof *g->ignored.items, by_text);
}

/* A repository that ignores the whole source, as one of a home's dot files may, has no say. */
static problem ask_repository_above(struct gitignore *g, const char *source) {
  char real[PATH_MAX];
  if (!realpath(source, real))
    return cannot("read", source);
  char *top = text_format("%s", real);
  while (strcmp(top, "/") != 0 && !holds(top, ".git"))
    top = dirname(top);
  if (!holds(top, ".git"))
    return NULL;
  const char *inside = real + (strcmp(top, "/") ? strlen(top) : 0);
  struct texts paths;
  problem why = list_ignored(top, &paths);
  for (size_t i = 0; i < paths.count; i++)
    if (path_is_within(inside, paths.items[i]))
      return why;
  add_answer(g, paths, inside, "");
  return why;
}

static bool is_spoken_for(const struct gitignore *g, const char *below) {
  for (size_t i = 0; i < g->asked.count; i++)
    if (path_is_within(below, g->asked.items[i]))
      return true;
  return false;
}

static problem ask(struct gitignore *g, const char *path, const char *below) {
  if (texts_has(&g->asked, below))
    return NULL;
  bool is_repository = holds(path, ".git");
  problem why = *below || is_repository ? NULL : ask_repository_above(g, path);
  if (why || (!is_repository && (is_spoken_for(g, below) || !holds(path, ".gitignore"))))
    return why;
  struct texts paths = {0};
  why = is_repository ? list_ignored(path, &paths) : list_ignored_without_repository(path, &paths);
  add_answer(g, paths, "", below);
  return why;
}

problem gitignore_enter(struct gitignore *g, const char *path, const char *below) {
  problem why = ask(g, path, below);
  return why ? text_format("cannot ask git what it ignores in %s: %s", path, why) : NULL;
}

bool gitignore_has(const struct gitignore *g, const char *below) {
  return !strcmp(strrchr(below, '/'), "/.git") ||
         (g->ignored.count > 0 &&
          bsearch(&below, g->ignored.items, g->ignored.count, sizeof below, by_text));
}
