/* The shared-memory link is a byte stream, however it is cut or interrupted. */
#include "support/test.h"

#include "base/copy.h"
#include "base/random.h"
#include "base/util.h"
#include "link/shm.h"
#include "os/system.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The stream repeats after a prime number of bytes. */
enum { PERIOD = 1000003, LONGEST = 1 << 20, PATIENCE = 60 };

static struct random chance = {64};
static char stream[PERIOD + LONGEST], inbox[LONGEST];

static size_t random_length(void) {
  return 1 + random_below(&chance, (size_t)LONGEST >> random_below(&chance, 18));
}

struct end {
  struct link *link;
  size_t sent, received;
};

static void open_pair(struct end ends[2], int links) {
  int sockets[2], memory = shm_create(links);
  assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets), 0);
  for (int i = 0; i < 2; i++) {
    ends[i] = (struct end){.link = shm_link_open(memory, sockets[i], i == 0)};
    require(ends[i].link, "cannot open a link: %m");
  }
  close(memory);
}

static void close_end(struct end *end) { end->link->methods->close(end->link); }

static void send_some(struct end *end) {
  size_t length = random_length(), cut = random_below(&chance, MIN(length, 100));
  char *start = stream + end->sent % PERIOD;
  const struct iovec parts[] = {{start, cut}, {start + cut, length - cut}};
  ssize_t bytes = end->link->methods->send(end->link, parts, 2);
  assert_in_range(bytes, 0, length);
  end->sent += bytes;
}

static ssize_t receive_some(struct end *end) {
  const struct link_methods *methods = end->link->methods;
  size_t length = random_length(), cut = random_below(&chance, length);
  struct iovec held = methods->peek(end->link);
  bool peeks = held.iov_len > 0 && random_below(&chance, 2);
  const struct iovec parts[] = {{inbox, cut}, {inbox + cut, length - cut}};
  ssize_t bytes =
      peeks ? (ssize_t)MIN(length, held.iov_len) : methods->receive(end->link, parts, 2);
  if (bytes <= 0)
    return bytes;
  require(!memcmp(peeks ? held.iov_base : inbox, stream + end->received % PERIOD, bytes),
          "the bytes from %zu on are wrong", end->received);
  if (peeks)
    methods->consume(end->link, bytes);
  end->received += bytes;
  return bytes;
}

/* Never spins, so that every wait depends on the doorbell. */
static void await(struct link *link, short event) {
  double seconds = PATIENCE;
  struct pollfd fd = link_watch(link, event, &seconds);
  require(poll_for(&fd, 1, seconds) || seconds == 0, "nobody rang");
}

TEST(bytes_arrive_in_order_and_are_counted_exactly) {
  for (int links = 1; links <= 1000; links *= 1000) {
    struct end ends[2];
    open_pair(ends, links);
    for (int turn = 0; turn < 6000; turn++) {
      struct end *end = &ends[random_below(&chance, 2)];
      if (random_below(&chance, 2))
        send_some(end);
      else
        receive_some(end);
    }
    for (int i = 0; i < 2; i++) {
      while (receive_some(&ends[!i]) > 0)
        continue;
      assert_int_equal(ends[!i].received, ends[i].sent);
      assert_true(ends[i].sent > 8 * LONGEST);
    }
    close_end(&ends[0]);
    close_end(&ends[1]);
  }
}

TEST(the_copy_past_the_cache_takes_any_alignment) {
  for (size_t start = 1; start <= 70; start++)
    for (size_t bytes = 0; bytes < 200; bytes++) {
      memset(inbox, 0, start + bytes + 1);
      copy_past_cache(inbox + start, stream + bytes, bytes);
      assert_memory_equal(inbox + start, stream + bytes, bytes);
      assert_int_equal(inbox[start - 1] | inbox[start + bytes], 0);
    }
}

/* Forks, and gives either process its end. */
static pid_t fork_pair(struct end *end) {
  int sockets[2], memory = shm_create(1);
  assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets), 0);
  pid_t child = fork();
  require(child >= 0, "cannot fork: %m");
  close(sockets[child != 0]);
  *end = (struct end){.link = shm_link_open(memory, sockets[child == 0], child == 0)};
  require(end->link, "cannot open a link: %m");
  close(memory);
  return child;
}

TEST(a_writer_killed_at_any_point_leaves_a_clean_end) {
  for (int round = 0; round < 20; round++) {
    struct end end;
    size_t kill_at = random_below(&chance, 4 * LONGEST);
    pid_t child = fork_pair(&end);
    if (child == 0)
      for (;; await(end.link, POLLOUT))
        send_some(&end);
    ssize_t bytes;
    while ((bytes = receive_some(&end)) >= 0) {
      if (end.received >= kill_at)
        kill(child, SIGKILL);
      if (bytes == 0)
        await(end.link, POLLIN);
    }
    assert_int_equal(bytes, -EPIPE);
    assert_true(end.received >= kill_at);
    waitpid(child, NULL, 0);
    close_end(&end);
  }
}

TEST(a_sleeper_is_always_woken) {
  struct end end;
  pid_t child = fork_pair(&end);
  const struct link_methods *methods = end.link->methods;
  struct iovec byte = {inbox, 1};
  for (int turn = child == 0; turn < 4000 + (child == 0); turn++)
    while ((turn % 2 ? methods->send : methods->receive)(end.link, &byte, 1) == 0)
      await(end.link, turn % 2 ? POLLOUT : POLLIN);
  if (child == 0)
    _exit(0);
  int status;
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
  close_end(&end);
}

int main(void) {
  for (size_t i = 0; i < sizeof stream; i++)
    stream[i] = (char)(i < PERIOD ? random_below(&chance, 256) : (uint64_t)stream[i - PERIOD]);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(bytes_arrive_in_order_and_are_counted_exactly),
      cmocka_unit_test(the_copy_past_the_cache_takes_any_alignment),
      cmocka_unit_test(a_writer_killed_at_any_point_leaves_a_clean_end),
      cmocka_unit_test(a_sleeper_is_always_woken)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
