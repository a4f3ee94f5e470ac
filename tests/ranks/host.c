/* host HABIT: a rank inside a program with one of the habits that real ones have. */
#include "support/rank.h"

#include <rondo/plan.h>

#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { COUNT = 100000, DESCRIPTORS = 64 };

static rondo_comm *comm;

static rondo_status sum(void) {
  static int32_t data[COUNT];
  int ranks = rondo_size(comm);
  for (int i = 0; i < COUNT; i++)
    data[i] = i;
  rondo_status status = rondo_allreduce(comm, data, data, COUNT, RONDO_I32, RONDO_SUM);
  for (int i = 0; status == RONDO_OK && i < COUNT; i++)
    EXPECT(data[i] == ranks * i, "element %d is wrong", i);
  return status;
}

static void finish(void) {
  EXPECT_OK(sum());
  EXPECT_OK(rondo_finalize(comm));
}

/* A daemon, whose stray output must not reach rondo's descriptors. */
static void closes_streams(void) {
  for (int fd = 0; fd <= STDERR_FILENO; fd++)
    close(fd);
  EXPECT_OK(rondo_init(NULL, &comm));
  for (int fd = 0; fd <= STDERR_FILENO; fd++)
    EXPECT(fcntl(fd, F_GETFD) < 0, "rondo has taken descriptor %d", fd);
  finish();
}

static void starts_programs(void) {
  close_range(STDERR_FILENO + 1, DESCRIPTORS, 0);
  EXPECT_OK(rondo_init(NULL, &comm));
  for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++)
    EXPECT(fcntl(fd, F_GETFD) != 0, "descriptor %d would outlive exec", fd);
  pid_t child = fork();
  if (child == 0)
    _exit(0);
  EXPECT(waitpid(child, NULL, 0) == child, "the child is lost");
  finish();
}

/* It outlives its rank, whose sockets it must not keep open. */
static void fork_worker(void) {
  if (fork() == 0)
    for (;;)
      pause();
}

static void keeps_a_worker(void) {
  EXPECT_OK(rondo_init(NULL, &comm));
  fork_worker();
  finish();
}

static void leaves_a_worker(void) {
  EXPECT_OK(rondo_init(NULL, &comm));
  fork_worker();
  if (rondo_rank(comm) == rondo_size(comm) - 1)
    _exit(0);
  EXPECT_ERROR(sum(), RONDO_PEER_FAILED, "rank 2");
  EXPECT_OK(rondo_recover(comm, NULL));
  finish();
}

/* Nearly every write is cut short. */
static void has_small_buffers(void) {
  static char note[COUNT];
  EXPECT_OK(rondo_init(NULL, &comm));
  for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++)
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
  for (int i = 0; i < COUNT && rondo_rank(comm) == 0; i++)
    note[i] = (char)(i % 127);
  EXPECT_OK(rondo_reliable_broadcast(comm, note, COUNT, 0));
  for (int i = 0; i < COUNT; i++)
    EXPECT(note[i] == i % 127, "byte %d is wrong", i);
  finish();
}

static void ignore(__attribute__((unused)) int number) {}

/* A profiler's timer runs from the start, and the secret is slow to come down a pipe. */
static void is_profiled(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  int ends[2];
  EXPECT(!pipe(ends), "no pipe");
  if (fork() == 0) {
    usleep(20000);
    _exit(write(ends[1], "secret", 6) != 6);
  }
  close(ends[1]);
  char path[32];
  snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
  setenv("RONDO_SECRET_FILE", path, 1);
  EXPECT_OK(rondo_init(NULL, &comm));
  EXPECT_OK(rondo_recover(comm, NULL));
  finish();
}

/* Only rank 0 has a decimal comma and a dotless i, and it must still agree with the others. */
static void sets_a_locale(void) {
  rondo_options options = {.size = sizeof options};
  EXPECT_OK(rondo_options_from_environment(&options));
  EXPECT(options.rank > 0 ||
             (setlocale(LC_ALL, "turkish-test") && *localeconv()->decimal_point == ','),
         "no locale");
  size_t bytes;
  EXPECT_OK(rondo_parse_size("1.5KIB", &bytes));
  EXPECT(bytes == 1536, "1.5KIB is %zu", bytes);
  EXPECT_OK(rondo_init(NULL, &comm));
  if (options.rank == 0)
    EXPECT_OK(rondo_profile_write(rondo_comm_topology(comm), (double[]){0.5, 0.5, 0.5},
                                  (double[]){1.5, 1.5, 1.5}, stdout));
  finish();
}

/* The program holds all but SPARE of its descriptors. Prints the status and the message. */
static void has_few_descriptors(void) {
  const char *limit = getenv("LIMIT"), *spare = getenv("SPARE");
  EXPECT(limit && spare, "set LIMIT and SPARE");
  int most = (int)strtol(limit, NULL, 10);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
  for (int fd = 0; fd < most - strtol(spare, NULL, 10) - 1;)
    fd = dup(STDERR_FILENO);
  rondo_status status = rondo_init(NULL, &comm);
  if (status == RONDO_OK)
    finish();
  printf("%d %s\n", status, status == RONDO_OK ? "" : rondo_last_error());
}

int main(int argc, char **argv) {
#define HABIT(name) \
  { #name, name }
  static const struct {
    const char *name;
    void (*play)(void);
  } habits[] = {HABIT(closes_streams),  HABIT(starts_programs),    HABIT(keeps_a_worker),
                HABIT(leaves_a_worker), HABIT(has_small_buffers),  HABIT(is_profiled),
                HABIT(sets_a_locale),   HABIT(has_few_descriptors)};
  for (size_t i = 0; argc == 2 && i < sizeof habits / sizeof *habits; i++)
    if (!strcmp(argv[1], habits[i].name)) {
      habits[i].play();
      return 0;
    }
  return 2;
}
