/* A program that bypasses rondo runs none of rondo's code, so it has to be watched from outside.
 *
 * A search of /proc finds the Pythons below the ranks that have loaded PyTorch. None escapes it,
 * since the import alone lasts for several searches. Each is checked once for rondo's package.
 *
 * A real Gloo or NCCL group shows by the names of its threads. A short job's group may last for
 * only some tens of milliseconds, so there are several looks between two searches. Those only count
 * the threads, unless the count has changed. The pauses grow with the job's age, so that a long job
 * is left almost alone. A group on rondo starts threads too, and shows by rondo's library. */
#include "watch.h"

#include "bypass.h"
#include "cli/cli.h"
#include "cli/process.h"
#include "python.h"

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
  if (!python_is_interpreter(pid) || is_watched(w, pid))
    return false;
  int slot = find_slot(pid, ranks, slots);
  if (slot < 0 || !python_has_loaded_torch(pid))
    return false;
  struct torch_process *p = &w->processes[w->count++];
  *p = (struct torch_process){.pid = pid, .slot = slot};
  if (is_watched(w, process_parent(pid))) /* as a DataLoader's worker, it has its parent's Python */
    return false;
  note(w, p, python_check_package(pid) | bypass_bit(BYPASS_NO_GROUP));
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
    int threads = python_count_threads(p->pid);
    p->name_checks = threads == p->threads ? MAX(p->name_checks - 1, 0) : NAME_CHECKS;
    p->threads = threads;
    if (p->name_checks > 0 || reads_all_names)
      note(w, p, python_find_groups(p->pid));
    if (p->name_checks > 0 && !(p->found & USES_RONDO) && python_has_loaded_rondo(p->pid))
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
