/* A replay of a graph gives no notice, and a GPU cannot wake a thread. So the proxy polls for as
 * long as any batch exists: without a pause at first, and ever more seldom while nothing comes.
 *
 * Invariant: whatever has failed, every doorbell is answered or the process ends, since a stream's
 * wait has no timeout. The proxy never calls CUDA, whose locks a thread that waits for such a
 * stream may be holding. */
#include "proxy.h"

#include "base/util.h"
#include "os/system.h"
#include "step.h"
#include "watchdog.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* In seconds. The spin outlasts a model's layer, so that decoding never meets a nap. */
#define SPIN_TIME 5e-3
#define NAP_PER_IDLE_TIME (1.0 / 32)
#define LONGEST_NAP 1e-3
#define TIDY_EVERY 0.1
#define TIME_TO_END_CALLS 1.0
#define LONGEST_GRACE 2.5

struct nccl_proxy {
  rondo_comm *group;
  struct nccl_staging *staging;
  _Atomic ncclResult_t failure;
  _Atomic double grace_end; /* until when spoilt outputs are kept from the stream */
  atomic_bool is_in_step, is_receiving, is_aborted;

  pthread_mutex_t mutex; /* for these */
  pthread_cond_t news;
  char cause[ERROR_TEXT_SIZE];
  bool is_closed, has_new_batch;
  struct nccl_batch **batches; /* by id less one, and at most half full */
  uint32_t capacity, last_id;
  _Atomic uint32_t count; /* which may be read without the mutex */

  /* The thread's own. */
  double idle_since, tidy_at;
  struct nccl_outbox outbox;
};

/* ---- Batches ---- */

static bool make_room(struct nccl_proxy *p) {
  if (2 * p->count < p->capacity)
    return true;
  uint32_t capacity = MAX(2 * p->capacity, 64);
  struct nccl_batch **batches = reallocarray(p->batches, capacity, sizeof(struct nccl_batch *));
  if (!batches)
    return false;
  for (p->batches = batches; p->capacity < capacity; p->capacity++)
    batches[p->capacity] = NULL;
  return true;
}

static void enter(struct nccl_proxy *p, struct nccl_batch *batch) {
  do
    p->last_id = p->last_id % p->capacity + 1;
  while (p->batches[p->last_id - 1]);
  p->batches[p->last_id - 1] = batch;
  p->count++;
  p->has_new_batch = true;
  batch->proxy = p;
  batch->id = p->last_id;
  batch->references = 2;
}

ncclResult_t proxy_add(struct nccl_proxy *p, struct nccl_batch *batch) {
  pthread_mutex_lock(&p->mutex);
  bool has_room = make_room(p);
  if (has_room)
    enter(p, batch);
  pthread_cond_signal(&p->news);
  pthread_mutex_unlock(&p->mutex);
  return has_room ? ncclSuccess : OUT_OF_MEMORY();
}

/* Nothing that the stream goes on to deliver could be trusted, and no call could say so. */
static void require_order(bool holds) {
  if (holds)
    return;
  fputs("rondo, for NCCL: the GPU has run a communicator's calls out of order; please report this "
        "with the output of `rondo doctor --nccl`\n",
        stderr);
  abort();
}

/* A graph may be destroyed as soon as its last doorbell is answered, so a replay holds a reference
 * too. */
static struct nccl_batch *hold(struct nccl_proxy *p, uint32_t id) {
  pthread_mutex_lock(&p->mutex);
  require_order(id <= p->capacity && p->batches[id - 1]);
  struct nccl_batch *batch = p->batches[id - 1];
  batch->references += batch->capture != 0;
  pthread_mutex_unlock(&p->mutex);
  return batch;
}

void proxy_release(void *data) {
  struct nccl_batch *batch = data;
  struct nccl_proxy *p = batch->proxy;
  pthread_mutex_lock(&p->mutex);
  if (--batch->references == 0) {
    p->batches[batch->id - 1] = NULL;
    p->count--;
    batch_free(batch);
  }
  pthread_mutex_unlock(&p->mutex);
}

