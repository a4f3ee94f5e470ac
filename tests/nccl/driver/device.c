/* The device: one thread that runs tasks in some order that their dependencies allow.
 *
 * Guide, "Streams": nothing orders the work of different streams, or says when it starts. So the
 * thread draws among the tasks that are ready, and holds some of them back. It does a copy in
 * parts, starting at any of them: no documentation says in what order a copy's bytes land. */
#include "internal.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <time.h>

enum { US = 1000, MS = 1000 * US, SECOND = 1000 * MS, PARTS = 3 };

struct task {
  struct action action;
  unsigned references, blockers;
  struct list followers;
  unsigned parts, parts_done, first_part;
  bool done, awaited;
  bool is_gate;      /* no later value wait is tested before it ends */
  struct task *gate; /* otherwise, the last such task before it in its stream */
  int64_t due_ns, end_ns;
};

static struct list ready;
static pthread_cond_t submitted = PTHREAD_COND_INITIALIZER, ended = PTHREAD_COND_INITIALIZER;

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

/* ---- Tasks ---- */

struct task *task_create(struct action action) {
  struct task *task = zeroed(sizeof *task);
  task->action = action;
  task->references = task->blockers = 1; /* both are the creator's */
  task->is_gate = action.kind == MARK || action.kind == CALL;
  task->parts = hostile() && (action.kind == COPY || action.kind == FILL) ? PARTS : 1;
  task->first_part = chance_below(task->parts);
  return task;
}

static void task_drop(struct task *task) {
  if (task && --task->references == 0)
    free(task);
}

void task_keep(struct task **holder, struct task *task) {
  if (task)
    task->references++;
  task_drop(*holder);
  *holder = task;
}

bool task_done(const struct task *task) { return !task || task->done; }

int64_t task_end_ns(const struct task *task) { return task->end_ns; }

static void block(struct task *task, struct task *earlier) {
  if (task_done(earlier))
    return;
  list_append(&earlier->followers, task);
  task->blockers++;
}

void task_follow(struct task *task, struct task *earlier) {
  block(task, earlier);
  task->is_gate |= !task_done(earlier);
}

void task_queue_behind(struct task *task, struct task *earlier) {
  block(task, earlier);
  if (!task_done(earlier))
    task_keep(&task->gate, earlier->is_gate ? earlier : earlier->gate);
}

void task_await(struct task *task) {
  if (task_done(task))
    return;
  task->references++;
  task->awaited = true;
  while (!task->done)
    pthread_cond_wait(&ended, &driver_lock);
  task_drop(task);
}

static void make_ready(struct task *task, unsigned odds_of_delay) {
  if (one_in(odds_of_delay))
    task->due_ns = now_ns() + (int64_t)chance_below(one_in(32) ? 3 * MS : 150 * US);
  list_append(&ready, task);
}

void task_submit_aside(struct task *task) {
  if (--task->blockers)
    return;
  make_ready(task, 2);
  pthread_cond_signal(&submitted);
}

/* cuStreamWaitValue32 promises only that later work is held up. Undocumented: when the value is
 * read. Here that may be ahead of the stream's earlier copies, fills and writes, though never ahead
 * of an earlier wait. The test is then a task of its own, and later work still follows both. */
static void perhaps_test_early(struct task *wait) {
  wait->is_gate |= !hostile() || one_in(4);
  if (wait->is_gate)
    return;
  struct task *test = task_create(wait->action);
  block(test, wait->gate);
  block(wait, test);
  task_keep(&wait->gate, test);
  wait->action.kind = MARK;
  task_submit_aside(test);
}

/* cuStreamWaitValue32 warns that the scheduler may serialize work that no event orders. So for
 * about a quarter of the time, all streams share one queue, in the order of submission. */
void task_submit(struct task *task) {
  static bool sharing;
  static struct task *latest;
  if (task->action.kind == WAIT_VALUE)
    perhaps_test_early(task);
  if (one_in(sharing ? 40 : 120))
    sharing = !sharing;
  if (sharing)
    block(task, latest);
  task_keep(&latest, task);
  task_submit_aside(task);
}

