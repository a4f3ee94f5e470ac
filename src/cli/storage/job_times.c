#include "job_times.h"

#include "base/util.h"
#include "cli/storage/hash.h"
#include "cli/storage/state_folder.h"
#include "os/descriptors.h"
#include "os/system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The number is the version of a row's layout. */
#define RECORD "jobs-1"

enum { MOST_ROWS = 4096 };

/* Locks are on the bytes that have the rows' numbers, and on this one for the table. */
enum { TABLE_LOCK = MOST_ROWS };

struct job_row {
  struct time_span span;    /* its end is 0 while the row is open */
  uint64_t boot, uptime_ns; /* at the job's start */
};

struct job_table {
  int fd;
  size_t count;
  struct job_row *rows;
};

static uint64_t read_clock(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return time_in_ns(now);
}

static uint64_t this_boot(void) {
  struct system_id id = boot_id();
  return hash_bytes(id.text, strlen(id.text)).low;
}

/* If the wall clock was set back during the job, it has stamped files before the job's start or
 * after the present. The uptime tells how far. */
static struct time_span span_until_now(const struct job_row *row) {
  uint64_t began = row->span.first_ns, now = read_clock(CLOCK_REALTIME);
  uint64_t ran = row->boot == this_boot() ? read_clock(CLOCK_BOOTTIME) - row->uptime_ns : 0;
  return (struct time_span){MIN(began, now - MIN(ran, now)), MAX(now, began + ran)};
}

/* ---- The table ---- */

static struct flock lock_on(size_t byte, short type) {
  return (struct flock){.l_type = type, .l_start = (off_t)byte, .l_len = 1};
}

/* Only the table's is waited for, since a row's may be held for as long as a job runs. */
static void set_lock(const struct job_table *t, size_t byte, short type) {
  struct flock lock = lock_on(byte, type);
  fcntl(t->fd, byte == TABLE_LOCK ? F_OFD_SETLKW : F_OFD_SETLK, &lock);
}

/* True in doubt. */
static bool is_locked(const struct job_table *t, size_t row) {
  struct flock lock = lock_on(row, F_WRLCK);
  return fcntl(t->fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

/* A loss of power can leave a row of zeros. */
static bool is_open(const struct job_row *row) { return row->span.first_ns && !row->span.last_ns; }

static bool save_row(const struct job_table *t, size_t row) {
  return file_write(t->fd, &t->rows[row], sizeof *t->rows, row * sizeof *t->rows);
}

static bool give_up(struct job_table *t) {
  int error = errno;
  descriptor_close(&t->fd);
  errno = error;
  return false;
}

/* Locks and reads the table, and closes the rows whose agents have gone; or sets errno. */
static bool open_table(struct job_table *t, bool creates) {
  *t = (struct job_table){.fd = state_open(RECORD, creates)};
  if (t->fd < 0)
    return false;
  set_lock(t, TABLE_LOCK, F_WRLCK);
  off_t bytes = lseek(t->fd, 0, SEEK_END);
  t->count = MIN(MOST_ROWS, (size_t)bytes / sizeof *t->rows);
  t->rows = lasting_alloc(t->count + 1, sizeof *t->rows);
  if (bytes < 0 || !file_read(t->fd, t->rows, t->count * sizeof *t->rows, 0))
    return give_up(t);
  for (size_t i = 0; i < t->count; i++) {
    if (is_open(&t->rows[i]) && !is_locked(t, i)) {
      t->rows[i].span = span_until_now(&t->rows[i]);
      save_row(t, i);
    }
  }
  return true;
}

/* Of the closed rows but `other`; or the count, if there is none. */
static size_t find_oldest(const struct job_table *t, size_t other) {
  size_t oldest = t->count;
  for (size_t i = 0; i < t->count; i++)
    if (i != other && !is_open(&t->rows[i]) &&
        (oldest == t->count || t->rows[i].span.last_ns < t->rows[oldest].span.last_ns))
      oldest = i;
  return oldest;
}

static bool find_room(struct job_table *t, size_t *row) {
  *row = t->count < MOST_ROWS ? t->count : find_oldest(t, t->count);
  if (t->count < MOST_ROWS)
    return true;
  size_t next = find_oldest(t, *row);
  errno = ENOSPC;
  if (next == t->count)
    return false;
  t->rows[next].span.first_ns = MIN(t->rows[next].span.first_ns, t->rows[*row].span.first_ns);
  return save_row(t, next);
}

static bool add_row(struct job_table *t) {
  size_t row;
  if (!find_room(t, &row))
    return false;
  t->rows[row] = (struct job_row){
      {.first_ns = read_clock(CLOCK_REALTIME)}, this_boot(), read_clock(CLOCK_BOOTTIME)};
  set_lock(t, row, F_WRLCK);
  return save_row(t, row);
}

int job_times_begin(void) {
  struct job_table t;
  if (open_table(&t, true) && add_row(&t))
    set_lock(&t, TABLE_LOCK, F_UNLCK);
  else
    give_up(&t);
  return t.fd;
}

void job_times_flush(void) { file_flush(state_path(RECORD), false); }

void job_times_settle(void) {
  struct job_table t;
  if (open_table(&t, false))
    close(t.fd);
}

/* ---- Asking ---- */

static int by_start(const void *a, const void *b) {
  return COMPARE(((const struct job_row *)a)->span.first_ns,
                 ((const struct job_row *)b)->span.first_ns);
}

problem job_times_read(struct job_times *times, bool creates) {
  *times = (struct job_times){0};
  struct job_table t;
  if (!open_table(&t, creates))
    return creates || errno != ENOENT ? cannot("use", state_path(RECORD)) : NULL;
  close(t.fd);
  for (struct job_row *row = t.rows; row < t.rows + t.count; row++)
    if (is_open(row))
      row->span = (struct time_span){span_until_now(row).first_ns, UINT64_MAX};
  qsort(t.rows, t.count, sizeof *t.rows, by_start);
  for (const struct job_row *row = t.rows; row < t.rows + t.count; row++) {
    struct time_span *last = times->count > 0 ? &times->items[times->count - 1] : NULL;
    if (last && row->span.first_ns <= last->last_ns)
      last->last_ns = MAX(last->last_ns, row->span.last_ns);
    else
      LASTING_PUSH(times, row->span);
  }
  return NULL;
}

static int unless_overlapping(const void *a, const void *b) {
  const struct time_span *one = a, *other = b;
  return (one->first_ns > other->last_ns) - (one->last_ns < other->first_ns);
}

bool job_times_overlap(const struct job_times *times, struct time_span span) {
  return times->count > 0 &&
         bsearch(&span, times->items, times->count, sizeof span, unless_overlapping);
}