bool proxy_has_batch_in(struct nccl_proxy *p, uint64_t capture) {
  bool is_found = false;
  pthread_mutex_lock(&p->mutex);
  for (uint32_t i = 0; i < p->capacity && !is_found; i++)
    is_found = p->batches[i] && p->batches[i]->capture == capture;
  pthread_mutex_unlock(&p->mutex);
  return is_found;
}

bool proxy_is_receiving(const struct nccl_proxy *p) { return p->is_receiving; }

/* ---- Failing ---- */

/* A program whose stream went on at once would outrun its watchdog and its launcher, and might save
 * the NaNs over its last checkpoint. */
static double grace_time(void) {
  rondo_options options = {.size = sizeof options};
  if (rondo_options_from_environment(&options) != RONDO_OK || options.failure_timeout == 0)
    return LONGEST_GRACE;
  return fmin(options.failure_timeout / 4, LONGEST_GRACE);
}

/* Returns whether it is the first. */
static bool set_failure(struct nccl_proxy *p, ncclResult_t result, const char *cause) {
  pthread_mutex_lock(&p->mutex);
  bool is_first = p->failure == ncclSuccess;
  if (is_first) {
    snprintf(p->cause, sizeof p->cause, "%s", cause);
    p->grace_end = clock_now() + grace_time();
    p->failure = result;
  }
  pthread_mutex_unlock(&p->mutex);
  return is_first;
}

ncclResult_t proxy_check(struct nccl_proxy *p) {
  ncclResult_t failure = p->failure;
  return failure == ncclSuccess ? ncclSuccess : FAIL(failure, "%s", p->cause);
}

void proxy_fail(struct nccl_proxy *p, ncclResult_t result) {
  if (!set_failure(p, result, error_cause()))
    return;
  error_print();
  rondo_abort(p->group, error_cause());
}

/* Under the watchdog not even an abort frees the stream, since PyTorch and vLLM abort on behalf of
 * a program that knows nothing of it. */
static void hold_back_spoilt_outputs(const struct nccl_proxy *p) {
  bool ends_process = watchdog_is_on();
  while (clock_now() < p->grace_end && (ends_process || !p->is_aborted))
    poll_for(NULL, 0, LONGEST_NAP);
  if (ends_process)
    watchdog_end_process(p->cause);
}

static bool leaves_step_soon(const struct nccl_proxy *p) {
  for (double end = clock_now() + TIME_TO_END_CALLS; p->is_in_step; poll_for(NULL, 0, LONGEST_NAP))
    if (clock_now() >= end)
      return false;
  return true;
}

/* It calls CUDA only once the stream is free: a thread that waits for that may hold CUDA's locks.
 */
void proxy_abort(struct nccl_proxy *p) {
  set_failure(p, ncclInvalidUsage, "the communicator has been destroyed or aborted");
  p->is_aborted = true;
  rondo_leave(p->group, NULL);
  if (!leaves_step_soon(p))
    rondo_abort(p->group, "ncclCommAbort ended a collective that was waiting for other ranks");
  staging_await(p->staging, TIME_TO_END_CALLS);
}

void proxy_close(struct nccl_proxy *p) {
  pthread_mutex_lock(&p->mutex);
  p->is_closed = true;
  pthread_cond_signal(&p->news);
  pthread_mutex_unlock(&p->mutex);
}

/* ---- Waiting for a doorbell ---- */

static struct timespec time_after(double seconds) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  long nanoseconds = now.tv_nsec + (long)(seconds * 1e9);
  return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

/* Returns false once no doorbell can ring again, and nothing is left to send. */
static bool nap(struct nccl_proxy *p, double seconds) {
  pthread_mutex_lock(&p->mutex);
  bool has_work = p->count > 0 || p->outbox.count > 0, goes_on = has_work || !p->is_closed;
  struct timespec end = time_after(p->count > 0 ? seconds : TIDY_EVERY);
  if (has_work && !p->has_new_batch)
    pthread_cond_clockwait(&p->news, &p->mutex, CLOCK_MONOTONIC, &end);
  else if (!has_work && goes_on)
    pthread_cond_wait(&p->news, &p->mutex);
  if (p->has_new_batch)
    p->idle_since = clock_now();
  p->has_new_batch = false;
  pthread_mutex_unlock(&p->mutex);
  return goes_on;
}