static void finish(struct task *task) {
  task->done = true;
  task->end_ns = now_ns();
  FOR_EACH (struct task, follower, task->followers)
    if (--follower->blockers == 0)
      make_ready(follower, 16);
  list_clear(&task->followers);
  task_keep(&task->gate, NULL);
  free(task->action.staging);
  if (task->awaited)
    pthread_cond_broadcast(&ended);
  task_drop(task);
}

/* ---- Running them ---- */

static _Atomic uint32_t *word_of(const struct action *action) {
  return place_bytes(action->to, sizeof(uint32_t));
}

/* CUstreamWaitValue_flags. */
static bool wait_is_over(const struct action *wait) {
  uint32_t word = atomic_load(word_of(wait));
  switch (wait->comparison) {
  case CU_STREAM_WAIT_VALUE_EQ: return word == wait->value;
  case CU_STREAM_WAIT_VALUE_AND: return word & wait->value;
  case CU_STREAM_WAIT_VALUE_NOR: return ~(word | wait->value);
  default: return (int32_t)(word - wait->value) >= 0;
  }
}

static void write_part(const struct task *task) {
  const struct action *action = &task->action;
  size_t part = (task->first_part + task->parts_done) % task->parts;
  size_t start = action->bytes * part / task->parts;
  size_t bytes = action->bytes * (part + 1) / task->parts - start;
  char *to = place_bytes(action->to, action->bytes);
  const char *from = action->kind == COPY ? place_bytes(action->from, action->bytes) : NULL;
  pthread_mutex_unlock(&driver_lock);
  if (from)
    memmove(to + start, from + start, bytes);
  else
    memset(to + start, (int)action->value, bytes);
  pthread_mutex_lock(&driver_lock);
}

/* cuLaunchHostFunc, cuUserObjectCreate: a callback that blocks may hold up unrelated work. */
static void call(const struct action *action) {
  pthread_mutex_unlock(&driver_lock);
  action->function(action->data);
  pthread_mutex_lock(&driver_lock);
}

static void advance(struct task *task) {
  list_remove(&ready, task);
  switch (task->action.kind) {
  case COPY:
  case FILL: write_part(task); break;
  case WRITE_VALUE: atomic_store(word_of(&task->action), task->action.value); break;
  case CALL: call(&task->action); break;
  default: break;
  }
  if (++task->parts_done == task->parts)
    finish(task);
  else
    make_ready(task, 32);
}

static struct task *draw_task(int64_t now) {
  size_t first = hostile() ? chance_below(ready.count) : 0;
  for (size_t i = 0; i < ready.count; i++) {
    struct task *task = ready.items[(first + i) % ready.count];
    if (task->due_ns <= now && (task->action.kind != WAIT_VALUE || wait_is_over(&task->action)))
      return task;
  }
  return NULL;
}

/* Nothing announces a change of a value. The longer it has not changed, the rarer the looks. */
static void rest(int64_t now, int64_t idle_ns) {
  if (!hostile() && idle_ns < 500 * US) {
    pthread_mutex_unlock(&driver_lock);
    sched_yield();
    pthread_mutex_lock(&driver_lock);
    return;
  }
  int64_t longest = hostile() ? 2 * MS : 200 * US, pause = 40 * US + idle_ns / 4;
  int64_t until = now + (pause < longest ? pause : longest);
  FOR_EACH (struct task, task, ready)
    if (task->due_ns > now && task->due_ns < until)
      until = task->due_ns;
  struct timespec deadline = {until / SECOND, until % SECOND};
  pthread_cond_clockwait(&submitted, &driver_lock, CLOCK_MONOTONIC, &deadline);
}

static void *run(void *unused) {
  on_device_thread = true;
  prctl(PR_SET_NAME, "stand-in-gpu");
  prctl(PR_SET_TIMERSLACK, US);
  pthread_mutex_lock(&driver_lock);
  for (int64_t last_busy = now_ns();;) {
    while (!ready.count)
      pthread_cond_wait(&submitted, &driver_lock);
    int64_t now = now_ns();
    struct task *task = draw_task(now);
    if (task) {
      advance(task);
      last_busy = now_ns();
    } else {
      rest(now, now - last_busy);
    }
  }
  return unused;
}

void device_start(void) {
  sigset_t all, before;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  if (pthread_create(&thread, NULL, run, NULL))
    die("can't start the device's thread");
  pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}