/* A poll also moves the sends, and rondo's relay thread stands back for it. So the proxy polls all
 * the time while it spins, and seldom while it naps. */
static void tidy(struct nccl_proxy *p, double now) {
  p->tidy_at = now + TIDY_EVERY;
  ncclResult_t result = outbox_tidy(&p->outbox);
  if (result != ncclSuccess)
    proxy_fail(p, result);
}

/* Returns a batch's id, or 0 if the proxy's work is over. With no batch it does not look, since the
 * program is then free to reset the GPU, which unmaps the slots. */
static uint32_t await_doorbell(struct nccl_proxy *p, const struct nccl_slot *slot) {
  for (p->idle_since = clock_now();;) {
    uint32_t id = p->count > 0 ? slot->doorbell : DOORBELL_IDLE;
    if (id != DOORBELL_IDLE && id != DOORBELL_ANSWERED)
      return id;
    double now = clock_now(), idle_time = now - p->idle_since;
    if (idle_time < SPIN_TIME || now >= p->tidy_at)
      tidy(p, now);
    if (idle_time < SPIN_TIME)
      thread_yield();
    else if (!nap(p, fmin(idle_time * NAP_PER_IDLE_TIME, LONGEST_NAP)))
      return 0;
  }
}

/* ---- The thread ---- */

/* A failure is on record before the stream goes on, so a program that has seen the outputs finds
 * it. */
static void answer(struct nccl_proxy *p, struct nccl_step step, struct nccl_slot *slot) {
  p->is_in_step = true;
  p->is_receiving = step.end[-1].op->kind == KIND_RECEIVE;
  ncclResult_t result = p->failure;
  if (result == ncclSuccess)
    result = step_run(step, slot->bytes, p->group, &p->outbox);
  if (result != ncclSuccess) {
    proxy_fail(p, result);
    step_spoil(step, slot->bytes);
  }
  p->is_in_step = p->is_receiving = false;
  if (result != ncclSuccess)
    hold_back_spoilt_outputs(p);
  atomic_store_explicit(&slot->doorbell, DOORBELL_ANSWERED, memory_order_release);
}

static void run_batch(struct nccl_proxy *p, struct nccl_batch *batch) {
  for (size_t i = 0; i < batch->steps.count; i++) {
    struct nccl_slot *slot = &p->staging->slots[i % SLOTS];
    require_order(await_doorbell(p, slot) == batch->id);
    answer(p, batch->steps.items[i], slot);
  }
  proxy_release(batch);
}

/* Every batch begins in the first slot, since a graph's addresses are fixed. */
static void *serve(void *data) {
  struct nccl_proxy *p = data;
  for (uint32_t id; (id = await_doorbell(p, p->staging->slots));)
    run_batch(p, hold(p, id));
  rondo_deregister(p->group, p->staging->slots);
  staging_give_back(p->staging);
  rondo_finalize(p->group);
  free(p->batches);
  free(p);
  return NULL;
}

ncclResult_t proxy_start(rondo_comm *group, struct nccl_staging *staging,
                         struct nccl_proxy **proxy) {
  struct nccl_proxy *p = calloc(1, sizeof *p);
  if (!p)
    return OUT_OF_MEMORY();
  p->group = group;
  p->staging = staging;
  pthread_mutex_init(&p->mutex, NULL);
  pthread_cond_init(&p->news, NULL);
  pthread_t thread;
  if (thread_start(&thread, "rondo-nccl", serve, p) != RONDO_OK) {
    free(p);
    return ncclSystemError;
  }
  pthread_detach(thread);
  /* RDMA then sends from the slots without a copy. If it may not pin them, it copies. */
  rondo_register(group, staging->slots, SLOTS * sizeof *staging->slots);
  *proxy = p;
  return ncclSuccess;
}
